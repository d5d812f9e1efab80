package state

import "github.com/varvemq/varve/internal/cpu"

// queueTable is the queues of a topic that have ever held a message. It is no map, because with many queues a look-up
// and a scan cost what they miss in the processor's caches.
type queueTable struct {
	byID   []*queue
	hidden [2]*queue
}

// find returns nil for any other id.
func (t *queueTable) find(id int32) *queue {
	switch {
	case id == TimerQueue || id == HalfQueue:
		return t.hidden[id-TimerQueue]
	case id < 0 || int(id) >= len(t.byID):
		return nil
	}
	return t.byID[id]
}

// open returns a queue, and makes it if need be. Its id must be from 0 to HalfQueue.
func (t *queueTable) open(key QueueKey) *queue {
	if q := t.find(key.ID); q != nil {
		return q
	}
	q := &queue{key: key}
	if key.Parks() {
		t.hidden[key.ID-TimerQueue] = q
		return q
	}
	if missing := int(key.ID) + 1 - len(t.byID); missing > 0 {
		t.byID = append(t.byID, make([]*queue, missing)...)
	}
	t.byID[key.ID] = q
	return q
}

func (t *queueTable) all(yield func(*queue) bool) {
	for _, some := range [][]*queue{t.byID, t.hidden[:]} {
		for _, q := range some {
			if q != nil && !yield(q) {
				return
			}
		}
	}
}

// expected is the room of Store.expect.
type expected struct {
	keys   []QueueKey
	topics []*topicState
	queues []*queue
}

// expectedMax messages of an entry are looked at. The queues of more would not stay in the cache.
const expectedMax = 2048

// expect brings the queues of an entry's messages into the processor's cache. Applying one waits for four reads
// of memory in a row, whereas in each of these loops the reads of many overlap.
func (s *Store) expect(records Records) {
	a := &s.expected
	a.keys, a.topics, a.queues = a.keys[:0], a.topics[:0], a.queues[:0]
	for len(a.keys) < expectedMax && records.Next() {
		if records.Kind == KindMessage {
			a.keys = append(a.keys, records.Queue)
		}
	}
	for _, key := range a.keys {
		a.topics = append(a.topics, s.topics[key.Topic])
	}
	for i, topic := range a.topics {
		if topic == nil {
			continue
		} else if q := topic.queues.find(a.keys[i].ID); q != nil {
			a.queues = append(a.queues, q)
		}
	}
	for _, q := range a.queues {
		cpu.PrefetchValue(q)
	}
	for _, q := range a.queues {
		cpu.Prefetch(q.tail[len(q.tail):min(len(q.tail)+indexEntryBytes, cap(q.tail))])
	}
}
