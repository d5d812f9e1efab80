package state

import (
	"errors"
)

// unindexedPerBatch messages bound how long Unindex keeps Apply waiting. A queue counts as chunkEntriesMax of them.
const unindexedPerBatch = 1 << 16

// SealedBelow returns the logged boundary: what was stored before this time is to leave the hot log.
func (s *Store) SealedBelow() int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sealedBelow
}

// applySeal also keeps later messages from being stored before the boundary.
func (s *Store) applySeal(time int64) error {
	s.sealedBelow, s.marks.LastTime = max(s.sealedBelow, time), max(s.marks.LastTime, time)
	s.orderSweep(false)
	return s.writes().Set([]byte{prefixSealedBelow}, appendVarints(nil, s.sealedBelow), nil)
}

// Unindex drops the hot index of each span's queue up to the span's end, and so lets the log go. This is a local
// change. The messages must be in a sealed layer, and must have been stored before SealedBelow.
func (s *Store) Unindex(spans []Span) (err error) {
	for len(spans) > 0 && err == nil {
		err = s.update(func() (err error) {
			for room := int64(unindexedPerBatch); room > 0 && len(spans) > 0 && err == nil; room -= chunkEntriesMax {
				q := s.queue(spans[0].Queue)
				if q == nil || q.Hot >= spans[0].To {
					spans = spans[1:]
					continue
				}
				step := min(spans[0].To-q.Hot, room)
				room -= step
				err = errors.Join(s.dropHot(q, q.Hot+step), s.putHead(q))
			}
			return err
		})
	}
	return err
}

// dropHot deletes chunks one by one: range deletions, one per queue and pass, would slow every later read.
func (s *Store) dropHot(q *queue, offset int64) error {
	if offset <= q.Hot {
		return nil
	}
	s.knownHot.Store(nil)
	if err := s.putQueue(q); err != nil { // so that the walk below meets the tail too
		return err
	}
	var err error
	walkErr := s.walkChunks(s.writes(), q.key, q.Hot, func(first int64, chunk []byte) bool {
		for at := max(q.Hot-first, 0) * indexEntryBytes; at < int64(len(chunk)); at += indexEntryBytes {
			e := parseIndexEntry(chunk[at:])
			if first+at/indexEntryBytes == offset {
				q.HotPos, q.HotTime = e.Pos, e.Time
				return false
			}
			q.HotBytes -= int64(e.Size)
		}
		err = s.writes().Delete(offsetKey(prefixChunk, q.key, first), nil)
		return err == nil
	})
	if q.Hot = offset; q.Hot == q.Max {
		q.tail = nil
	}
	return errors.Join(err, walkErr)
}
