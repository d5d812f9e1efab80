package state

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/commitlog"
)

// When sends are spread over many queues, each has gained only an entry or two by the next save, and two keys for
// each would cost more than the sends did. Such a save writes the new entries of all of them side by side, as pages
// of the journal, and the tails stay in memory. A later save *folds* them into their chunks, and deletes the pages.
//
// A page is runs of varints: topic, queue id, first offset, count; then for each entry its position and time, less
// those of the run's entry before, its size and its tag hash.
const (
	// A save of no more than fewQueues always folds.
	fewQueues = 1024
	// journalEntriesMax bounds the tails in memory, and what a restart reads of them.
	journalEntriesMax = 1 << 21
)

// journal is what memory holds of it.
type journal struct {
	pages     int64 // numbered from 0
	entries   int64 // added to tails since the last fold began
	fewQueues int   // tests lower it
}

// worthFolding reports whether so many unsaved queues have filled their tails enough, on average.
func (j *journal) worthFolding(queues int) bool {
	return queues <= j.fewQueues || j.entries >= min(int64(queues)*chunkEntriesMin, journalEntriesMax)
}

// journalTails writes one page, with the entries that neither a chunk nor an earlier page has.
func (s *Store) journalTails(queues []*queue, room *[]byte) error {
	page := (*room)[:0]
	for _, q := range queues {
		from := max(q.kept, q.tailStart())
		if !q.unsaved || from == q.Max {
			continue
		}
		page = appendVarints(page, int64(q.key.Topic), int64(q.key.ID), from, q.Max-from)
		var last IndexEntry
		for rest := q.tail[(from-q.tailStart())*indexEntryBytes:]; len(rest) > 0; rest = rest[indexEntryBytes:] {
			e := parseIndexEntry(rest)
			page, last = appendVarints(page, int64(e.Pos-last.Pos), e.Time-last.Time, int64(e.Size), int64(e.TagHash)), e
		}
		q.kept = q.Max
	}
	if *room = page; len(page) == 0 {
		return nil
	}
	s.journal.pages++
	return s.writes().Set(idKey(prefixJournal, s.journal.pages-1), page, nil)
}

func (s *Store) deleteJournal() (err error) {
	for ; s.journal.pages > 0 && err == nil; s.journal.pages-- {
		err = s.writes().Delete(idKey(prefixJournal, s.journal.pages-1), nil)
	}
	return err
}

// loadJournalPage lengthens the tails from where the stored heads end. It passes over what has since gone into a
// chunk, or with its topic.
func (s *Store) loadJournalPage(key, page []byte) error {
	if len(key) != 1+8 {
		return fmt.Errorf("key %x is no page of the journal", key)
	}
	s.journal.pages = int64(binary.BigEndian.Uint64(key[1:])) + 1
	var gap error
	err := s.decode(key, page, func(in *varints) {
		for len(in.rest) > 0 && gap == nil {
			gap = s.loadJournalRun(in)
		}
	})
	return errors.Join(err, gap)
}

func (s *Store) loadJournalRun(in *varints) error {
	const anything = 1<<64 - 1 // a difference may be negative
	key := QueueKey{TopicID(in.int64()), int32(in.upTo(HalfQueue))}
	from, count := in.int64(), int64(in.upTo(chunkEntriesMax))
	q := &queue{Bounds: Bounds{Max: from + count}}
	if topic := s.topics[key.Topic]; topic != nil {
		q = topic.queues.open(key)
	}
	if from > q.Max {
		return fmt.Errorf("queue %d of topic %d ends at %d, but the journal continues it at %d", key.ID, key.Topic, q.Max, from)
	}
	var e IndexEntry
	for offset := from; offset < from+count; offset++ {
		e = IndexEntry{e.Pos + commitlog.Pos(in.upTo(anything)), e.Time + int64(in.upTo(anything)), uint32(in.int64()), uint32(in.int64())}
		if offset == q.Max {
			s.lengthen(q, e)
		}
	}
	q.kept = q.Max
	return nil
}
