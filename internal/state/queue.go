package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/commitlog"
)

// QueueKey identifies a queue.
type QueueKey struct {
	Topic TopicID
	ID    int32
}

// IndexEntry locates one message's frame in the log. A chunk packs them, little-endian:
//
//	position:8 time:8 size:4 tagHash:4
type IndexEntry struct {
	Pos     commitlog.Pos
	Time    int64
	Size    uint32
	TagHash uint32
}

const (
	indexEntryBytes  = 24
	chunkEntriesMax  = 256
	firstTailEntries = 4 // the room that a tail starts with
	// A tail shorter than this stays in memory when it is saved, and is written again as it grows.
	// Otherwise a slow queue would end up with a key per message.
	chunkEntriesMin = 32
)

func appendIndexEntry(dst []byte, e IndexEntry) []byte {
	le := binary.LittleEndian
	return le.AppendUint32(le.AppendUint32(le.AppendUint64(le.AppendUint64(dst, uint64(e.Pos)), uint64(e.Time)), e.Size), e.TagHash)
}

func parseIndexEntry(b []byte) IndexEntry {
	le := binary.LittleEndian
	return IndexEntry{commitlog.Pos(le.Uint64(b)), int64(le.Uint64(b[8:])), le.Uint32(b[16:]), le.Uint32(b[20:])}
}

// Bounds describes what a queue holds. The times mean nothing while Min equals Max.
type Bounds struct {
	Min, Max   int64 // the oldest offset, and the next to be written
	OldestTime int64 // no retained message is older
	NewestTime int64
	FirstPos   commitlog.Pos // of offset 0; 0 if that lay far back in the store that this one was restored from
	Tiered     int64         // the first offset that the tier has yet to get
	Archived   int64         // the archive is done with the offsets below
	DeadBelow  int64         // no offset from here on is dead
	Sealed     [2]int64      // live bytes in each Layer

	// These are local to a node, like Sealed[Cold]. The log's index starts at offset Hot; HotPos and HotTime are
	// that message's, and mean nothing while Hot equals Max.
	Hot      int64
	HotPos   commitlog.Pos
	HotTime  int64
	HotBytes int64
}

// appendShared encodes what every replica has alike.
func (b *Bounds) appendShared(dst []byte) []byte {
	return appendVarints(dst, b.Min, b.Max, b.OldestTime, b.NewestTime, int64(b.FirstPos), b.Tiered, b.DeadBelow, b.Sealed[Tier], b.Archived)
}

func (b *Bounds) append(dst []byte) []byte {
	return appendVarints(b.appendShared(dst), b.Sealed[Cold], b.Hot, int64(b.HotPos), b.HotTime, b.HotBytes)
}

func (b *Bounds) decode(in *varints) {
	b.Min, b.Max, b.OldestTime, b.NewestTime, b.FirstPos = in.int64(), in.int64(), in.int64(), in.int64(), commitlog.Pos(in.int64())
	b.Tiered, b.DeadBelow, b.Sealed[Tier], b.Archived, b.Sealed[Cold] = in.int64(), in.int64(), in.int64(), in.int64(), in.int64()
	b.Hot, b.HotPos, b.HotTime, b.HotBytes = in.int64(), commitlog.Pos(in.int64()), in.int64(), in.int64()
}

// queue is a consume queue: chunks in Pebble, and the newest chunk, its tail, in memory.
type queue struct {
	key QueueKey
	Bounds
	tail    []byte // the packed entries that end at Max
	unsaved bool   // the tail has entries that its stored chunk lacks
	kept    int64  // the entries below this offset are in a chunk or in the journal
	round   uint64 // the last Apply that touched it
}

func (q *queue) tailStart() int64 { return q.Max - int64(len(q.tail)/indexEntryBytes) }

func (s *Store) queue(key QueueKey) *queue {
	if topic := s.topics[key.Topic]; topic != nil {
		return topic.queues.find(key.ID)
	}
	return nil
}

func (s *Store) applyMessage(r *Record, pos commitlog.Pos, tailsOnly bool) error {
	s.marks.LastTime = max(s.marks.LastTime, r.Time)
	if err := s.indexKeys(r, pos, tailsOnly); err != nil {
		return err
	}
	topic := s.topics[r.Queue.Topic]
	if topic == nil {
		if tailsOnly {
			return nil // a later entry, already applied, deleted it
		}
		return fmt.Errorf("a message names topic %d, which does not exist", r.Queue.Topic)
	}
	q := topic.queues.open(r.Queue)
	if tailsOnly && r.Offset < q.Max {
		return nil
	}
	if r.Offset != q.Max {
		return s.damaged(fmt.Errorf("queue %d of %s ends at %d, but the log continues it at %d", r.Queue.ID, topic.Name, q.Max, r.Offset))
	}
	s.lengthen(q, IndexEntry{pos, r.Time, r.Size, r.TagHash})
	if q.round != s.round {
		q.round, s.touched = s.round, append(s.touched, q.key)
	}
	if r.Address%ExtentSize == 0 && !tailsOnly {
		if err := s.putExtent(r); err != nil {
			return err
		}
	}
	if len(q.tail) < chunkEntriesMax*indexEntryBytes {
		return nil
	}
	err := s.putQueue(q)
	q.tail = q.tail[:0]
	return err
}

// lengthen adds an entry to a queue, in memory.
func (s *Store) lengthen(q *queue, e IndexEntry) {
	if q.Min == q.Max {
		q.OldestTime = e.Time
	}
	if q.Max == 0 {
		q.FirstPos = e.Pos
	}
	if q.Hot == q.Max {
		q.HotPos, q.HotTime = e.Pos, e.Time
		s.noteFirstHot(e)
	}
	if q.tail == nil {
		q.tail = make([]byte, 0, firstTailEntries*indexEntryBytes)
	}
	q.tail = appendIndexEntry(q.tail, e)
	q.Max, q.NewestTime, q.HotBytes = q.Max+1, e.Time, q.HotBytes+int64(e.Size)
	if s.journal.entries++; !q.unsaved {
		q.unsaved, s.unsaved = true, append(s.unsaved, q)
	}
}

// putQueue writes the tail and the head together, so a stored head never counts entries that are not stored.
func (s *Store) putQueue(q *queue) error {
	if q.kept = q.Max; len(q.tail) > 0 {
		if err := s.writes().Set(offsetKey(prefixChunk, q.key, q.tailStart()), q.tail, nil); err != nil {
			return err
		}
	}
	return s.writes().Set(queueKey(prefixHead, q.key), q.append(make([]byte, 0, 96)), nil)
}

// putHead stores a change to a queue's bounds.
func (s *Store) putHead(q *queue) error {
	if q.unsaved {
		return s.putQueue(q)
	}
	return s.writes().Set(queueKey(prefixHead, q.key), q.append(make([]byte, 0, 96)), nil)
}

func (s *Store) loadHead(key, value []byte) error {
	of := parseQueue(key[1:])
	topic := s.topics[of.Topic]
	if topic == nil {
		return fmt.Errorf("a queue names topic %d, which does not exist", of.Topic)
	} else if of.ID < 0 || of.ID > HalfQueue {
		return fmt.Errorf("a queue of %s has the id %d, which none can have", topic.Name, of.ID)
	}
	q := topic.queues.open(of)
	*q = queue{key: of}
	s.knownHot.Store(nil)
	err := s.decode(key, value, q.decode)
	topic.archived = topic.archived || q.Archived > 0
	return err
}

// expire drops a queue's messages below offset from every layer. The next was stored no earlier than oldestTime.
func (s *Store) expire(key QueueKey, offset, oldestTime int64) error {
	q := s.queue(key)
	if q == nil || offset <= q.Min {
		return nil
	}
	if offset > q.Max {
		return fmt.Errorf("expiry up to %d lies beyond the queue's end at %d", offset, q.Max)
	}
	s.orderSweep(false)
	err := errors.Join(s.dropHot(q, offset), s.cutPieces(Cold, q, q.Min, offset), s.cutPieces(Tier, q, q.Min, offset),
		s.deleteDeadBelow(q, offset), s.deleteSettled(key, q.Min, offset), s.deleteGivenUpBelow(key, offset), s.deleteExtentsBelow(key, offset))
	q.Min, q.Tiered, q.OldestTime = offset, max(q.Tiered, offset), max(q.OldestTime, oldestTime)
	return errors.Join(err, s.putHead(q))
}

// CompareQueues orders what comes out of maps, so that the same requests always make the same log.
func CompareQueues(a, b QueueKey) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.ID, b.ID))
}
