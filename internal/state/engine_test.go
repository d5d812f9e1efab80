package state

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

// badTables fails the next so many reads of tables.
type badTables struct {
	disk.FS
	failure error
	reads   atomic.Int64
}

type badTable struct {
	disk.File
	*badTables
}

func (b *badTables) OpenReadOnly(name string) (disk.File, error) {
	file, err := b.FS.OpenReadOnly(name)
	if err == nil && strings.HasSuffix(name, tableSuffix) {
		file = badTable{file, b}
	}
	return file, err
}

func (b badTable) ReadAt(p []byte, offset int64) (int, error) {
	if b.reads.Add(-1) >= 0 {
		return 0, b.failure
	}
	return b.File.ReadAt(p, offset)
}

// openOnBadTables returns a store with a run of the archive in each of two overlapping tables, none of it read or merged.
func openOnBadTables(t *testing.T, failure error) (*Store, *badTables, chan error) {
	t.Helper()
	fsys, failed := &badTables{FS: simdisk.New(1), failure: failure}, make(chan error, 1)
	must(t, disk.MakeDir(fsys, "/store"))
	s, _, err := Open(Options{FS: fsys, Root: "/store", Group: 1, Bulk: true, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { failed <- err }})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	for index := range uint64(2) {
		var b Builder
		b.Add(new((&ArchiveRun{To: 1 + int64(index)}).Record()))
		_, err = s.Apply([]commitlog.Entry{{Index: 1 + index, Payload: b.Finish()}})
		must(t, errors.Join(err, s.Save()))
	}
	return s, fsys, failed
}

func TestAnUnreadableTableCondemnsTheIndex(t *testing.T) {
	for _, failure := range []error{syscall.EIO, io.EOF} {
		for name, use := range map[string]func(*Store) error{
			"a read":       func(s *Store) error { _, _, err := s.LastArchiveRun(QueueKey{}); return err },
			"a compaction": func(s *Store) error { return s.EndBulk(t.Context()) },
		} {
			s, fsys, failed := openOnBadTables(t, failure)
			fsys.reads.Store(1 << 60)
			if err := use(s); err == nil || !errors.Is(<-failed, ErrDamaged) {
				t.Errorf("%s that meets %q is not reported as damage: %v", name, failure, err)
			}
		}
	}
}

func TestASeekThatFailsIsNotTakenForTheStartOfTheKeys(t *testing.T) {
	s, fsys, _ := openOnBadTables(t, syscall.ENOMEM)
	fsys.reads.Store(1)
	if err := s.ArchiveRuns(QueueKey{}, 0, func(ArchiveRun) bool { return true }); !errors.Is(err, syscall.ENOMEM) {
		t.Errorf("got %v", err)
	}
}

func TestCheckpointsNeedNoHardLinks(t *testing.T) {
	fsys, h := simdisk.New(1), newHistory(1)
	fsys.SetHook(func(op simdisk.Op) error {
		if op.Kind == simdisk.OpLink {
			return syscall.EPERM
		}
		return nil
	})
	h.next()
	s := openOn(t, fsys, h.log)
	must(t, errors.Join(s.Checkpoint(), s.Checkpoint(), s.Checkpoint(), s.Close(), fsys.RemoveAll("/store/state")))
	s = openOn(t, fsys, h.log)
	defer s.Close()
	h.compare(t, s)
}
