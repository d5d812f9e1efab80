package state

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

const digestBytes = 16

// Digest sums up what the log has put into a state, whatever the node's history of saves and restarts.
// Replicas that have applied the same entries have the same digest.
type Digest struct {
	Index uint64 `json:"index"` // the last entry applied
	Sum   string `json:"sum"`
}

// Snapshot is the state as one entry left it, being digested. It copies only the queues' unsaved tails.
type Snapshot struct {
	engine      *engine
	stored      *pebble.Snapshot
	index       uint64
	sealedBelow int64
	sum         hash.Hash

	nextPrefix int    // keys under earlier prefixes have been digested,
	nextKey    []byte // and so have those before this one
	queues     []queue
	sorted     bool
	taken      int64 // entries of the first queue
}

// Digest returns the digest of the state as it is now, reading all of it at once.
func (s *Store) Digest() (Digest, error) {
	s.mu.RLock()
	snapshot, err := s.snapshot()
	s.mu.RUnlock()
	if err != nil {
		return Digest{}, err
	}
	defer snapshot.Close()
	digest, _, err := snapshot.Advance(math.MaxInt64)
	return digest, err
}

// TakeAudit returns the snapshot that the last audit record made, once, or nil. The caller must close it.
func (s *Store) TakeAudit() *Snapshot {
	s.mu.RLock()
	none := s.audit == nil
	s.mu.RUnlock()
	if none {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.audit
	s.audit = nil
	return taken
}

func (s *Store) captureAudit() (err error) {
	if s.audit != nil {
		s.audit.Close()
	}
	if s.audit, err = nil, s.commit(); err == nil {
		s.audit, err = s.snapshot()
	}
	return err
}

// snapshot needs mu, and no open batch.
func (s *Store) snapshot() (*Snapshot, error) {
	stored, err := s.hold()
	if err != nil {
		return nil, err
	}
	n := &Snapshot{engine: s.engine, stored: stored, index: s.marks.applied, sealedBelow: s.sealedBelow, sum: sha256.New()}
	n.sum.Write(appendVarints(nil, int64(s.endPos), s.marks.LastID, s.marks.LastTime, int64(s.marks.NextAddress)))
	n.sum.Write(s.keys.open.append(nil))
	for _, topic := range s.topics {
		for q := range topic.queues.all {
			copied := queue{key: q.key, Bounds: q.Bounds}
			if q.unsaved {
				copied.tail = slices.Clone(q.tail)
			}
			n.queues = append(n.queues, copied)
		}
	}
	return n, nil
}

// Close lets the store drop what only the snapshot needed.
func (n *Snapshot) Close() { n.engine.release(n.stored) }

// Advance digests about this many more bytes, and returns the digest once it is done.
func (n *Snapshot) Advance(budget int64) (digest Digest, done bool, err error) {
	for err == nil && budget > 0 && n.nextPrefix < len(digestedPrefixes) {
		err = n.digestKeys(&budget)
	}
	if !n.sorted {
		n.sorted = true
		slices.SortFunc(n.queues, func(a, b queue) int { return CompareQueues(a.key, b.key) })
	}
	for err == nil && budget > 0 && len(n.queues) > 0 {
		err = n.digestQueue(&n.queues[0], &budget)
	}
	if err != nil || budget <= 0 {
		return digest, false, err
	}
	return Digest{n.index, hex.EncodeToString(n.sum.Sum(nil)[:digestBytes])}, true, nil
}

func (n *Snapshot) write(budget *int64, parts ...[]byte) {
	for _, part := range parts {
		n.sum.Write(part)
		*budget -= int64(len(part))
	}
}

func (n *Snapshot) digestKeys(budget *int64) error {
	return n.engine.iterate(n.stored, digestedPrefixes[n.nextPrefix:][:1], func(it *pebble.Iterator) error {
		for ok := it.SeekGE(n.nextKey); ok; ok = it.Next() {
			if *budget <= 0 {
				n.nextKey = slices.Clone(it.Key())
				return nil
			}
			n.write(budget, appendVarints(nil, int64(len(it.Key())), int64(len(it.Value()))), it.Key(), it.Value())
		}
		n.nextPrefix, n.nextKey = n.nextPrefix+1, nil
		return nil
	})
}

// digestQueue takes a queue's entries as one run, however they are cut into chunks, and then its bounds.
// It leaves out those before the seal boundary, which each replica drops in its own time.
func (n *Snapshot) digestQueue(q *queue, budget *int64) error {
	next := q.Hot + n.taken
	take := func(first int64, chunk []byte, end int64) (took bool) {
		end = min(end, first+int64(len(chunk)/indexEntryBytes))
		if took = first <= next && next < end; took {
			entries := chunk[(next-first)*indexEntryBytes : (end-first)*indexEntryBytes]
			for len(entries) > 0 && parseIndexEntry(entries).Time < n.sealedBelow {
				entries, *budget = entries[indexEntryBytes:], *budget-indexEntryBytes
			}
			n.write(budget, entries)
			next = end
		}
		return took
	}
	if end := q.tailStart(); next < end {
		err := n.engine.walkChunks(n.stored, q.key, next, func(first int64, chunk []byte) bool {
			return take(first, chunk, end) && next < end && *budget > 0
		})
		if n.taken = next - q.Hot; err != nil || *budget <= 0 {
			return err
		} else if next < end {
			return n.engine.damaged(fmt.Errorf("queue %d of topic %d has no entry for offset %d", q.key.ID, q.key.Topic, next))
		}
	}
	take(q.tailStart(), q.tail, q.Max)
	if q.Min == q.Max {
		q.OldestTime, q.NewestTime = 0, 0
	}
	n.write(budget, q.appendShared(appendQueue(nil, q.key)))
	q.tail, n.queues, n.taken = nil, n.queues[1:], 0
	return nil
}
