package broker

import (
	"testing"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// burst has this many batches of one message pending at once, and then settles them.
func burst(s *sequencer, batches int, m *message.Message) {
	for range batches {
		s.open().AddMessage(state.QueueKey{}, m, 0, nil)
		s.proposed++
	}
	for _, b := range s.pending {
		s.recycle(b)
	}
	s.pending, s.proposed = s.pending[:0], 0
}

func TestBurstsOfEntriesReuseTheirMemoryWithinALimit(t *testing.T) {
	s, m := new(sequencer), &message.Message{Body: make([]byte, 100<<10)}
	if allocations := testing.AllocsPerRun(3, func() { burst(s, 20, m) }); allocations > 0 {
		t.Errorf("%v allocations in a burst", allocations)
	}
	burst(s, 20, &message.Message{Body: make([]byte, 1<<20)})
	kept := 0
	for _, b := range s.spare {
		kept += b.room()
	}
	if kept > spareBytesMax || kept != s.spareBytes {
		t.Errorf("%d bytes are kept, and %d counted", kept, s.spareBytes)
	}
}
