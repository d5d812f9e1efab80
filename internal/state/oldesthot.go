package state

import "github.com/varvemq/varve/internal/commitlog"

// OldestHot is the lowest position, and the earliest store time, of the messages that this node reads from the log.
type OldestHot struct {
	Some bool // if not, the others mean nothing
	Pos  commitlog.Pos
	Time int64
}

// OldestHot scans the queues only if messages have left the log since it last did, so sends cause no scans.
func (s *Store) OldestHot() OldestHot {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.oldestHot()
}

func (s *Store) oldestHot() (h OldestHot) {
	if known := s.knownHot.Load(); known != nil {
		return *known
	}
	for _, topic := range s.topics {
		for q := range topic.queues.all {
			if q.Hot < q.Max {
				h = h.with(q.HotPos, q.HotTime)
			}
		}
	}
	s.knownHot.Store(new(h))
	return h
}

func (h OldestHot) with(pos commitlog.Pos, time int64) OldestHot {
	if !h.Some {
		return OldestHot{true, pos, time}
	}
	return OldestHot{true, min(h.Pos, pos), min(h.Time, time)}
}

// noteFirstHot is for a queue that had no hot message, and has been given one. It needs mu.
func (s *Store) noteFirstHot(e IndexEntry) {
	if known := s.knownHot.Load(); known != nil {
		*known = known.with(e.Pos, e.Time)
	}
}

// Floor returns the position below which the log holds no message that this node reads from it.
func (s *Store) Floor() commitlog.Pos {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.floor()
}

func (s *Store) floor() commitlog.Pos {
	if h := s.oldestHot(); h.Some {
		return min(h.Pos, s.endPos)
	}
	return s.endPos
}
