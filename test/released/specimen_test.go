package released

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

const (
	storesDir   = "testdata/stores"
	packedExt   = ".tar.zst"
	expectedExt = ".txt"
)

// files is a whole disk by path: stores with their settings, tier, tables and backups. Tables name their files by
// absolute paths, so a specimen is always opened on a simulated disk, where those are the same on every machine.
type files map[string][]byte

// specimen is a committed disk, and what must be found on it.
type specimen struct {
	name     string // RELEASE/NAME
	files    files
	expected []string
}

func (s specimen) dir() string { return filepath.Join(storesDir, path.Dir(s.name)) }

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func lines(text []byte) []string { return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n") }

func writeLines(t *testing.T, name string, all []string) {
	ok(t, os.WriteFile(name, []byte(strings.Join(all, "\n")+"\n"), 0o644))
}

// specimens returns those of every release.
func specimens(t *testing.T) (all []specimen) {
	names, err := filepath.Glob(filepath.Join(storesDir, "*", "*"+packedExt))
	if ok(t, err); len(names) == 0 {
		t.Fatalf("%s has no store", storesDir)
	}
	for _, name := range names {
		name = strings.TrimSuffix(name, packedExt)
		expected, err := os.ReadFile(name + expectedExt)
		ok(t, err)
		all = append(all, specimen{strings.TrimPrefix(name, storesDir+"/"), unpack(t, name+packedExt), lines(expected)})
	}
	return all
}

func unpack(t *testing.T, name string) files {
	packed, err := os.ReadFile(name)
	ok(t, err)
	inflated, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
	ok(t, err)
	defer inflated.Close()
	all := files{}
	for in := tar.NewReader(inflated); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		ok(t, err)
		all["/"+header.Name] = make([]byte, header.Size)
		ok(t, errOf(io.ReadFull(in, all["/"+header.Name])))
	}
}

func (f files) pack(t *testing.T) []byte {
	var packed bytes.Buffer
	deflated, err := zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedBestCompression))
	ok(t, err)
	out := tar.NewWriter(deflated)
	for _, name := range f.matching("") {
		ok(t, out.WriteHeader(&tar.Header{Name: name[1:], Mode: 0o644, Size: int64(len(f[name]))}))
		ok(t, errOf(out.Write(f[name])))
	}
	ok(t, errors.Join(out.Close(), deflated.Close()))
	return packed.Bytes()
}

// matching returns, in order, the paths that fit a pattern or lie under a directory that does. "" is all.
func (f files) matching(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool {
		for ; name != "/"; name = path.Dir(name) {
			if fits, _ := path.Match(pattern, name); fits {
				return false
			}
		}
		return pattern != ""
	})
}

func (f files) without(patterns ...string) files {
	left := maps.Clone(f)
	for _, pattern := range patterns {
		for _, name := range f.matching(pattern) {
			delete(left, name)
		}
	}
	return left
}

func (f files) onDisk(t *testing.T) *simdisk.Disk {
	d := simdisk.New(1)
	for name, data := range f {
		ok(t, disk.MakeDir(d, path.Dir(name)))
		ok(t, disk.WriteFileAtomic(d, name, data))
	}
	return d
}

// inDirectory writes the files under a real directory, for the tools that take no other disk.
func (f files) inDirectory(t *testing.T) string {
	root := t.TempDir()
	for name, data := range f {
		ok(t, os.MkdirAll(filepath.Dir(root+name), 0o755))
		ok(t, os.WriteFile(root+name, data, 0o644))
	}
	return root
}

// filesOn leaves out the ballast and the lock, which hold nothing.
func filesOn(t *testing.T, d disk.FS, dir string) files {
	all := files{}
	names, err := d.List(dir)
	ok(t, err)
	for _, name := range names {
		info, err := d.Stat(path.Join(dir, name))
		switch ok(t, err); {
		case info.IsDir():
			maps.Copy(all, filesOn(t, d, path.Join(dir, name)))
		case name != disk.BallastName && name != "varve.lock":
			all[path.Join(dir, name)], err = disk.ReadFile(d, path.Join(dir, name))
			ok(t, err)
		}
	}
	return all
}
