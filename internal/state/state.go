// Package state is everything derived from the commit log: queues, topics, groups, positions, locks, agendas
// and the key index, kept in Pebble. It defines the log's records and applies them. Apply reads no clock, setting or
// random source, so the same log always gives the same state, and a lost state can be made again.
//
// Pebble's own write-ahead log is off: the commit log plays that part.
package state

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/message"
)

var (
	// ErrVersion marks data written by a later release.
	ErrVersion = disk.ErrVersion
	// ErrBadEntry marks a log entry whose records cannot be read.
	ErrBadEntry = errors.New("unreadable log entry")
	// ErrDamaged marks damage in state/, which the next Open repairs.
	ErrDamaged = errors.New("the index is damaged")
	// ErrBeyondRebuild means that neither the checkpoints nor the log can make state/ again.
	ErrBeyondRebuild = errors.New("no checkpoint is sound")
)

// marks ties the store to the log. Every batch carries them, so whatever prefix of the batches Pebble
// has flushed describes itself.
type marks struct {
	// applied is the last entry whose effects, queue tails aside, are in the store.
	applied uint64
	// saved is the last entry whose queue tails are in the store too; replay starts after it.
	saved    uint64
	savedPos commitlog.Pos

	Counters
}

// Counters only ever grow. A new leader continues from them.
type Counters struct {
	LastID      int64           // of a topic or a group
	LastTime    int64           // store time
	NextAddress message.Address // no extent at or above it has been handed out
}

func (m *marks) encode() []byte {
	return appendVarints(nil, int64(m.applied), int64(m.saved), int64(m.savedPos), m.LastID, m.LastTime, int64(m.NextAddress))
}

func (m *marks) decode(in *varints) {
	m.applied, m.saved, m.savedPos = uint64(in.int64()), uint64(in.int64()), commitlog.Pos(in.int64())
	m.LastID, m.LastTime, m.NextAddress = in.int64(), in.int64(), message.Address(in.int64())
}

// Store is the applied state. Reads are safe beside Apply.
type Store struct {
	updates      atomic.Uint64
	usersVersion atomic.Uint64
	settings     atomic.Pointer[Settings]
	knownHot     atomic.Pointer[OldestHot] // nil once messages have left the log; only a holder of mu touches it

	*engine
	checkpoints   *checkpoints
	recentExtents [recentExtentsKept]atomic.Pointer[extent]
	stepped       atomic.Int64

	// mu guards what follows. Apply holds it until its batch is in Pebble, so a reader never finds an
	// index entry missing from both memory and Pebble.
	mu             sync.RWMutex
	marks          marks
	replayed       uint64 // the last entry given to Apply; below marks.applied only during replay
	endPos         commitlog.Pos
	topics         map[TopicID]*topicState
	topicNames     map[string]*Topic
	groups         map[GroupID]*Group
	groupNames     map[string]*Group
	users          map[string]*auth.User
	membership     []byte
	standing       Standing
	sealedBelow    int64
	changedObjects map[objectKey]*Object // by the open batch
	audit          *Snapshot             // of the last audit record, until it is taken
	unsaved        []*queue
	journal        journal
	expected       expected
	touched        []QueueKey
	agendas        map[Claim]*agenda
	uncounted      []*agenda
	scheduled      []Scheduled
	keys           keyIndex
	round          uint64
	changes        uint64
	savedChanges   uint64        // changes when the last save began
	batch          *pebble.Batch // of the Apply or Save in progress; nil until it first writes
	broken         error         // an update failed part-way, so nothing more may be written
}

// update runs write under the lock and commits what it wrote as one batch.
func (s *Store) update(write func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.broken != nil {
		return s.broken
	}
	s.updates.Add(1)
	if s.broken = write(); s.broken == nil {
		s.broken = s.commit()
	}
	return s.broken
}

// Updates grows with every change, logged or local. Read it before what it is to vouch for.
func (s *Store) Updates() uint64 { return s.updates.Load() }

// writes returns the open batch, through which apply also reads what it has just written.
func (s *Store) writes() *pebble.Batch {
	if s.batch == nil {
		s.batch = s.db.NewIndexedBatch()
	}
	return s.batch
}

func (s *Store) putMarks() error { return s.writes().Set([]byte{prefixMarks}, s.marks.encode(), nil) }

// commit hands the open batch to Pebble. Most rounds only lengthen tails in memory, and have none.
func (s *Store) commit() error {
	if s.batch == nil {
		return nil
	}
	err := errors.Join(s.putCounts(), s.putChangedObjects(), s.putMarks())
	if err == nil {
		err = s.batch.Commit(pebble.NoSync)
	}
	err = errors.Join(err, s.batch.Close())
	s.batch = nil
	return err
}

// Progress says how far the store has come in the log.
type Progress struct {
	Applied        uint64        // the last entry whose effects the store holds
	Replayed       uint64        // the next Apply takes the entry after this one
	UnsavedBytes   commitlog.Pos // of log that a restart would replay
	UnsavedRecords uint64        // in those
	Counters
}

// Progress returns how far the store has come in the log.
func (s *Store) Progress() Progress {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return Progress{s.marks.applied, s.replayed, s.endPos - s.marks.savedPos, s.changes - s.savedChanges, s.marks.Counters}
}

// load reads into memory what every request needs: the marks, topics, groups, queue heads and tails, counts of open
// items and the open run of keys.
func (s *Store) load() error {
	s.topics, s.topicNames = map[TopicID]*topicState{}, map[string]*Topic{}
	s.groups, s.groupNames = map[GroupID]*Group{}, map[string]*Group{}
	s.agendas, s.changedObjects = map[Claim]*agenda{}, map[objectKey]*Object{}
	s.journal.fewQueues = fewQueues
	_, err := s.get([]byte{prefixMarks}, s.marks.decode)
	s.replayed, s.endPos = s.marks.saved, s.marks.savedPos
	return errors.Join(err, s.loadGroupFacts(), s.loadKeyIndex(), s.loadUsers(), s.loadSettings(),
		s.scan(s.db, []byte{prefixTopic}, func(_, value []byte) error { _, err := s.rememberTopic(value); return err }),
		s.scan(s.db, []byte{prefixGroup}, func(_, value []byte) error { _, err := s.rememberGroup(value); return err }),
		s.scan(s.db, []byte{prefixHead}, s.loadHead),
		s.scan(s.db, []byte{prefixJournal}, s.loadJournalPage),
		s.scan(s.db, []byte{prefixOpenCount}, s.loadCount))
}
