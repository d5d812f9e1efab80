package disk

import (
	"errors"
	"io"
	"io/fs"
	"path/filepath"
)

// MakeDir makes a directory and its missing parents, and makes them durable.
func MakeDir(fsys FS, dir string) error {
	dir = filepath.Clean(dir)
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	_, err := fsys.Stat(dir)
	existed := err == nil
	if !existed {
		if err := MakeDir(fsys, parent); err != nil {
			return err
		}
	}
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	// A directory that exists may be the unsynced work of a killed process. If we may not even read its parent, or that
	// is on a file system without syncs, as a mount point's is under autofs or in an image, somebody else made it for us.
	err = fsys.SyncDir(parent)
	if existed && (errors.Is(err, fs.ErrPermission) || HasNoSync(err)) {
		return nil
	}
	return err
}

// ReadFile returns the whole of a small file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.OpenReadOnly(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return data[:n], nil
}

// TempSuffix ends the name of the file that an interrupted WriteFileAtomic
// leaves behind. The next write to the same name replaces it.
const TempSuffix = ".tmp"

// WriteFileAtomic replaces a file durably. A crash leaves the old one or the new one.
func WriteFileAtomic(fsys FS, name string, data []byte) error {
	temp := name + TempSuffix
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		_ = fsys.Remove(temp)
		return err
	}
	if err := fsys.Rename(temp, name); err != nil {
		return err
	}
	return fsys.SyncDir(filepath.Dir(name))
}

var zeros [256 << 10]byte

// WriteZeros overwrites a range of a file with zeros.
func WriteZeros(f io.WriterAt, off, length int64) error {
	for end := off + length; off < end; off += int64(len(zeros)) {
		if _, err := f.WriteAt(zeros[:min(end-off, int64(len(zeros)))], off); err != nil {
			return err
		}
	}
	return nil
}
