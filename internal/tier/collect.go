package tier

import (
	"context"
	"errors"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/state"
)

func (m *Mover) deadObjects(l state.Layer, horizon uint64) (dead []state.Object, err error) {
	// An object is dead between its first block and its next, too, if the first has expired on the way.
	if !m.building[l].TryLock() {
		return nil, nil
	}
	defer m.building[l].Unlock()
	err = m.State.Objects(l, func(o state.Object) bool {
		if o.Live == 0 && (l == state.Cold || o.DiedAt < horizon) {
			dead = append(dead, o)
		}
		return len(dead) < objectsPerStepMax
	})
	return dead, err
}

func (m *Mover) delete(ctx context.Context, l state.Layer, name string) error {
	return m.call(ctx, l, func(ctx context.Context, s blob.Store) error { return s.Delete(ctx, name) })
}

func (m *Mover) collectCold(ctx context.Context) error {
	dead, err := m.deadObjects(state.Cold, 0)
	for i := 0; i < len(dead) && err == nil; i++ {
		err = m.dropCold(ctx, &dead[i], nil)
	}
	return err
}

// dropCold changes the catalog first, so that a reader who misses the file looks again. Reconcile takes in a file
// that a crash leaves.
func (m *Mover) dropCold(ctx context.Context, o *state.Object, pieces []state.Piece) error {
	if err := m.State.DropCold(o.ID, pieces); err != nil {
		return err
	} else if _, kept, err := m.State.Object(state.Cold, o.ID); kept || err != nil {
		return err
	}
	return m.delete(ctx, state.Cold, o.Name)
}

// collectTier keeps each dead object in the catalog until its deletion has succeeded, so that one that fails is
// tried again, by any leader.
func (m *Mover) collectTier(ctx context.Context, horizon uint64) (more bool, err error) {
	dead, err := m.deadObjects(state.Tier, horizon)
	if len(dead) == 0 || err != nil {
		return false, err
	}
	term, err := m.Broker.Term()
	if err != nil {
		return false, err
	}
	var forgotten []state.Record
	for _, o := range dead {
		if failure := m.delete(ctx, state.Tier, o.Name); failure == nil {
			forgotten = append(forgotten, state.Record{Kind: state.KindForgetObject, Offset: int64(o.ID)})
		} else if err = failure; ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return len(forgotten) == objectsPerStepMax, errors.Join(err, m.Broker.Log(term, forgotten...))
}
