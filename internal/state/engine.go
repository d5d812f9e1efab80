package state

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/varvemq/varve/internal/disk"
)

const (
	// Pebble charges its two memtables to the cache.
	blockCacheBytes = 2*memTableBytes + 32<<20
	memTableBytes   = 8 << 20
	openTablesMax   = 256
	// Each checkpoint copies the manifest, and makes 32 KiB of garbage for each flush and compaction in it. Pebble's own
	// limit is 128 MiB. It lets a manifest pass this one until it has as many changes as there are tables.
	manifestBytes = 16 << 10
	// Timers and leases fall all over the keys, so each merge of flushes writes their whole level again.
	// Pebble's default, of two, makes that over a third of the broker's work. A read may look into each.
	flushesPerMerge = 6
)

var errClosed = errors.New("the index is closed")

// engine is Pebble and what becomes of its failures.
//
// Damage is reported through Options.Fail, and the next Open rebuilds. A failed write or sync is reported
// the same way and must end the process, so Pebble is never told of one: it would retry the sync, or exit
// on its own. The goroutine that met the failure is parked instead.
type engine struct {
	db      *pebble.DB
	options *pebble.Options
	fs      disk.FS
	dir     string
	log     *slog.Logger
	report  func(error)

	// Reads hold open, because Pebble panics on one that a shutdown has overtaken.
	open   sync.RWMutex
	closed bool

	snapshots sync.Map // every open *pebble.Snapshot: Pebble cannot be closed before them

	serving    atomic.Bool // until then, Open handles damage itself
	damageOnce sync.Once
	failOnce   sync.Once
	failed     chan struct{}
	failure    error // set before failed is closed
}

type openMode int

const (
	openExisting openMode = iota
	openEmpty
	openReadOnly
)

func openEngine(o Options, dir string, mode openMode) (*engine, error) {
	e := &engine{fs: o.FS, dir: dir, log: o.Logger, report: o.Fail, failed: make(chan struct{})}
	e.options = &pebble.Options{
		FS:                  pebbleFS{o.FS, e.mustSucceed},
		Logger:              pebbleLogger{e},
		DisableWAL:          true,
		ErrorIfNotExists:    mode != openEmpty,
		ReadOnly:            mode == openReadOnly,
		FormatMajorVersion:  pebble.FormatTableFormatV6, // pinned: a library upgrade must not change what is stored
		CacheSize:           blockCacheBytes,
		MemTableSize:        memTableBytes,
		MaxOpenFiles:        openTablesMax,
		MaxManifestFileSize: manifestBytes,
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = e.damaged(info.Details) },
			// Pebble would try a failed compaction again for ever, and in the end stall every write.
			BackgroundError: func(err error) { pebbleLogger{e}.Errorf("%v", e.check(err)) },
		},
	}
	e.options.L0CompactionThreshold, e.options.L0StopWritesThreshold = 2*flushesPerMerge, 6*flushesPerMerge // Pebble compacts at half of the first
	e.options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	e.options.Experimental.SpanPolicyFunc = splitTables
	if o.Bulk {
		deferCompactions(e.options)
	}
	e.options.EnsureDefaults()
	if mode == openExisting {
		if err := removeOptions(o.FS, dir); err != nil {
			return e, err
		}
	}
	return e, e.await(func() (err error) {
		defer func() {
			if p := recover(); p != nil { // Pebble asserts on some kinds of damaged manifest
				err = fmt.Errorf("%v", p)
			}
		}()
		e.db, err = pebble.Open(dir, e.options)
		return err
	})
}

// removeOptions removes Pebble's note of its settings, which it writes anew. It has no checksum, so a flipped bit would
// pass into the checkpoints, and Pebble would refuse them all.
func removeOptions(fsys disk.FS, dir string) error {
	names, err := fsys.List(dir)
	for _, name := range names {
		if strings.HasPrefix(name, "OPTIONS-") && err == nil {
			err = fsys.Remove(filepath.Join(dir, name))
		}
	}
	return err
}

// splitTables ends a table with each prefix that takes many writes. Those keys mostly ascend, so a new table then
// overlaps few old ones. One that spanned the prefixes would have every compaction rewrite their whole history.
func splitTables(first []byte) (policy pebble.SpanPolicy, end []byte, err error) {
	for _, boundary := range tableBoundaries {
		if len(first) == 0 || first[0] < boundary {
			return policy, []byte{boundary}, nil
		}
	}
	return policy, nil, nil
}

var tableBoundaries = []byte{prefixDue, prefixDue + 1, prefixItem, prefixItem + 1, prefixKeyPage, prefixKeyPage + 1, prefixChunk, prefixChunk + 1}

// await runs a Pebble call that writes files, and gives up on it if a write fails.
func (e *engine) await(call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-e.failed:
		return e.failure
	}
}

// mustSucceed returns only if err is nil.
func (e *engine) mustSucceed(err error) {
	if err == nil {
		return
	}
	e.failOnce.Do(func() {
		e.failure = &writeError{fmt.Errorf("writing %s: %w", e.dir, err)}
		e.report(e.failure)
		close(e.failed)
	})
	select {}
}

// writeError is a failure of the disk, which rebuilding would not mend.
type writeError struct{ error }

func (w *writeError) Unwrap() error { return w.error }

// damaged condemns the directory, by removing its stamp, and returns cause as an ErrDamaged.
func (e *engine) damaged(cause error) error {
	err := fmt.Errorf("%w: %s: %w", ErrDamaged, e.dir, cause)
	if e.serving.Load() {
		e.damageOnce.Do(func() {
			if removeErr := e.fs.Remove(filepath.Join(e.dir, stampFile)); removeErr != nil && !errors.Is(removeErr, fs.ErrNotExist) {
				e.report(fmt.Errorf("%s is damaged (%w) and cannot be set aside: %w", e.dir, cause, removeErr))
				return
			}
			e.report(err)
		})
	}
	return err
}

// check classifies an error from a read. To Pebble, a table that is missing, cut short or on a bad sector is not corrupt.
func (e *engine) check(err error) error {
	if err != nil && (pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) || errors.Is(err, syscall.EIO)) {
		return e.damaged(err)
	}
	return err
}

func (e *engine) decode(key, value []byte, read func(*varints)) error {
	in := varints{rest: value}
	if read(&in); in.bad {
		return e.damaged(fmt.Errorf("the value of key %x cannot be read", key))
	}
	return nil
}

func (e *engine) get(key []byte, read func(*varints)) (found bool, err error) {
	return e.getFrom(e.db, key, read)
}

func (e *engine) getFrom(from pebble.Reader, key []byte, read func(*varints)) (found bool, err error) {
	e.open.RLock()
	defer e.open.RUnlock()
	if e.closed {
		return false, errClosed
	}
	value, closer, err := from.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, e.check(err)
	}
	return true, errors.Join(e.decode(key, value, read), closer.Close())
}

// iterate lends use an iterator over the keys with a prefix. use must not start another read.
func (e *engine) iterate(from pebble.Reader, prefix []byte, use func(*pebble.Iterator) error) error {
	return e.between(from, prefix, after(prefix), use)
}

// between is iterate for the keys from start up to but not including end.
func (e *engine) between(from pebble.Reader, start, end []byte, use func(*pebble.Iterator) error) error {
	e.open.RLock()
	defer e.open.RUnlock()
	if e.closed {
		return errClosed
	}
	it, err := from.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return e.check(err)
	}
	return errors.Join(use(it), e.check(it.Close()))
}

func (e *engine) scan(from pebble.Reader, prefix []byte, visit func(key, value []byte) error) error {
	return e.iterate(from, prefix, func(it *pebble.Iterator) (err error) {
		for ok := it.First(); ok && err == nil; ok = it.Next() {
			err = visit(it.Key(), it.Value())
		}
		return err
	})
}

// hold returns the keys as they are now, until release.
func (e *engine) hold() (*pebble.Snapshot, error) {
	e.open.RLock()
	defer e.open.RUnlock()
	if e.closed {
		return nil, errClosed
	}
	snapshot := e.db.NewSnapshot()
	e.snapshots.Store(snapshot, nil)
	return snapshot, nil
}

func (e *engine) release(snapshot *pebble.Snapshot) {
	e.open.RLock()
	defer e.open.RUnlock()
	e.closeSnapshot(snapshot)
}

func (e *engine) closeSnapshot(snapshot *pebble.Snapshot) {
	if _, open := e.snapshots.LoadAndDelete(snapshot); open {
		_ = snapshot.Close() // it has no failure
	}
}

// Close drops what has not been saved; the log has it. Reads after it fail.
func (e *engine) Close() error {
	e.open.Lock()
	e.closed = true
	for snapshot := range e.snapshots.Range {
		e.closeSnapshot(snapshot.(*pebble.Snapshot))
	}
	e.open.Unlock()
	select {
	case <-e.failed:
		return e.failure
	default:
		return e.await(e.db.Close)
	}
}

type pebbleLogger struct{ e *engine }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.e.log.Debug(fmt.Sprintf(format, args...), "library", "pebble")
}
func (l pebbleLogger) Errorf(format string, args ...any) {
	l.e.log.Warn("the index reports an error", "library", "pebble", "error", fmt.Sprintf(format, args...))
}
func (l pebbleLogger) Fatalf(format string, args ...any) {
	l.e.mustSucceed(fmt.Errorf(format, args...))
}
