package state

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/varvemq/varve/internal/commitlog"
)

const (
	// tailsPerBatch bounds how long Save keeps Apply waiting.
	tailsPerBatch = 1024
	// A store with more queues than shortTailsMax keeps no saved tail in memory, however short.
	shortTailsMax = 1 << 14
)

// Save writes the queue tails and the open run of keys, and flushes, so that a restart replays only what is applied after this call.
// Save and Checkpoint are for one goroutine at a time.
func (s *Store) Save() error {
	_, _, err := s.save()
	return err
}

// save returns the entry that it saved up to, and the position from which that state needs the log.
func (s *Store) save() (index uint64, floor commitlog.Pos, err error) {
	s.mu.Lock()
	index, pos, floor := s.replayed, s.endPos, s.floor()
	queues, folds := s.unsaved, s.journal.worthFolding(len(s.unsaved))
	if s.savedChanges = s.changes; folds {
		s.unsaved, s.journal.entries = nil, 0
	}
	keepShort := s.queueCount() <= shortTailsMax
	s.mu.Unlock()

	if folds { // in the order of their keys, which Pebble takes in far faster
		slices.SortFunc(queues, func(a, b *queue) int { return CompareQueues(a.key, b.key) })
	}
	// Apply goes on between the batches. A tail may so be saved beyond index, which replay allows for.
	var page []byte
	for some := range slices.Chunk(queues, tailsPerBatch) {
		write := func() error { return s.journalTails(some, &page) }
		if folds {
			write = func() error { return s.foldTails(some, keepShort) }
		}
		if err := s.update(write); err != nil {
			return 0, 0, err
		}
	}
	err = s.update(func() (err error) {
		if s.marks.saved, s.marks.savedPos = index, pos; folds {
			err = s.deleteJournal()
		}
		return errors.Join(err, s.saveOpenRun(), s.putMarks())
	})
	if err != nil {
		return 0, 0, err
	}
	return index, floor, s.await(s.db.Flush)
}

// queueCount is about how many queues have ever held a message.
func (s *Store) queueCount() (count int) {
	for _, topic := range s.topics {
		count += len(topic.queues.byID)
	}
	return count
}

func (s *Store) foldTails(queues []*queue, keepShort bool) error {
	s.batch = s.db.NewBatch() // nothing is read through it, so it needs no index
	for _, q := range queues {
		if !q.unsaved {
			continue
		}
		if err := s.putQueue(q); err != nil {
			return err
		}
		q.unsaved = false
		if !keepShort || len(q.tail) >= chunkEntriesMin*indexEntryBytes || len(q.tail) == 0 {
			q.tail = nil
		} else if cap(q.tail) > 2*len(q.tail) {
			q.tail = slices.Clone(q.tail) // an idle queue must not keep a busy queue's buffer
		}
	}
	return nil
}

// Checkpoint saves, then copies the store to checkpoints/ and drops all but the two newest there.
func (s *Store) Checkpoint() error {
	index, floor, err := s.save()
	if err != nil {
		return err
	}
	// Pebble's own checkpoint is hard links: it holds the files still while they are copied.
	// It needs a flush that wrote something since Open, as every save's does, or its manifest would be empty.
	links := filepath.Join(s.dir, "outgoing")
	if err := s.fs.RemoveAll(links); err != nil {
		return err
	}
	if err := s.await(func() error { return s.db.Checkpoint(links) }); isWriteError(err) {
		return err
	} else if err != nil {
		return s.damaged(err) // it reads the manifest, and does not class all that can be wrong there as corruption
	}
	return errors.Join(s.checkpoints.add(links, index, floor, s.verifyTable), s.fs.RemoveAll(links))
}

// Checkpoints returns the entry that each kept checkpoint was taken at, oldest first, and the position from
// which they need the log. Until there are two, that is all of it.
func (s *Store) Checkpoints() (indexes []uint64, floor commitlog.Pos) { return s.checkpoints.summary() }
