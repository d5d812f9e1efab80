package broker

import (
	"github.com/varvemq/varve/internal/state"
)

// Audit logs a record at which every replica digests its state, and does not wait for it.
// It does nothing, and returns false, unless this node leads others.
func (b *Broker) Audit() bool {
	s := b.seq
	s.mu.Lock()
	if !s.serving.Load() || s.stopped != nil || s.alone {
		s.mu.Unlock()
		return false
	}
	decision{s.view, s}.add(&state.Record{Kind: state.KindAudit})
	s.enlist(nil)
	s.wake()
	return true
}
