package tier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// Reconcile makes the cold catalog agree with the files. After a crash or a rebuild it may be behind them, and on a
// new replica it is a peer's. What is owed and in no file is then found by Gaps.
func (m *Mover) Reconcile(ctx context.Context) error {
	files := map[string]blob.Info{}
	err := m.stores[state.Cold].List(ctx, "", func(info blob.Info) error {
		if _, ours := parseName(info.Name); ours && !info.Dir {
			files[info.Name] = info
		}
		return nil
	})
	lost := map[state.ObjectID]bool{}
	err = errors.Join(err, m.State.Objects(state.Cold, func(o state.Object) bool {
		if _, found := files[o.Name]; !found {
			if lost[o.ID] = true; o.Live > 0 {
				m.lostAtStart = fmt.Sprintf(" (at start-up, the cold object %s was not in %s)", o.Name, m.stores[state.Cold])
			}
		}
		return true
	}))
	if err == nil && len(lost) > 0 {
		err = m.State.DropAllCold(lost)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err == nil {
			err = m.adopt(ctx, files[name])
		}
	}
	return err
}

// adopt takes in a file that the catalog lacks, wholly or in part.
func (m *Mover) adopt(ctx context.Context, file blob.Info) error {
	id, _ := parseName(file.Name)
	if file.Name != ColdName(id) {
		return m.delete(ctx, state.Cold, file.Name)
	} else if o, known, err := m.State.Object(state.Cold, id); known && !o.Partial || err != nil {
		return err
	}
	footer, err := m.footerOfFile(ctx, file)
	if errors.Is(err, disk.ErrVersion) {
		return fmt.Errorf("%s in %s: %w", file.Name, m.stores[state.Cold], err)
	} else if err != nil {
		m.unreadable = append(m.unreadable, file)
		m.Broker.Note(fmt.Sprintf("the cold object %s in %s cannot be read, and is left as it is: %v", file.Name, m.stores[state.Cold], err))
		return nil
	}
	return m.State.AddCold(&state.Object{ID: id, Name: file.Name, Summary: footer.Summary}, footer.Blocks)
}

// footerOfFile is for a cold file that the catalog may lack.
func (m *Mover) footerOfFile(ctx context.Context, file blob.Info) (*object.Footer, error) {
	return object.ReadFooter(func(dst []byte, pos int64) error { return m.stores[state.Cold].ReadAt(ctx, file.Name, dst, pos) }, file.Size)
}

// Gaps returns the live messages that have left the hot log and are in no sealed layer.
func (m *Mover) Gaps() ([]state.Span, error) {
	var sealed []state.Span
	m.State.EachQueue(func(q state.QueueKey, b state.Bounds) {
		if b.Min < b.Hot {
			sealed = append(sealed, state.Span{Queue: q, From: b.Min, To: b.Hot})
		}
	})
	slices.SortFunc(sealed, func(a, b state.Span) int { return state.CompareQueues(a.Queue, b.Queue) })
	local, err := m.uncovered(state.Cold, sealed)
	if err != nil {
		return nil, err
	}
	return m.uncovered(state.Tier, local)
}
