package state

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
