package state

import (
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
)

const crowdedQueues = 2 * fewQueues

// rounds is a log that gives each of crowdedQueues one message in each entry.
type rounds struct{ log []commitlog.Entry }

func (r *rounds) apply(t *testing.T, s *Store) {
	t.Helper()
	var b Builder
	e := commitlog.Entry{Index: uint64(len(r.log) + 1), Term: 1}
	if len(r.log) == 0 {
		b.Add(TopicRecord(&Topic{ID: 1, Name: "t", ReadQueues: crowdedQueues}))
	} else {
		e.Pos = r.log[len(r.log)-1].End()
	}
	for id := range int32(crowdedQueues) {
		offset := int64(len(r.log))
		m := message.Message{Queue: id, Offset: offset, Address: message.Address(int64(id)*ExtentSize + offset), StoreTime: offset}
		b.AddMessage(QueueKey{1, id}, &m, uint32(id), nil)
	}
	e.Payload = b.Finish()
	r.log = append(r.log, e)
	_, err := s.Apply(r.log[len(r.log)-1:])
	must(t, err)
}

func TestSavesOfManyQueuesWriteFewKeysAndLeaveNothingToReplay(t *testing.T) {
	fsys, r := simdisk.New(1), new(rounds)
	s := openOn(t, fsys, nil)
	defer func() { must(t, s.Close()) }()
	for round := 1; round < chunkEntriesMin; round++ {
		if r.apply(t, s); round%8 != 0 {
			continue
		}
		if got := s.Progress().UnsavedRecords; got < 8*crowdedQueues || got > 8*crowdedQueues+1 {
			t.Fatalf("%d records are unsaved after 8 rounds", got)
		}
		must(t, s.Save())
		if tails, pages := keysUnder(t, s, prefixHead, prefixChunk), keysUnder(t, s, prefixJournal); len(tails) > 0 || len(pages) != round/8*crowdedQueues/tailsPerBatch {
			t.Fatalf("after %d rounds, the saves have written %d keys of single queues, and %d pages", round, len(tails), len(pages))
		}
	}
	must(t, s.Save())
	want := digestOf(t, s)
	fsys = fsys.AfterPowerLoss()
	must(t, s.Close())
	if s = openOn(t, fsys, r.log); s.changes > 0 || digestOf(t, s) != want {
		t.Fatalf("a restart replayed %d records, and has the digest %v in place of %v", s.changes, digestOf(t, s), want)
	}

	r.apply(t, s)
	want = digestOf(t, s)
	must(t, s.Save())
	if chunks, pages := keysUnder(t, s, prefixChunk), keysUnder(t, s, prefixJournal); len(chunks) != crowdedQueues || len(pages) > 0 || digestOf(t, s) != want {
		t.Errorf("with %d messages in each queue, a save left %d chunks and %d pages, or changed the digest", len(r.log), len(chunks), len(pages))
	}
}

func TestTheJournalIsBoundedHoweverManyQueuesThereAre(t *testing.T) {
	j := journal{fewQueues: fewQueues, entries: journalEntriesMax - 1}
	if j.worthFolding(journalEntriesMax / 2) {
		t.Error("two entries for each queue are folded before the limit")
	}
	if j.entries++; !j.worthFolding(journalEntriesMax / 2) {
		t.Error("a full journal is not folded")
	}
}

func TestSendsCauseNoScanOfTheQueues(t *testing.T) {
	s, r := openOn(t, simdisk.New(1), nil), new(rounds)
	defer s.Close()
	s.Floor()
	known := s.knownHot.Load()
	r.apply(t, s)
	r.apply(t, s)
	must(t, s.Save())
	if floor := s.Floor(); floor != r.log[0].PayloadPos() || s.knownHot.Load() != known {
		t.Errorf("the floor is %d in place of %d, or was searched for again", floor, r.log[0].PayloadPos())
	}
}
