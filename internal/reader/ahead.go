package reader

import (
	"sync"

	"github.com/varvemq/varve/internal/state"
)

// A consumer with a backlog asks for a few entries at a time, and each seek in Pebble costs as much as sending
// ten messages. So the index is read ahead, into a table of at most aheadSlots * aheadEntries * 24 bytes.
const (
	aheadSlots   = 256
	aheadEntries = 2048
	// Nearer to its end, a queue's entries are in memory or in one chunk.
	aheadEntriesMin = 512
)

// ahead is a run of one queue's index. An offset's entry never changes, so only the bounds can go stale.
type ahead struct {
	mu      sync.Mutex
	queue   state.QueueKey
	first   int64
	entries []state.IndexEntry
	next    int64 // where the last read of queue ended
}

// Index is state.Store.Index, with read-ahead.
func (h *Hot) Index(q state.QueueKey, offset int64, dst []state.IndexEntry) (int, state.Bounds, error) {
	bounds := h.Bounds(q)
	slot := &h.ahead[(uint64(q.Topic)*61+uint64(q.ID))%aheadSlots]
	// Parked messages are read one by one, so there it pays even near the end.
	if offset < bounds.Hot || offset >= bounds.Max || bounds.Max-offset < aheadEntriesMin && !q.Parks() || !slot.mu.TryLock() {
		return h.Store.Index(q, offset, dst)
	}
	defer slot.mu.Unlock()
	if slot.queue != q {
		slot.queue, slot.entries, slot.next = q, slot.entries[:0], -1
	}
	if offset < slot.first || offset >= slot.first+int64(len(slot.entries)) {
		if offset != slot.next { // a seek, or queues that take the slot in turn: reading ahead would be wasted
			n, bounds, err := h.Store.Index(q, offset, dst)
			slot.next = offset + int64(n)
			return n, bounds, err
		}
		if slot.entries == nil {
			slot.entries = make([]state.IndexEntry, aheadEntries)
		}
		n, bounds, err := h.Store.Index(q, offset, slot.entries[:aheadEntries])
		if slot.first, slot.entries = offset, slot.entries[:n]; n == 0 || err != nil {
			slot.entries = slot.entries[:0]
			return 0, bounds, err
		}
	}
	n := copy(dst, slot.entries[offset-slot.first:])
	slot.next = offset + int64(n)
	return n, bounds, nil
}
