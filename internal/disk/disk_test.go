package disk_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"testing"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantContent(t *testing.T, fsys disk.FS, name, want string) {
	t.Helper()
	got, err := disk.ReadFile(fsys, name)
	if err != nil || string(got) != want {
		t.Fatalf("%s holds %.40q (%v), want %.40q", name, got, err, want)
	}
}

// onBoth holds the real and the simulated disk to the same behaviour.
func onBoth(t *testing.T, test func(t *testing.T, fsys disk.FS, dir string)) {
	for name, fsys := range map[string]disk.FS{"os": disk.OS(), "simulated": simdisk.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir() + "/a/b"
			check(t, disk.MakeDir(fsys, dir))
			test(t, fsys, dir)
		})
	}
}

func TestFilesGrowShrinkAndShowThroughMappings(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys disk.FS, dir string) {
		f, err := fsys.Create(dir + "/f")
		check(t, err)
		m, err := f.Map(1 << 20)
		check(t, err)
		bufs := slices.Repeat([][]byte{[]byte("ab"), nil, []byte("c")}, 2000)
		check(t, f.WritevAt(bufs, 2))
		check(t, f.Truncate(5000))
		check(t, f.Allocate(4000, 5000))
		check(t, f.Sync())
		if n, err := f.ReadAt(make([]byte, 10), 8996); n != 4 || !errors.Is(err, io.EOF) {
			t.Fatalf("a read over the end gave %d, %v", n, err)
		}
		check(t, f.Close())

		want := make([]byte, 9000)
		copy(want[2:5000], bytes.Join(bufs, nil))
		wantContent(t, fsys, dir+"/f", string(want))
		check(t, fsys.Remove(dir+"/f"))
		m.Fetch(100, 2<<20)
		if !bytes.Equal(m.Bytes()[:9000], want) {
			t.Fatal("the mapping differs from the file")
		}
		check(t, m.Close())
	})
}

func TestLinksAndRenamesKeepFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys disk.FS, dir string) {
		check(t, fsys.MkdirAll(dir+"/old"))
		check(t, disk.WriteFileAtomic(fsys, dir+"/old/f", []byte("one")))
		check(t, fsys.Link(dir+"/old/f", dir+"/link"))
		wantError(t, fsys.Link(dir+"/old/f", dir+"/link"), fs.ErrExist)
		check(t, fsys.Rename(dir+"/old", dir+"/new"))
		check(t, disk.WriteFileAtomic(fsys, dir+"/new/f", []byte("two")))
		wantContent(t, fsys, dir+"/link", "one")
		wantContent(t, fsys, dir+"/new/f", "two")
		if names, err := fsys.List(dir); !slices.Equal(names, []string{"link", "new"}) {
			t.Fatalf("listed %v, %v", names, err)
		}
		if fsys.Remove(dir+"/new") == nil {
			t.Fatal("removed a directory with a file in it")
		}
		check(t, fsys.RemoveAll(dir+"/new"))
		check(t, fsys.RemoveAll(dir+"/new"))
		_, err := fsys.Open(dir + "/new/f")
		wantError(t, err, fs.ErrNotExist)
		if space, err := fsys.Space(dir); space.Used <= 0 || space.Free <= 0 {
			t.Fatalf("space %+v, %v", space, err)
		}
	})
}

func TestALockHasOneHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys disk.FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir + "/lock")
			check(t, err)
			_, err = fsys.Lock(dir + "/lock")
			wantError(t, err, disk.ErrLocked)
			check(t, lock.Close())
		}
	})
}

func TestGuardedTurnsOnlyFaultsIntoErrors(t *testing.T) {
	f, err := disk.OS().Create(t.TempDir() + "/empty")
	check(t, err)
	m, err := f.Map(int64(os.Getpagesize()))
	check(t, err)
	defer func() { check(t, errors.Join(m.Close(), f.Close())) }()
	wantError(t, disk.Guarded(func() { t.Log(m.Bytes()[0]) }), disk.ErrFault)

	defer func() {
		if recover() == nil {
			t.Error("a nil dereference was swallowed")
		}
	}()
	var missing *int
	_ = disk.Guarded(func() { t.Log(*missing) })
}

func TestWriteFileAtomicLeavesTheOldOrTheNew(t *testing.T) {
	for seed := range uint64(50) {
		d := simdisk.New(seed)
		check(t, disk.MakeDir(d, "/a/b"))
		check(t, disk.WriteFileAtomic(d, "/a/b/f", []byte("old")))
		d.SetHook(func(simdisk.Op) error {
			if got, err := disk.ReadFile(d.AfterPowerLoss(), "/a/b/f"); string(got) != "old" && string(got) != "new" {
				t.Fatalf("seed %d: found %q, %v", seed, got, err)
			}
			return nil
		})
		check(t, disk.WriteFileAtomic(d, "/a/b/f", []byte("new")))
		wantContent(t, d.AfterPowerLoss(), "/a/b/f", "new")
	}
}

func TestWriteGentlyWritesEveryByte(t *testing.T) {
	path := t.TempDir() + "/large"
	f, err := disk.OS().Create(path)
	check(t, err)
	want := make([]byte, 1<<20+100)
	for i := range want {
		want[i] = byte(i % 251)
	}
	check(t, errors.Join(disk.WriteGently(f, want[:7], 0), disk.WriteGently(f, want[7:], 7), f.Sync(), f.Close()))
	if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
		t.Errorf("the file has %d other bytes: %v", len(got), err)
	}
}

func TestAMountPointNeedsNoSyncOfItsParent(t *testing.T) {
	for _, refusal := range []error{syscall.EINVAL, syscall.EROFS} {
		fsys := simdisk.New(1)
		check(t, disk.MakeDir(fsys, "/mnt/disk"))
		fsys.SetHook(func(op simdisk.Op) error {
			if op.Kind == simdisk.OpSyncDir && op.Path == "/mnt" {
				return refusal
			}
			return nil
		})
		check(t, disk.MakeDir(fsys, "/mnt/disk/store"))
		wantError(t, disk.MakeDir(fsys, "/mnt/new"), refusal)
	}
}
