package tier

import (
	"context"
	"errors"
	"slices"

	"github.com/varvemq/varve/internal/state"
)

// copyWanted puts a peer's copy of damaged hot messages in the cold layer, so that sealing can pass them. The log
// itself cannot be mended once the peers have released that part of theirs.
func (r *Repairer) copyWanted(ctx context.Context) error {
	if r.layer != state.Cold {
		return nil
	}
	spans, err := r.uncovered(state.Cold, r.takeWanted())
	if len(spans) == 0 || err != nil {
		return err
	}
	_, _, _, err = r.copySome(ctx, state.Cold, spans)
	if _, refused := errors.AsType[*noCopyError](err); refused { // the next try at sealing asks again
		return nil
	}
	return err
}

// takeWanted returns a block's worth of each queue, since damage seldom stops at one message.
func (m *Mover) takeWanted() (spans []state.Span) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for q, offset := range m.wanted {
		if b := m.State.Bounds(q); offset >= b.Hot {
			spans = append(spans, state.Span{Queue: q, From: offset, To: min(offset+int64(m.limits.BlockMessages), b.Max)})
		}
	}
	clear(m.wanted)
	slices.SortFunc(spans, func(a, b state.Span) int { return state.CompareQueues(a.Queue, b.Queue) })
	return spans
}
