package replica

import (
	"errors"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/varvemq/varve/internal/commitlog"
)

const (
	// entryOverheadBytes is about what an entry takes in memory besides its payload.
	entryOverheadBytes = 160
	// allowanceTicks of reading can be saved up.
	allowanceTicks = 4
)

// storage shows the commit log to Raft. It is used under Replica.mu.
//
// Raft panics on any error but its own, so what cannot be read is reported as compacted. That only ever
// holds back a follower, because every entry that is yet to be applied is in memory.
type storage struct {
	log     *commitlog.Log
	hard    *raftpb.HardState
	members *raftpb.ConfState
	damaged func(*commitlog.DamageError)
	// metDamage says that Raft was refused a damaged entry. The leader's tick clears it.
	metDamage bool

	// recent holds the entries that are written and not yet applied, after some applied ones for slower followers.
	recent                       []*raftpb.Entry
	applied                      commitlog.Cursor // without its Pos
	appliedBytes, unappliedBytes int
	// allowance is how much may be read from the disk for followers. It grows with time, and by all that is
	// written, so that they gain on the leader at a bounded rate however busy it is.
	allowance int64
}

func entryBytes(e *raftpb.Entry) int { return entryOverheadBytes + len(e.GetData()) }

func (s *storage) allow(bytesPerTick int64) {
	const burstMin = 8 << 20
	s.allowance = min(s.allowance+bytesPerTick, max(allowanceTicks*bytesPerTick, burstMin))
}

func (s *storage) remember(entries []*raftpb.Entry) {
	if len(entries) == 0 {
		return
	}
	replaced := s.cached(entries[0].GetIndex())
	for _, e := range replaced {
		s.unappliedBytes -= entryBytes(e)
	}
	s.recent = append(s.recent[:len(s.recent)-len(replaced)], entries...)
	for _, e := range entries {
		s.unappliedBytes += entryBytes(e)
		s.allowance += int64(entryBytes(e))
	}
}

// forget drops the entries up to applied, but for the last keepBytes of them.
func (s *storage) forget(applied uint64, keepBytes int) {
	for _, e := range s.cached(max(s.applied.Index+1, s.recent[0].GetIndex())) {
		if e.GetIndex() > applied {
			break
		}
		s.applied = commitlog.Cursor{Index: e.GetIndex(), Term: e.GetTerm()}
		s.appliedBytes, s.unappliedBytes = s.appliedBytes+entryBytes(e), s.unappliedBytes-entryBytes(e)
	}
	for s.appliedBytes > keepBytes {
		s.appliedBytes -= entryBytes(s.recent[0])
		s.recent[0], s.recent = nil, s.recent[1:]
	}
}

func (s *storage) cached(index uint64) []*raftpb.Entry {
	if len(s.recent) == 0 || index < s.recent[0].GetIndex() || index-s.recent[0].GetIndex() >= uint64(len(s.recent)) {
		return nil
	}
	return s.recent[index-s.recent[0].GetIndex():]
}

func (s *storage) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	return s.hard, s.members, nil
}

func (s *storage) FirstIndex() (uint64, error) { return s.log.Start().Index + 1, nil }
func (s *storage) LastIndex() (uint64, error)  { return s.log.End().Index, nil }

// Snapshot never has one: see warnLaggards.
func (s *storage) Snapshot() (*raftpb.Snapshot, error) {
	return nil, raft.ErrSnapshotTemporarilyUnavailable
}

func (s *storage) Term(index uint64) (uint64, error) {
	if entries := s.cached(index); entries != nil {
		return entries[0].GetTerm(), nil
	}
	switch end := s.log.End(); {
	case index == s.applied.Index && s.applied.Term != 0:
		return s.applied.Term, nil
	case index == end.Index:
		return end.Term, nil
	case index > end.Index:
		return 0, raft.ErrUnavailable
	}
	term, err := s.log.Term(index)
	if err != nil {
		return 0, s.unreadable(err)
	}
	return term, nil
}

func (s *storage) unreadable(err error) error {
	if damage, ok := errors.AsType[*commitlog.DamageError](err); ok && s.damaged != nil {
		s.damaged(damage)
		s.metDamage = true
	}
	if err != nil {
		return raft.ErrCompacted
	}
	return nil
}

func (s *storage) Entries(low, high, bytesMax uint64) (entries []*raftpb.Entry, err error) {
	var bytes uint64
	take := func(e *raftpb.Entry) (more bool) {
		// Raft would count each entry's fields too. Without them, a message still has fewer entries than a peer takes.
		if bytes += uint64(len(e.GetData())); bytes > bytesMax && len(entries) > 0 {
			return false
		}
		entries = append(entries, e)
		return e.GetIndex()+1 < high
	}
	if cached := s.cached(low); cached != nil {
		for _, e := range cached {
			if !take(e) {
				break
			}
		}
		return entries, nil
	}
	if s.allowance <= 0 {
		return nil, raft.ErrCompacted
	}
	var damage error
	err = s.log.Scan(low, func(e commitlog.Entry) bool {
		if e.Damaged {
			damage = s.log.Describe(e.Pos, e.End(), "the entry fails its checksum")
			return false
		}
		e.Payload = slices.Clone(e.Payload)
		s.allowance -= int64(len(e.Payload)) + entryOverheadBytes
		return take(raftEntry(e))
	})
	if _ = s.unreadable(errors.Join(damage, err)); len(entries) == 0 {
		return nil, raft.ErrCompacted
	}
	return entries, nil
}

func logEntry(e *raftpb.Entry) commitlog.Entry {
	return commitlog.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Type: uint8(e.GetType()), Payload: e.GetData()}
}

func raftEntry(e commitlog.Entry) *raftpb.Entry {
	return &raftpb.Entry{Index: &e.Index, Term: &e.Term, Type: raftpb.EntryType(e.Type).Enum(), Data: e.Payload}
}
