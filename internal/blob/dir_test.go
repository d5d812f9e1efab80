package blob

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/disk/simdisk"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func names(t *testing.T, store Store, dir string) (found []string) {
	t.Helper()
	check(t, store.List(t.Context(), dir, func(info Info) error {
		found = append(found, info.Name)
		return nil
	}))
	return found
}

func TestAPowerCutLeavesAllOfAnObjectOrNone(t *testing.T) {
	data, litter := bytes.Repeat([]byte("varve"), 1000), 0
	for seed := range uint64(30) {
		d := simdisk.New(seed)
		var cuts []*simdisk.Disk
		d.SetHook(func(simdisk.Op) error {
			cuts = append(cuts, d.AfterPowerLoss())
			return nil
		})
		check(t, NewDir(d, "/new/root").Put(t.Context(), "a/b", data))
		for i, cut := range append(cuts, d.AfterPowerLoss()) {
			store, got := NewDir(cut, "/new/root"), make([]byte, len(data))
			err := store.ReadAt(t.Context(), "a/b", got, 0)
			if lost := errors.Is(err, ErrNotFound) && i < len(cuts); !lost && !bytes.Equal(got, data) {
				t.Fatalf("seed %d, cut %d of %d: %v", seed, i, len(cuts), err)
			}
			for _, name := range names(t, store, "a") {
				if check(t, store.Delete(t.Context(), name)); name != "a/b" {
					litter++
				}
			}
			if left := names(t, NewDir(cut.AfterPowerLoss(), "/new/root"), "a"); left != nil {
				t.Fatalf("seed %d: %q outlived their deletion", seed, left)
			}
		}
	}
	if litter == 0 {
		t.Error("no list showed what an interrupted put left")
	}
}

func TestWhatAListShowsOutlivesAPowerCut(t *testing.T) {
	for seed := range uint64(20) {
		d := simdisk.New(seed)
		var killed *simdisk.Disk
		d.SetHook(func(simdisk.Op) error { // the last is the sync of the object's name
			killed = d.AfterKill()
			return nil
		})
		check(t, NewDir(d, "/root").Put(t.Context(), "a", []byte("x")))
		if seen, kept := names(t, NewDir(killed, "/root"), ""), names(t, NewDir(killed.AfterPowerLoss(), "/root"), ""); !slices.Contains(kept, "a") {
			t.Fatalf("seed %d: of %q, a power cut left %q", seed, seen, kept)
		}
	}
}

func TestAFailedPutLeavesNothing(t *testing.T) {
	for _, kind := range []simdisk.OpKind{simdisk.OpWrite, simdisk.OpSync, simdisk.OpRename} {
		d := simdisk.New(1)
		d.SetHook(func(op simdisk.Op) error {
			if op.Kind == kind {
				return syscall.ENOSPC
			}
			return nil
		})
		store := NewDir(d, "/root")
		if err := store.Put(t.Context(), "a", []byte("x")); !errors.Is(err, syscall.ENOSPC) || names(t, store, "") != nil {
			t.Errorf("a failed %s gave %v, and left %q", kind, err, names(t, store, ""))
		}
	}
}

// mount is a disk whose Stat can hang, as a network mount's does.
type mount struct {
	*simdisk.Disk
	back  chan struct{}
	mu    sync.Mutex
	calls int
}

func (m *mount) Stat(name string) (fs.FileInfo, error) {
	m.mu.Lock()
	m.calls++
	m.mu.Unlock()
	<-m.back
	return m.Disk.Stat(name)
}

func TestAHungMountHoldsNoCallerAndFewGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &mount{Disk: simdisk.New(1), back: make(chan struct{})}
		store := checked{&directory{fsys: m, root: "/root", calls: newDetacher()}}
		for range 2 * detachedMax {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			if err := store.Put(ctx, "late", []byte("x")); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			cancel()
		}
		m.mu.Lock()
		if m.calls != detachedMax {
			t.Errorf("%d calls hang", m.calls)
		}
		m.mu.Unlock()
		close(m.back)
		synctest.Wait()
		if left := names(t, store, ""); left != nil {
			t.Errorf("puts that were given up left %q", left)
		}
		check(t, store.Put(t.Context(), "next", nil))
	})
}

func TestAReadThatWasGivenUpLeavesTheBufferAlone(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	buf, returned, filled := make([]byte, 1), make(chan struct{}), make(chan error)
	err := newDetacher().lend(ctx, buf, func(lent *loan) error {
		filled <- lent.fill(func(piece []byte, _ int64) error {
			cancel()
			<-returned
			piece[0] = 1
			return nil
		})
		return nil
	})
	close(returned)
	if late := <-filled; err == nil || late == nil || buf[0] != 0 {
		t.Errorf("got %v, then %v, and the buffer holds %d", err, late, buf[0])
	}
}
