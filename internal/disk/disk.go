// Package disk is the one seam between Varve and the file system.
//
// Its fault model is what Linux promises and no more. A write, a change of size
// or a change to a directory may be lost, wholly or in part, until the file or
// directory is synced. A 512-byte sector is written whole or not at all. After a
// failed sync the data may stay readable and yet never reach the disk. Package
// simdisk implements the same interfaces in memory, and does all of this on purpose.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"syscall"
)

var (
	// ErrLocked means that another holder has the lock.
	ErrLocked = errors.New("locked by another process")
	// ErrCorrupt is the class of errors for stored bytes that fail their checks.
	ErrCorrupt = errors.New("damaged data")
	// ErrVersion means that a file is in a format that this build does not know.
	ErrVersion = errors.New("unknown format version")
	// ErrFault means that mapped memory could not be read: its file has shrunk,
	// or the device has failed.
	ErrFault = errors.New("mapped file is unreadable")
)

// FS is a file system. It is safe for concurrent use, and its errors match
// fs.ErrNotExist and syscall.ENOSPC as the operating system's do.
type FS interface {
	// Create opens a file for reading and writing, emptying it if it exists.
	Create(name string) (File, error)
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// OpenReadOnly opens an existing file for reading.
	OpenReadOnly(name string) (File, error)
	// Remove removes a file or an empty directory.
	Remove(name string) error
	// RemoveAll removes a tree. A missing one is not an error.
	RemoveAll(name string) error
	// Rename moves a file or directory atomically, replacing any file at to.
	Rename(from, to string) error
	// Link gives the file at from a second name.
	Link(from, to string) error
	// MkdirAll makes a directory and its parents, and syncs nothing: see MakeDir.
	MkdirAll(dir string) error
	// List returns the base names in a directory, sorted.
	List(dir string) ([]string, error)
	// Stat describes a file or directory.
	Stat(name string) (fs.FileInfo, error)
	// SyncDir makes the directory's names durable.
	SyncDir(dir string) error
	// Lock takes an exclusive lock on a directory, or on a file that it creates if need
	// be, or returns ErrLocked. The lock ends when it is closed or the process does.
	Lock(name string) (io.Closer, error)
	// Space measures the file system that holds dir.
	Space(dir string) (Space, error)
}

// File is an open file. Its methods may run concurrently, except Close.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// WritevAt writes bufs end to end from off, and leaves bufs as they were.
	WritevAt(bufs [][]byte, off int64) error
	// Allocate reserves space for a range, growing the file with zeros to cover it.
	Allocate(off, length int64) error
	// Truncate sets the size.
	Truncate(size int64) error
	// Sync makes the data and the size durable, but not the file's name.
	Sync() error
	// Size returns the size in bytes.
	Size() (int64, error)
	// Map maps the first length bytes for reading. The mapping sees later
	// writes, may reach past the end of the file, and outlives Close.
	Map(length int64) (Mapping, error)
}

// Mapping is a read-only view of a file.
type Mapping interface {
	// Bytes returns the view. Touching it past the end of the file faults, so
	// read it inside Guarded.
	Bytes() []byte
	// Fetch brings a range into memory inside a system call. The Go scheduler
	// cannot see a page fault, so a cold read would otherwise stall a thread.
	Fetch(off, length int64)
	// Close unmaps the view.
	Close() error
}

// Space is a file system's size in bytes as df counts it: blocks that are kept
// for the superuser are in neither figure.
type Space struct{ Used, Free int64 }

// IsFull reports whether err means that the disk or a quota is used up.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// HasNoSync reports whether err is how a read-only or special file system refuses a sync.
func HasNoSync(err error) bool {
	return errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.EROFS)
}
