package tier

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/state"
)

// LitterAge is how old an object that no catalog names must be before it is swept.
const LitterAge = time.Hour

// Litter returns the objects in this store's directory of the tier that the catalog does not name: uploads that
// were never logged. It needs the leader, and leaves out what a later epoch has written.
func (m *Mover) Litter(ctx context.Context) (litter []blob.Info, err error) {
	var unknown []blob.Info
	err = m.stores[state.Tier].List(ctx, path.Join(m.CurrentHome(), objectsDir), func(info blob.Info) error {
		known, err := m.inCatalog(info.Name)
		if !known && !info.Dir {
			unknown = append(unknown, info)
		}
		return err
	})
	if len(unknown) == 0 || err != nil {
		return nil, err
	}
	// Once this node's own upload is over and it still leads, nobody can log what was listed.
	m.building[state.Tier].Lock()
	defer m.building[state.Tier].Unlock()
	if _, err := m.Broker.Term(); err != nil {
		return nil, err
	}
	for _, info := range unknown {
		if known, err := m.inCatalog(info.Name); err != nil {
			return nil, err
		} else if !known {
			litter = append(litter, info)
		}
	}
	slices.SortFunc(litter, func(a, b blob.Info) int { return strings.Compare(a.Name, b.Name) })
	return litter, nil
}

// inCatalog also holds for a name that is not of this epoch's or an earlier one's making.
func (m *Mover) inCatalog(name string) (bool, error) {
	epochText, rest, _ := strings.Cut(path.Base(name), "-")
	epoch, err := strconv.ParseUint(epochText, 10, 64)
	id, ours := parseName(rest)
	if err != nil || !ours || epoch > m.Epoch {
		return true, nil //nolint:nilerr // it is somebody else's
	}
	o, found, err := m.State.Object(state.Tier, id)
	return found && o.Name == name, err
}

// parseName also takes what an interrupted write leaves.
func parseName(name string) (id state.ObjectID, ours bool) {
	text, _, ours := strings.Cut(name, objectSuffix)
	number, err := strconv.ParseInt(text, 16, 64)
	return state.ObjectID(number), ours && err == nil && text+objectSuffix == ColdName(state.ObjectID(number))
}

// Sweep deletes the litter that is older than LitterAge, and returns how much.
func (m *Mover) Sweep(ctx context.Context) (swept int, err error) {
	if may, err := m.maySweep(ctx); !may {
		return 0, err
	}
	litter, err := m.Litter(ctx)
	for _, info := range litter {
		if m.Now().Sub(info.Modified) < LitterAge {
			continue
		} else if err := m.delete(ctx, state.Tier, info.Name); err != nil {
			return swept, err
		}
		swept++
	}
	return swept, err
}

// SweepNow deletes all litter, and returns it.
func (m *Mover) SweepNow(ctx context.Context) (litter []blob.Info, err error) {
	if may, err := m.maySweep(ctx); !may {
		return nil, cmp.Or(err, errors.New("a manifest from before the last restore or promotion is still kept, and may name it: try again after two more"))
	}
	litter, err = m.Litter(ctx)
	for i := 0; i < len(litter) && err == nil; i++ {
		err = m.delete(ctx, state.Tier, litter[i].Name)
	}
	return litter, err
}
