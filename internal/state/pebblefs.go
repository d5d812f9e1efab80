package state

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/varvemq/varve/internal/disk"
)

// pebbleFS runs Pebble on the disk seam, so that it shares the log's handling of a full disk, and its
// simulated power cuts. Failed writes and syncs go to must; see engine.
type pebbleFS struct {
	disk.FS
	must func(error)
}

func (p pebbleFS) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	// Unlink first, as Pebble's own file system does: the name may be a hard link.
	if err := p.Remove(name); !errors.Is(err, fs.ErrNotExist) {
		p.must(err)
	}
	// Pebble names its manifest in a marker file. It makes the manifest, makes the new marker and removes
	// the old one with no directory sync between them, so a power cut could keep a later step without an
	// earlier one, and cost a rebuild.
	marker := strings.HasPrefix(filepath.Base(name), "marker.")
	if marker {
		p.must(p.SyncDir(filepath.Dir(name)))
	}
	file, err := p.FS.Create(name)
	p.must(err)
	if marker {
		p.must(p.SyncDir(filepath.Dir(name)))
	}
	return &pebbleFile{File: file, fs: p, name: name}, nil
}

func (p pebbleFS) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	file, err := p.OpenReadOnly(name)
	if err != nil {
		return nil, err
	}
	return &pebbleFile{File: file, fs: p, name: name}, nil
}

func (p pebbleFS) OpenDir(name string) (vfs.File, error) {
	if _, err := p.FS.Stat(name); err != nil {
		return nil, err
	}
	return &pebbleDir{pebbleFile{fs: p, name: name}}, nil
}

// OpenReadWrite and ReuseForWrite serve shared storage and the write-ahead log, which are both off.
func (pebbleFS) OpenReadWrite(string, vfs.DiskWriteCategory, ...vfs.OpenOption) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

func (pebbleFS) ReuseForWrite(_, _ string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

func (p pebbleFS) Rename(from, to string) error {
	p.must(p.FS.Rename(from, to))
	return nil
}

// Link has Pebble copy on a file system without hard links. Linux calls that EPERM, on which Pebble would give up.
func (p pebbleFS) Link(from, to string) error {
	if err := p.FS.Link(from, to); !errors.Is(err, syscall.EPERM) {
		return err
	}
	return errors.ErrUnsupported
}

func (p pebbleFS) MkdirAll(dir string, _ os.FileMode) error {
	p.must(p.FS.MkdirAll(dir))
	return nil
}

// Lock has nothing to do: the node holds the lock of the whole store.
func (pebbleFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (p pebbleFS) Stat(name string) (vfs.FileInfo, error) {
	info, err := p.FS.Stat(name)
	if err != nil {
		return nil, err
	}
	return fileInfo{info}, nil
}

func (p pebbleFS) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	space, err := p.Space(dir)
	return vfs.DiskUsage{AvailBytes: uint64(space.Free), UsedBytes: uint64(space.Used), TotalBytes: uint64(space.Used + space.Free)}, err
}

func (pebbleFS) PathBase(path string) string     { return filepath.Base(path) }
func (pebbleFS) PathJoin(elems ...string) string { return filepath.Join(elems...) }
func (pebbleFS) PathDir(path string) string      { return filepath.Dir(path) }
func (pebbleFS) Unwrap() vfs.FS                  { return nil }

type fileInfo struct{ fs.FileInfo }

func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

type pebbleFile struct {
	disk.File
	fs     pebbleFS
	name   string
	offset int64
}

func (f *pebbleFile) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	f.offset += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *pebbleFile) WriteAt(p []byte, offset int64) (int, error) {
	_, err := f.File.WriteAt(p, offset)
	f.fs.must(err)
	return len(p), nil
}

func (f *pebbleFile) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

func (f *pebbleFile) Sync() error {
	f.fs.must(f.File.Sync())
	return nil
}

func (f *pebbleFile) SyncData() error                       { return f.Sync() }
func (f *pebbleFile) Stat() (vfs.FileInfo, error)           { return f.fs.Stat(f.name) }
func (*pebbleFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }
func (*pebbleFile) Preallocate(_, _ int64) error            { return nil }
func (*pebbleFile) Prefetch(_, _ int64) error               { return nil }
func (*pebbleFile) Fd() uintptr                             { return vfs.InvalidFd }

// pebbleDir is a directory, which Pebble only syncs and closes.
type pebbleDir struct{ pebbleFile }

func (d *pebbleDir) Sync() error {
	d.fs.must(d.fs.SyncDir(d.name))
	return nil
}

func (*pebbleDir) Close() error { return nil }
