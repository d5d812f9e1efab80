// Package lake describes a lakehouse table, whatever its format. Its subpackages hold the formats and the data files.
package lake

import (
	"context"
	"errors"
	"time"

	"github.com/varvemq/varve/internal/blob"
)

// ErrConflict means that another commit has taken the place after a snapshot. Nothing was changed.
var ErrConflict = errors.New("the table has changed")

// Table is one table. Its methods are safe for concurrent use.
type Table interface {
	// Load reads the newest snapshot. A table that does not exist yet has one too, which is not Created.
	Load(ctx context.Context) (Snapshot, error)
	// Files visits the data files of a snapshot, in no order, without holding them all in memory.
	Files(ctx context.Context, of Snapshot, visit func(File) error) error
	// Commit makes a change, whole or not at all, and only if base is still the newest snapshot.
	// After any error but ErrConflict the outcome is unknown, and Load tells it.
	Commit(ctx context.Context, base Snapshot, change Change) (Snapshot, error)
	// Tidy expires old snapshots, keeps the metadata quick to read, and deletes files that nothing refers to.
	Tidy(ctx context.Context, upkeep Upkeep) (Tidied, error)
	// Place says where the table's files lie. A catalog may decide that, so ask once the table is created.
	Place() Place
}

// Place is a directory of a store.
type Place struct {
	Store blob.Store
	Dir   string // in the store
	URL   string // the same directory, as other engines name it
}

// DataDir is the directory of a table under which Varve writes data files.
const DataDir = "data"

// Publish stores a commit's file under a name that no other bytes may ever take, or fails with ErrConflict.
// The name is the store's, with the table's directory in it. A repeat with the same bytes succeeds.
type Publish func(ctx context.Context, name string, data []byte) error

// Snapshot is a table at one moment.
type Snapshot struct {
	Created bool
	Version int64 // grows with each commit
	Layout  Layout
	// Marks are facts that writers commit with the data, such as how far they have come.
	// They outlive the expiry of snapshots and the commits of other engines.
	Marks  map[string]string
	Native any // what the format needs to go on from here
}

// Change is one commit.
type Change struct {
	// Layout creates the table, or adds fields or changes the partitioning. Nil leaves it as it is.
	Layout *Layout
	Add    []File
	Remove []File
	Marks  map[string]string // to set; an empty value removes one
	// Rewrite says that the files added hold the same rows as those removed, so streaming readers can pass over it.
	Rewrite bool
	Time    time.Time
}

// Upkeep says what Tidy may delete.
type Upkeep struct {
	Now           time.Time
	SnapshotsKept time.Duration // the newest is always kept
	OrphanAge     time.Duration // a younger file may belong to a commit in progress
	SpareUntil    time.Time     // if not zero, a data file from before it is never taken for an orphan
}

// Spares reports whether a data file that nothing refers to must stay.
func (u Upkeep) Spares(file blob.Info) bool {
	return u.Now.Sub(file.Modified) < u.OrphanAge || !u.SpareUntil.IsZero() && !file.Modified.After(u.SpareUntil)
}

// Tidied counts what Tidy deleted.
type Tidied struct{ Snapshots, Files int }

// File is a Parquet file of a table.
type File struct {
	// Name is relative to the table's directory. A file that another engine wrote elsewhere has its whole URL.
	Name      string
	Size      int64
	Rows      int64
	Partition Partition
	Stats     []Stats
	// Masked says that another engine has deleted rows of the file by means that Varve does not read.
	Masked bool
}

// Stats describes a primitive column of a file.
type Stats struct {
	Field        int // its id
	Values       int64
	Nulls        int64
	Lower, Upper any // nil if unknown; else of the Go type that the column's Kind names
}
