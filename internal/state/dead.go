package state

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A message is dead once a record says so, although older ones are retained: compaction has superseded it, or it
// was parked and is settled. No layer serves it from then on, whenever its bytes go.

// DeadChunkOffsets is how many offsets one DeadChunk covers.
const DeadChunkOffsets = 8192

// DeadChunk has a bit for each offset from First on, lowest bit first. The zero value has none set.
type DeadChunk struct {
	First int64 // a multiple of DeadChunkOffsets
	bits  []byte
}

// allDead is stored as an empty value, so that a long compacted history takes a few bytes for each chunk.
var allDead = bytes.Repeat([]byte{0xFF}, DeadChunkOffsets/8)

// ChunkAt returns an empty chunk that covers an offset.
func ChunkAt(offset int64) DeadChunk { return DeadChunk{First: offset - offset%DeadChunkOffsets} }

// End returns the offset after the last that it covers.
func (c *DeadChunk) End() int64 { return c.First + DeadChunkOffsets }

// Empty reports whether no bit was ever set.
func (c *DeadChunk) Empty() bool { return len(c.bits) == 0 }

// Has reports whether an offset's bit is set.
func (c *DeadChunk) Has(offset int64) bool {
	i := uint64(offset - c.First)
	return i/8 < uint64(len(c.bits)) && c.bits[i/8]&(1<<(i%8)) != 0
}

// Set sets the bit of an offset that the chunk covers.
func (c *DeadChunk) Set(offset int64) {
	i := int(offset - c.First)
	c.bits = append(c.bits, make([]byte, max(i/8+1-len(c.bits), 0))...)
	c.bits[i/8] |= 1 << (i % 8)
}

// AppendDead adds an offset that is above all of those in chunks.
func AppendDead(chunks []DeadChunk, offset int64) []DeadChunk {
	if len(chunks) == 0 || offset >= chunks[len(chunks)-1].End() {
		chunks = append(chunks, ChunkAt(offset))
	}
	chunks[len(chunks)-1].Set(offset)
	return chunks
}

// Record returns the record that makes the chunk's messages dead. None of them may be parked and open.
func (c *DeadChunk) Record(q QueueKey) Record {
	return Record{Kind: KindDead, Queue: q, Offset: c.First, Data: c.bits}
}

func storedChunk(first int64, value []byte) DeadChunk {
	if len(value) == 0 {
		return DeadChunk{first, allDead}
	}
	return DeadChunk{first, value}
}

func (s *Store) applyDead(r *Record) error {
	q, added := s.queue(r.Queue), DeadChunk{r.Offset, r.Data}
	if r.Offset%DeadChunkOffsets != 0 || len(r.Data) > len(allDead) {
		return fmt.Errorf("%w: a record of dead messages is malformed", ErrBadEntry)
	} else if q == nil || added.End() <= q.Min {
		return nil
	}
	chunk := ChunkAt(r.Offset)
	err := s.walkDead(s.writes(), q.key, chunk.First, chunk.End(), func(stored DeadChunk) bool {
		chunk.bits = slices.Clone(stored.bits)
		return false
	})
	first, end := chunk.End(), chunk.First
	for offset := max(chunk.First, q.Min); offset < chunk.End() && err == nil; offset++ {
		if added.Has(offset) && !chunk.Has(offset) {
			chunk.Set(offset)
			if first, end = min(first, offset), offset+1; q.key.Parks() {
				err = s.writes().Delete(appendItemKey(nil, Claim{Queue: q.key}, offset), nil)
			}
		}
	}
	if first >= end || err != nil {
		return err
	}
	if q.DeadBelow = max(q.DeadBelow, end); bytes.Equal(chunk.bits, allDead) {
		chunk.bits = nil
	}
	err = s.writes().Set(offsetKey(prefixDead, q.key, chunk.First), chunk.bits, nil)
	for _, l := range [...]Layer{Cold, Tier} {
		err = errors.Join(err, s.changePieces(l, q, first, end, func(p Piece) error { return s.putPiece(l, q, p) }))
	}
	return errors.Join(err, s.putHead(q))
}

// walkDead visits the stored chunks that overlap some offsets. A chunk is valid only during its visit.
func (s *Store) walkDead(from pebble.Reader, q QueueKey, start, end int64, visit func(DeadChunk) bool) error {
	return s.between(from, offsetKey(prefixDead, q, ChunkAt(start).First), offsetKey(prefixDead, q, end), func(it *pebble.Iterator) error {
		for ok := it.First(); ok && visit(storedChunk(parseOffset(it.Key()), it.Value())); {
			ok = it.Next()
		}
		return nil
	})
}

func (s *Store) countDead(q *queue, from, to int64) (dead int64, err error) {
	if from >= q.DeadBelow {
		return 0, nil
	}
	return s.countDeadIn(s.writes(), q.key, from, to)
}

func (s *Store) countDeadIn(source pebble.Reader, q QueueKey, from, to int64) (dead int64, err error) {
	if from >= to {
		return 0, nil
	}
	err = s.walkDead(source, q, from, to, func(c DeadChunk) bool {
		if bytes.Equal(c.bits, allDead) {
			dead += min(to, c.End()) - max(from, c.First)
			return true
		}
		for offset, end := max(from, c.First), min(to, c.First+8*int64(len(c.bits))); offset < end; offset++ {
			if offset%8 == 0 && offset+8 <= end {
				dead, offset = dead+int64(bits.OnesCount8(c.bits[(offset-c.First)/8])), offset+7
			} else if c.Has(offset) {
				dead++
			}
		}
		return true
	})
	return dead, err
}

// deleteDeadBelow removes the chunks that lie wholly below a queue's new start.
func (s *Store) deleteDeadBelow(q *queue, offset int64) (err error) {
	end := ChunkAt(offset).First
	if q.Min >= min(q.DeadBelow+DeadChunkOffsets, end) || q.DeadBelow == 0 {
		return nil
	}
	walkErr := s.walkDead(s.writes(), q.key, q.Min, end, func(c DeadChunk) bool {
		err = s.writes().Delete(offsetKey(prefixDead, q.key, c.First), nil)
		return err == nil
	})
	return errors.Join(err, walkErr)
}

// NextLive returns the first offset from this one on that is not dead, and the chunk that covers it.
func (s *Store) NextLive(q QueueKey, offset int64) (next int64, chunk DeadChunk, err error) {
	below := s.Bounds(q).DeadBelow
	if next = offset; next >= below {
		return next, ChunkAt(next), nil
	}
	err = s.walkDead(s.db, q, offset, below, func(c DeadChunk) bool {
		if next == c.First && bytes.Equal(c.bits, allDead) {
			next = c.End()
		}
		for c.Has(next) {
			next++
		}
		if next >= c.First && next < c.End() {
			chunk = DeadChunk{c.First, slices.Clone(c.bits)}
		}
		return next == c.End()
	})
	if chunk.Empty() {
		chunk = ChunkAt(next)
	}
	return next, chunk, err
}

// CountLive returns how many of a queue's retained offsets, from one up to another, are not dead. It reads one key for
// each DeadChunkOffsets of them that has a dead one, and so none for a queue that was never compacted.
func (s *Store) CountLive(q QueueKey, from, to int64) (int64, error) {
	b := s.Bounds(q)
	from, to = max(from, b.Min), min(to, b.Max)
	dead, err := s.countDeadIn(s.db, q, from, min(to, b.DeadBelow))
	return max(to-from-dead, 0), err
}
