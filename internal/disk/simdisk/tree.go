package simdisk

import (
	"io"
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/varvemq/varve/internal/disk"
)

// node is a file or a directory. The disk's lock guards it.
type node struct {
	links int

	names        map[string]*node // nil for a file
	durableNames map[string]durableName

	visible, durable content
	unsynced         []fileChange
	mappings         []*mapping
	locked           bool
}

// durableName remembers its change, so that an older one cannot undo it: a
// rename between directories becomes durable with whichever is synced first.
type durableName struct {
	target   *node // nil once removed
	sequence uint64
}

func newDir() *node { return &node{names: map[string]*node{}, durableNames: map[string]durableName{}} }

func (n *node) isDir() bool { return n.names != nil }

// edit points a name at target, or removes it if that is nil.
type edit struct {
	dir    *node
	name   string
	target *node
}

func (e edit) to(target *node) edit { return edit{e.dir, e.name, target} }

// dirChange is edits that reach the disk together or not at all.
type dirChange struct {
	sequence uint64
	edits    []edit
}

func (c dirChange) makeDurable() {
	for _, e := range c.edits {
		if e.dir.durableNames[e.name].sequence < c.sequence {
			e.dir.durableNames[e.name] = durableName{e.target, c.sequence}
		}
	}
}

func (d *Disk) change(edits ...edit) {
	for _, e := range edits {
		d.relink(e.target, +1)
		d.relink(e.dir.names[e.name], -1)
		if e.target == nil {
			delete(e.dir.names, e.name)
		} else {
			e.dir.names[e.name] = e.target
		}
	}
	d.unsynced = append(d.unsynced, dirChange{d.nextSequence(), edits})
}

func (d *Disk) relink(n *node, delta int) {
	if n == nil {
		return
	}
	if n.links == 0 || n.links+delta == 0 {
		d.used += int64(delta) * n.visible.size
	}
	n.links += delta
}

func components(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for part := range strings.SplitSeq(path.Clean(name), "/") {
			if part != "" && part != "." && part != ".." && !yield(part) { // only a relative name keeps dots, at its start
				return
			}
		}
	}
}

// locate returns the directory and base of a name, and its target if it has one.
func (d *Disk) locate(name string) (edit, error) {
	e := edit{target: d.root}
	for part := range components(name) {
		if e.target == nil {
			return e, syscall.ENOENT
		}
		if !e.target.isDir() {
			return e, syscall.ENOTDIR
		}
		e = edit{e.target, part, e.target.names[part]}
	}
	return e, nil
}

func (d *Disk) find(name string) (edit, error) {
	e, err := d.locate(name)
	if err == nil && e.target == nil {
		err = syscall.ENOENT
	}
	return e, err
}

// add gives a node a new name, which takes space.
func (d *Disk) add(at edit, n *node) error {
	if d.used >= d.capacity {
		return syscall.ENOSPC
	}
	d.change(at.to(n))
	return nil
}

// mutate runs the hook, and then op under the lock.
func (d *Disk) mutate(kind OpKind, name string, op func() error) error {
	if err := d.before(kind, name, 0); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return pathError(string(kind), name, op())
}

func (d *Disk) findOrCreate(name string) (*node, error) {
	e, err := d.locate(name)
	switch {
	case err != nil:
		return nil, err
	case e.target == nil:
		n := &node{}
		return n, d.add(e, n)
	case e.target.isDir():
		return nil, syscall.EISDIR
	}
	return e.target, nil
}

// Create implements disk.FS.
func (d *Disk) Create(name string) (disk.File, error) {
	f := &file{disk: d, path: name}
	err := d.mutate(OpCreate, name, func() (err error) {
		if f.node, err = d.findOrCreate(name); err != nil {
			return err
		}
		return f.resize(0, true)
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Open implements disk.FS.
func (d *Disk) Open(name string) (disk.File, error) { return d.open(name, false) }

// OpenReadOnly implements disk.FS.
func (d *Disk) OpenReadOnly(name string) (disk.File, error) { return d.open(name, true) }

func (d *Disk) open(name string, readOnly bool) (disk.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, err := d.find(name)
	if err == nil && e.target.isDir() {
		err = syscall.EISDIR
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return &file{disk: d, node: e.target, path: name, readOnly: readOnly}, nil
}

// Remove implements disk.FS.
func (d *Disk) Remove(name string) error {
	return d.mutate(OpRemove, name, func() error {
		e, err := d.find(name)
		switch {
		case err != nil:
			return err
		case e.dir == nil:
			return syscall.EBUSY
		case len(e.target.names) > 0:
			return syscall.ENOTEMPTY
		}
		d.change(e.to(nil))
		return nil
	})
}

// RemoveAll implements disk.FS. Like the real one, it is many separate removals.
func (d *Disk) RemoveAll(name string) error {
	if _, err := d.Stat(name); err != nil {
		return nil
	}
	children, _ := d.List(name) // a file has none
	for _, child := range children {
		if err := d.RemoveAll(path.Join(name, child)); err != nil {
			return err
		}
	}
	return d.Remove(name)
}

// Rename implements disk.FS. As with os.Rename, it never replaces a directory.
func (d *Disk) Rename(from, to string) error {
	return d.mutate(OpRename, to, func() error {
		source, dest, err := d.locatePair(from, to)
		switch {
		case err != nil:
			return err
		case dest.target != nil && dest.target.isDir():
			return syscall.EEXIST
		case dest.target != nil && source.target.isDir():
			return syscall.ENOTDIR
		case source.dir == nil, strings.HasPrefix(path.Clean("/"+to), path.Clean("/"+from)+"/"):
			return syscall.EINVAL
		case source.target != dest.target:
			d.change(dest.to(source.target), source.to(nil))
		}
		return nil
	})
}

// Link implements disk.FS.
func (d *Disk) Link(from, to string) error {
	return d.mutate(OpLink, to, func() error {
		source, dest, err := d.locatePair(from, to)
		switch {
		case err != nil:
			return err
		case dest.target != nil:
			return syscall.EEXIST
		case source.target.isDir():
			return syscall.EPERM
		}
		return d.add(dest, source.target)
	})
}

func (d *Disk) locatePair(from, to string) (source, dest edit, err error) {
	if source, err = d.find(from); err == nil {
		dest, err = d.locate(to)
	}
	return source, dest, err
}

// MkdirAll implements disk.FS.
func (d *Disk) MkdirAll(dir string) error {
	return d.mutate(OpMkdir, dir, func() error {
		at := d.root
		for part := range components(dir) {
			if at.names[part] == nil {
				if err := d.add(edit{dir: at, name: part}, newDir()); err != nil {
					return err
				}
			}
			if at = at.names[part]; !at.isDir() {
				return syscall.ENOTDIR
			}
		}
		return nil
	})
}

// List implements disk.FS.
func (d *Disk) List(dir string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, err := d.find(dir)
	if err == nil && !e.target.isDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return nil, pathError("list", dir, err)
	}
	return slices.Sorted(maps.Keys(e.target.names)), nil
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(dir string) error {
	return d.sync(OpSyncDir, dir, func(through uint64, failure error) error {
		if failure != nil {
			return failure
		}
		synced, err := d.find(dir)
		if err != nil {
			return pathError("sync", dir, err)
		}
		d.unsynced = slices.DeleteFunc(d.unsynced, func(c dirChange) bool {
			covered := c.sequence <= through && slices.ContainsFunc(c.edits, func(e edit) bool { return e.dir == synced.target })
			if covered {
				c.makeDurable()
			}
			return covered
		})
		return nil
	})
}

// Lock implements disk.FS.
func (d *Disk) Lock(name string) (io.Closer, error) {
	l := &lock{file{disk: d, path: name}}
	err := d.mutate(OpCreate, name, func() (err error) {
		if e, missing := d.find(name); missing == nil {
			l.node = e.target
		} else if l.node, err = d.findOrCreate(name); err != nil {
			return err
		}
		if l.node.locked {
			return disk.ErrLocked
		}
		l.node.locked = true
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l, nil
}

type lock struct{ file }

func (l *lock) Close() error {
	return l.use("close", func() error { l.closed, l.node.locked = true, false; return nil })
}

// Stat implements disk.FS.
func (d *Disk) Stat(name string) (fs.FileInfo, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e, err := d.find(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return fileInfo{path.Base(name), e.target.visible.size, e.target.isDir()}, nil
}

type fileInfo struct {
	name string
	size int64
	dir  bool
}

func (i fileInfo) Name() string       { return i.name }
func (i fileInfo) Size() int64        { return i.size }
func (i fileInfo) IsDir() bool        { return i.dir }
func (i fileInfo) ModTime() time.Time { return time.Time{} }
func (i fileInfo) Sys() any           { return nil }

func (i fileInfo) Mode() fs.FileMode {
	if i.dir {
		return fs.ModeDir | 0o750
	}
	return 0o640
}

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
