package state

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Bounds returns what a queue holds. One that was never written is empty at offset 0.
func (s *Store) Bounds(key QueueKey) Bounds {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if q := s.queue(key); q != nil {
		return q.Bounds
	}
	return Bounds{}
}

// EachQueue visits every queue that has ever held a message. visit must not call the store.
func (s *Store) EachQueue(visit func(QueueKey, Bounds)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	s.eachQueue(visit)
}

func (s *Store) eachQueue(visit func(QueueKey, Bounds)) {
	for _, topic := range s.topics {
		for q := range topic.queues.all {
			visit(q.key, q.Bounds)
		}
	}
}

// Index fills dst with a queue's entries from offset on, and returns how many. That is at least one if
// offset is from the returned bounds' Hot to their Max, and may be fewer than there are.
func (s *Store) Index(key QueueKey, offset int64, dst []IndexEntry) (int, Bounds, error) {
	n, bounds := s.indexFromTail(key, offset, dst)
	if n > 0 || offset < bounds.Hot || offset >= bounds.Max {
		return n, bounds, nil
	}
	dst = dst[:min(int64(len(dst)), bounds.Max-offset)]
	err := s.walkChunks(s.db, key, offset, func(first int64, chunk []byte) bool {
		n += unpack(dst[n:], chunk, offset+int64(n)-first)
		return n < len(dst)
	})
	if err != nil || n > 0 {
		return n, bounds, err
	}
	if bounds = s.Bounds(key); offset < bounds.Hot || offset >= bounds.Max {
		return 0, bounds, nil // sealed, expired or deleted meanwhile
	}
	return 0, bounds, s.damaged(fmt.Errorf("queue %d of topic %d has no entry for offset %d", key.ID, key.Topic, offset))
}

func (s *Store) indexFromTail(key QueueKey, offset int64, dst []IndexEntry) (int, Bounds) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	q := s.queue(key)
	if q == nil {
		return 0, Bounds{}
	}
	if offset < q.Hot || offset >= q.Max {
		return 0, q.Bounds
	}
	return unpack(dst, q.tail, offset-q.tailStart()), q.Bounds
}

// unpack copies a chunk's entries into dst, from its skip-th on. A skip outside the chunk copies none.
func unpack(dst []IndexEntry, chunk []byte, skip int64) (n int) {
	for at := skip * indexEntryBytes; at >= 0 && at+indexEntryBytes <= int64(len(chunk)) && n < len(dst); at += indexEntryBytes {
		dst[n] = parseIndexEntry(chunk[at:])
		n++
	}
	return n
}

// walkChunks visits a queue's chunks in order, starting with the one that would hold offset.
func (e *engine) walkChunks(from pebble.Reader, key QueueKey, offset int64, visit func(first int64, chunk []byte) (more bool)) error {
	return e.iterate(from, queueKey(prefixChunk, key), func(it *pebble.Iterator) error {
		for ok := it.SeekLT(offsetKey(prefixChunk, key, offset+1)); ok && visit(parseOffset(it.Key()), it.Value()); {
			ok = it.Next()
		}
		return nil
	})
}

// EachQueueOf is EachQueue for one topic.
func (s *Store) EachQueueOf(id TopicID, visit func(QueueKey, Bounds)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if topic := s.topics[id]; topic != nil {
		for q := range topic.queues.all {
			visit(q.key, q.Bounds)
		}
	}
}
