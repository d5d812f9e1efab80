package tier

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/state"
)

// mendPatience is left to the repair of the log itself, which costs far less.
const mendPatience = time.Second

// want notes spans that damage in the first has held up. It seldom stops at one message, or at one queue.
func (m *Mover) want(spans []state.Span) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if since, known := m.damaged[spans[0].Queue]; known && m.Now().Sub(since).Abs() >= mendPatience {
		m.wanted = slices.Clone(spans)
	}
}

func (m *Mover) takeWanted() (spans []state.Span) {
	m.mu.Lock()
	defer m.mu.Unlock()
	spans, m.wanted = m.wanted, nil
	return spans
}

// copyWanted puts one object of a peer's copies of hot messages in the cold layer, so that sealing can pass their
// damage. The log itself cannot be mended once the peers have released that part of theirs.
func (r *Repairer) copyWanted(ctx context.Context) (more bool, err error) {
	if r.layer != state.Cold {
		return false, nil
	} else if len(r.copying) == 0 {
		r.copying = r.takeWanted()
		slices.SortStableFunc(r.copying, func(a, b state.Span) int { return state.CompareQueues(a.Queue, b.Queue) })
	}
	spans, err := r.uncovered(state.Cold, r.copying)
	if r.copying = nil; len(spans) == 0 || err != nil {
		return false, err
	}
	left, source, size, err := r.copySome(ctx, state.Cold, spans)
	if _, refused := errors.AsType[*noCopyError](err); refused { // the next try at sealing asks again
		return false, nil
	} else if err != nil {
		return false, err
	}
	r.Logger.Warn("messages that damage in the commit log kept from being sealed have been copied from a peer", "source", source, "bytes", size)
	r.copying = left
	return len(left) > 0, nil
}
