// Package blob keeps named, immutable runs of bytes: in a directory, a bucket or HDFS.
package blob

import (
	"context"
	"errors"
	"time"
)

// ErrNotFound means that the store has answered, and has no such object.
var ErrNotFound = errors.New("no such object")

// ErrShort means that an object ends before the range that was asked for.
var ErrShort = errors.New("the object is shorter than the range")

// ErrExists means that a name holds other bytes already.
var ErrExists = errors.New("another object has that name")

// Store is a place for objects. It is safe for concurrent use, and every call returns soon after its context ends.
// A name is parts joined by slashes, and no name is both an object and a directory. Put, Create and List keep to
// plain names: up to 512 bytes, in parts of up to 200 ASCII letters, digits and . _ - with no leading dot. The other
// methods also take what other programs write: up to 1,024 bytes of text without control characters, with no part . or ..
type Store interface {
	// Put stores an object durably. Readers see all of it or none. A name is only ever put with the same
	// bytes, so a Put whose outcome is unknown may be repeated. data is not used after Put returns.
	Put(ctx context.Context, name string, data []byte) error
	// Create is Put for a name that writers contend for: one wins, and those with other bytes get ErrExists.
	// It fails with errors.ErrUnsupported, having stored nothing, unless the store is proven to keep that promise.
	Create(ctx context.Context, name string, data []byte) error
	// Replace is Put for a name whose bytes change. One whose outcome is unknown may take effect after a later one.
	Replace(ctx context.Context, name string, data []byte) error
	// ReadAt fills dst from an offset, in one request. It fails with ErrNotFound or ErrShort.
	ReadAt(ctx context.Context, name string, dst []byte, offset int64) error
	// Stat describes an object, or fails with ErrNotFound.
	Stat(ctx context.Context, name string) (Info, error)
	// List visits the objects directly in a directory, in no order. The directory may be "", and need not exist.
	// Its subdirectories are visited too, with Dir set, and so is what an interrupted Put left, which Delete takes.
	// Any other object that it visits is durable, even if its Put never returned.
	List(ctx context.Context, dir string, visit func(Info) error) error
	// ListAll is List with the names that are not plain, and without symbolic links, which may lead out of the store.
	// It makes nothing durable.
	ListAll(ctx context.Context, dir string, visit func(Info) error) error
	// Delete removes an object. One that is missing is not an error.
	Delete(ctx context.Context, name string) error
	// String names the place for people, without credentials.
	String() string
	// URL is what query engines call the place. They append a slash and a name to it, and escape nothing.
	URL() string
	Close() error
}

// Info describes an object.
type Info struct {
	Name     string // in full
	Size     int64
	Modified time.Time
	Dir      bool
}
