package tier

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// objectsPerStepMax bounds the objects that one step of eviction or deletion takes.
const objectsPerStepMax = 256

// mayEvict reports whether what was stored up to a time needs no cold copy, once it is in the tier.
func (m *Mover) mayEvict(newest int64) bool {
	return m.Tiered() && m.Barred() == nil && m.Config.Tier.Level != config.ReadNever && (m.age(newest) >= m.Broker.Config().ColdTime || m.Space.ColdPressed())
}

// Evict lets go of the cold objects that are in the tier and past coldReservedTime, or that a full disk has no room for.
func (m *Mover) Evict(ctx context.Context) error {
	if !m.Tiered() {
		return nil
	}
	var live []state.Object
	err := m.State.Objects(state.Cold, func(o state.Object) bool {
		if o.Live > 0 {
			live = append(live, o)
		}
		return true
	})
	slices.SortFunc(live, func(a, b state.Object) int {
		return cmp.Or(cmp.Compare(a.LastTime, b.LastTime), cmp.Compare(a.ID, b.ID))
	})
	if i := slices.IndexFunc(live, func(o state.Object) bool { return m.age(o.LastTime) < m.Broker.Config().ColdTime }); i >= 0 {
		m.fallsDue(state.Cold, time.UnixMilli(live[i].LastTime).Add(m.Broker.Config().ColdTime))
	}
	if len(live) == 0 || !m.mayEvict(live[0].LastTime) {
		return err
	}
	waiting, began := m.oldestWaiting(), time.Now()
	for i := 0; i < min(len(live), objectsPerStepMax) && err == nil && live[i].LastTime <= waiting && m.mayEvict(live[i].LastTime); i++ {
		// Sealing gets its turn in between.
		if err = m.evict(ctx, &live[i]); errors.Is(err, errUnread) || err == nil && m.Go != nil && time.Since(began) >= briefWait {
			m.fallsDue(state.Cold, m.Now())
			return nil
		}
	}
	return err
}

func (m *Mover) evict(ctx context.Context, o *state.Object) error {
	pieces, err := m.piecesOf(state.Cold, o)
	if err != nil {
		return err
	}
	spans := spansOf(pieces)
	if gaps, err := m.uncovered(state.Tier, spans); len(gaps) > 0 || err != nil {
		return err
	} else if err := m.confirmInTier(ctx, spans); err != nil {
		return err
	}
	return m.dropCold(ctx, o, pieces)
}

// piecesOf returns what is live of an object, even if its footer cannot be read.
func (m *Mover) piecesOf(l state.Layer, o *state.Object) ([]state.Piece, error) {
	var blocks []object.Block
	if footer, err := object.ReadFooter(m.Sealed.Fetch(l, o.ID), o.Size); err == nil {
		blocks = footer.Blocks
	}
	return m.State.PiecesOf(l, o.ID, blocks)
}
