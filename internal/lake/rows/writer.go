package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/columnar"
)

// A Writer's memory is two buffers, whatever the count of partitions. Rows gather in the first. When that is full,
// each partition's become a row group in the second, and when that is full, each partition's groups become a file.
// The first partition, which is mostly the only one, skips the first buffer: its rows go straight to the columns.
const (
	stagedBytes = 16 << 20
	// FileBytes is how much a Writer gathers before it stores files, unless told otherwise.
	FileBytes = 24 << 20

	leanStagedBytes, leanFileBytes = 4 << 20, 8 << 20

	partitionsFew     = 8
	partitionsMax     = 4096    // open at once
	describedBytesMax = 4 << 20 // of the descriptions of row groups, which also bounds a footer
	keptBytesMax      = 48 << 20
)

var errClosed = errors.New("the writer is closed")

// Options are a Writer's.
type Options struct {
	Schema    *Schema // nil leaves the decoded column null, if there is one
	FileBytes int     // 0 means FileBytes, which is also the most
	// Pool, if not nil, keeps memory between the Writers that are given it, apart from all others.
	Pool *Pool
	// Lean makes smaller files and row groups in a quarter of the memory, which it takes from no pool.
	Lean bool
}

// Written is what a Writer has stored.
type Written struct {
	Files   []lake.File
	Rows    int64
	Misfits int64 // rows whose body did not fit the schema
}

// Writer stores rows as data files, split by partition. It is not safe for concurrent use. After an error it takes
// no more; the files that it leaves are orphans, for Table.Tidy.
type Writer struct {
	place     lake.Place
	span      int64  // of a partition, in microseconds
	by        string // the property that partitions, or ""
	fileBytes int
	stagedMax int

	*memory
	pool       *Pool
	shredder   *shredder
	partitions map[partitionKey]*partition
	open       []*partition // in order of their first row
	direct     int          // about the bytes of the first one's rows that the columns hold
	described  int
	needed     int // the most that it has put in either buffer
	written    Written
	err        error
}

// memory passes from one Writer to the next.
type memory struct {
	staging  staging
	groups   []byte // starts as a file does, so that one file can be made in place
	scratch  columnar.Scratch
	smallRun int // Writers in a row that have needed little of it
}

var memories = new(Pool)

type partitionKey struct {
	start int64
	value string
}

// partition is a file to come.
type partition struct {
	partitionKey
	rows    int64 // that are in no group yet
	staged  chain
	groups  []columnar.Group
	extents [][2]int // of its groups in memory.groups
	bytes   int
}

// NewWriter returns a Writer of files for a table, whose layout has come from Evolve with the same schema.
func NewWriter(place lake.Place, layout lake.Layout, options Options) (_ *Writer, err error) {
	w := &Writer{
		place: place, span: (24 * time.Hour).Microseconds(), fileBytes: min(cmp.Or(options.FileBytes, FileBytes), FileBytes),
		stagedMax: stagedBytes, partitions: map[partitionKey]*partition{},
	}
	if layout.Hourly {
		w.span = time.Hour.Microseconds()
	}
	if layout.By != "" {
		var ok bool
		if w.by, ok = propertyOf(layout.By); !ok {
			return nil, fmt.Errorf("%w: it is partitioned by %q, which is neither the tag nor a property", ErrIncompatible, layout.By)
		}
	}
	if options.Lean {
		w.fileBytes, w.stagedMax = min(w.fileBytes, leanFileBytes), leanStagedBytes
	} else {
		w.pool = cmp.Or(options.Pool, memories)
		w.memory = w.pool.get()
	}
	if w.memory == nil {
		w.memory = new(memory)
	}
	w.staging.data, w.groups = w.staging.data[:0], append(w.groups[:0], columnar.Magic...)
	if w.shredder, err = newShredder(layout, options.Schema, &w.scratch); err != nil {
		return nil, err
	}
	return w, nil
}

// Add copies a row, and may store files.
func (w *Writer) Add(ctx context.Context, r *Row) error {
	if w.err != nil {
		return w.err
	}
	p := w.partitionOf(r)
	stagedMax := w.stagedMax
	if len(w.open) <= partitionsFew { // a row group is held twice more: as it is encoded, and by whoever reads it
		stagedMax /= 2
	}
	if p == w.open[0] {
		w.shredder.shred(r)
		w.direct += r.size()
	} else {
		w.staging.data = reserve(w.staging.data, r.size(), stagedMax+1<<20)
		w.staging.add(&p.staged, r)
	}
	p.rows++
	w.written.Rows++
	if crowded := len(w.open) >= partitionsMax; crowded || w.direct+len(w.staging.data) >= min(stagedMax, w.fileBytes) {
		w.err = w.flush(ctx, crowded)
	}
	return w.err
}

func (w *Writer) partitionOf(r *Row) *partition {
	var value []byte
	if w.by != "" {
		value = r.Property(w.by)
	}
	if len(w.open) > 0 {
		if p := w.open[0]; r.StoreTime >= p.start && r.StoreTime < p.start+w.span && string(value) == p.value {
			return p
		}
	}
	start := r.StoreTime - (r.StoreTime%w.span+w.span)%w.span
	p := w.partitions[partitionKey{start, string(value)}]
	if p == nil {
		p = &partition{partitionKey: partitionKey{start, string(value)}}
		w.partitions[p.partitionKey], w.open = p, append(w.open, p)
		w.described += len(value)
	}
	return p
}

// reserve makes room for n more bytes. A buffer grows fourfold, up to the most that it is expected to hold,
// since each smaller step would be copied, and faulted in page by page.
func reserve(buffer []byte, n, expected int) []byte {
	needed := len(buffer) + n
	if needed <= cap(buffer) {
		return buffer
	}
	return append(make([]byte, 0, max(needed+needed/8, min(4*needed, expected))), buffer...)
}

// Files counts the files that are stored or begun. The list of them is all that grows in a Writer.
func (w *Writer) Files() int { return len(w.written.Files) + len(w.open) }

// Close stores the rest.
func (w *Writer) Close(ctx context.Context) (Written, error) {
	defer w.Discard()
	if w.err == nil {
		w.err = w.flush(ctx, true)
	}
	if w.err != nil {
		return Written{}, w.err
	}
	w.written.Misfits = w.shredder.misfits
	return w.written, nil
}

// Discard drops what is not stored yet. It does nothing after Close.
func (w *Writer) Discard() {
	if w.memory != nil && w.pool != nil && cap(w.staging.data) <= keptBytesMax && cap(w.groups) <= keptBytesMax {
		w.shed(w.needed)
		w.pool.put(w.memory)
	}
	w.memory, w.shredder, w.err = nil, nil, cmp.Or(w.err, errClosed)
}

// flush encodes the staged rows, and stores the files if there is enough of them or all is asked for.
func (w *Writer) flush(ctx context.Context, all bool) error {
	var row Row
	for i, p := range w.open {
		if p.rows > 0 {
			if err := w.encode(p, &row); err != nil {
				return err
			}
		}
		if w.described >= 2*describedBytesMax { // many partitions of many columns
			if err := w.store(ctx, w.open[:i+1], false); err != nil {
				return err
			}
		}
	}
	w.staging.data, w.direct = w.staging.data[:0], 0
	if !all && len(w.groups) < w.fileBytes && w.described < describedBytesMax {
		return nil
	}
	err := w.store(ctx, w.open, true)
	clear(w.partitions)
	w.open, w.described, w.groups = nil, 0, w.groups[:len(columnar.Magic)]
	return err
}

// encode turns a partition's rows into a row group.
func (w *Writer) encode(p *partition, row *Row) error {
	at := p.staged.first
	for range p.staged.rows {
		at = w.staging.load(at, row)
		w.shredder.shred(row)
	}
	start := len(w.groups)
	groups, group, err := w.shredder.AppendGroup(reserve(w.groups, w.shredder.EndPages(), w.fileBytes+w.stagedMax/2), p.rows)
	w.needed = max(w.needed, len(groups), len(w.staging.data))
	w.groups, p.rows, p.staged = groups, 0, chain{}
	p.groups, p.extents = append(p.groups, group), append(p.extents, [2]int{start, len(groups)})
	p.bytes += len(groups) - start
	w.described += group.Footprint
	return err
}

// bySize returns the partitions that have groups, the largest last.
func bySize(partitions []*partition) []*partition {
	partitions = slices.DeleteFunc(slices.Clone(partitions), func(p *partition) bool { return len(p.groups) == 0 })
	slices.SortStableFunc(partitions, func(a, b *partition) int { return a.bytes - b.bytes })
	return partitions
}
