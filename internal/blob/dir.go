package blob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/varvemq/varve/internal/disk"
)

// NewDir returns a store of files under root, which the first Put makes. It starts
// goroutines only on the operating system's files, and for a context that can end.
func NewDir(fsys disk.FS, root string) Store {
	d := &directory{fsys: fsys, root: filepath.Clean(root)}
	d.absolute = d.root
	if disk.IsOS(fsys) {
		if absolute, err := filepath.Abs(root); err == nil {
			d.absolute = absolute
		}
		d.calls = newDetacher()
	}
	return checked{d}
}

type directory struct {
	fsys     disk.FS
	root     string
	absolute string
	calls    detacher
}

func (d *directory) String() string { return d.root }
func (d *directory) URL() string    { return "file://" + strings.TrimSuffix(d.absolute, "/") }
func (d *directory) Close() error   { return nil }

func (d *directory) path(name string) string { return filepath.Join(d.root, name) }

func (d *directory) Put(ctx context.Context, name string, data []byte) error {
	return d.publish(ctx, name, data, d.fsys.Rename)
}

func (d *directory) Create(ctx context.Context, name string, data []byte) error {
	return d.publish(ctx, name, data, func(temp, path string) error {
		switch err := d.fsys.Link(temp, path); {
		case errors.Is(err, fs.ErrExist): // perhaps by an attempt that ended before its sync
			return cmp.Or(d.fsys.SyncDir(filepath.Dir(path)), ErrExists)
		case errors.Is(err, syscall.EPERM), errors.Is(err, errors.ErrUnsupported):
			return fmt.Errorf("%w: the file system has no hard links", errors.ErrUnsupported)
		case err != nil:
			return err
		}
		return unlessMissing(d.fsys.Remove(temp))
	})
}

// publish writes a temporary file, which move gives its name.
func (d *directory) publish(ctx context.Context, name string, data []byte, move func(temp, path string) error) error {
	path := d.path(name)
	return d.calls.lend(ctx, data, func(data *loan) error {
		if err := disk.MakeDir(d.fsys, filepath.Dir(path)); err != nil {
			return err
		}
		temp := tempName(path)
		err := d.write(temp, data)
		if err == nil {
			err = ctx.Err() // whoever gave up may have deleted the name since
		}
		if err == nil {
			err = move(temp, path)
		}
		if err != nil {
			_ = d.fsys.Remove(temp)
			return err
		}
		return d.fsys.SyncDir(filepath.Dir(path))
	})
}

func (d *directory) write(path string, data *loan) error {
	f, err := d.fsys.Create(path)
	if err != nil {
		return err
	}
	err = data.drain(func(piece []byte, at int64) error { return disk.WriteGently(f, piece, at) })
	if err == nil {
		err = f.Sync()
	}
	disk.Evict(f, 0, int64(len(data.buf)))
	return errors.Join(err, f.Close())
}

func (d *directory) ReadAt(ctx context.Context, name string, dst []byte, offset int64) error {
	return d.calls.lend(ctx, dst, func(dst *loan) error {
		f, err := d.fsys.OpenReadOnly(d.path(name))
		if err != nil {
			return orNotFound(err)
		}
		defer func() { _ = f.Close() }()
		return dst.fill(func(piece []byte, at int64) error {
			n, err := disk.ReadOnce(f, piece, offset+at)
			switch {
			case n == len(piece):
				return nil
			case errors.Is(err, io.EOF):
				return ErrShort
			}
			return orNotFound(err)
		})
	})
}

func (d *directory) Stat(ctx context.Context, name string) (Info, error) {
	var found fs.FileInfo
	err := d.calls.run(ctx, func() (err error) {
		found, err = d.fsys.Stat(d.path(name))
		return err
	})
	if err != nil {
		return Info{}, orNotFound(err)
	}
	return describeObject(name, found)
}

// listBatch is how many entries are looked at, or asked for, at a time.
const listBatch = 1000

func (d *directory) List(ctx context.Context, dir string, foreign bool, visit func(Info) error) error {
	var bases []string
	err := d.calls.run(ctx, func() (err error) {
		if bases, err = d.fsys.List(d.path(dir)); len(bases) > 0 && !foreign {
			// A writer may have been killed before its sync, and the caller is about to rely on what it finds.
			if err = d.fsys.SyncDir(d.path(dir)); disk.HasNoSync(err) {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return unlessMissing(err)
	}
	for batch := range slices.Chunk(bases, listBatch) {
		var infos []Info
		err := d.calls.run(ctx, func() error {
			for _, base := range batch {
				name := join(dir, base)
				if foreign && d.isLink(name) {
					continue
				}
				if found, err := d.fsys.Stat(d.path(name)); err == nil {
					infos = append(infos, describe(name, found))
				} else if !missing(err) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for _, info := range infos {
			if err := visit(info); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *directory) isLink(name string) bool {
	if d.calls == nil { // a simulated disk has none
		return false
	}
	found, err := os.Lstat(d.path(name))
	return err == nil && found.Mode()&fs.ModeSymlink != 0
}

func (d *directory) Delete(ctx context.Context, name string) error {
	path := d.path(name)
	return d.calls.run(ctx, func() error {
		// The sync follows a missing file too: an earlier Delete may have failed half way.
		if err := d.fsys.Remove(path); unlessMissing(err) != nil && !errors.Is(err, syscall.ENOTEMPTY) {
			return err
		}
		return unlessMissing(d.fsys.SyncDir(filepath.Dir(path)))
	})
}

func describeObject(name string, found fs.FileInfo) (Info, error) {
	if found.IsDir() {
		return Info{}, ErrNotFound
	}
	return describe(name, found), nil
}

func describe(name string, found fs.FileInfo) Info {
	if found.IsDir() {
		return Info{Name: name, Dir: true}
	}
	return Info{Name: name, Size: found.Size(), Modified: found.ModTime()}
}

// missing reports whether a file system says that a path holds no file.
func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.EISDIR)
}

func orNotFound(err error) error {
	if missing(err) {
		return ErrNotFound
	}
	return err
}

func unlessMissing(err error) error {
	if missing(err) {
		return nil
	}
	return err
}
