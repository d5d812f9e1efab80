package tier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/state"
)

const (
	manifestsKept = 2
	// attemptsKept is how many manifests the ledger remembers besides those that were seen in the tier.
	attemptsKept = 8
)

// ErrNotOwner means that the store's home in the tier has gone on without it.
var ErrNotOwner = errors.New("this store no longer owns its directory in the tier")

// ledger is what the log knows of the store's manifests. Each is logged before its head is put, so one that the log
// lacks was written by another copy of the store, however far this one's log has come since.
type ledger struct {
	Home  string       `json:"home"`
	Known []ManifestID `json:"known"` // oldest first
	// Place is where the last of them was put. Taken has their times, in milliseconds.
	Place string               `json:"place,omitempty"`
	Taken map[ManifestID]int64 `json:"taken,omitempty"`
}

func (l ledger) record() (state.Record, error) {
	data, err := json.Marshal(l)
	return state.Record{Kind: state.KindManifests, Data: data}, err
}

func (m *Mover) ledger() (ledger, error) {
	l := ledger{Home: m.Home}
	data, err := m.State.Manifests()
	if data != nil {
		err = json.Unmarshal(data, &l)
	}
	return l, err
}

// CurrentHome returns the store's directory in the tier. That is Home, unless it was adopted or the broker renamed.
func (m *Mover) CurrentHome() string {
	l, _ := m.ledger() // a state that cannot be read stops the step that asks
	return l.Home
}

// shelf is a listing of a home's manifests/.
type shelf struct {
	files   map[string]ManifestID
	heads   []ManifestID // oldest first
	newest  ManifestID   // of the heads and claims, or zero
	stopped map[ManifestID]bool
}

func listShelf(ctx context.Context, store blob.Store, home string) (shelf, error) {
	s := shelf{files: map[string]ManifestID{}, stopped: map[ManifestID]bool{}}
	err := store.List(ctx, path.Join(home, manifestsDir), func(info blob.Info) error {
		id, suffix, ours := parseManifestFile(info.Name)
		if !ours || info.Dir {
			return nil
		}
		s.files[info.Name] = id
		switch suffix {
		case stoppedSuffix:
			s.stopped[id] = true
		case headSuffix:
			s.heads = append(s.heads, id)
		}
		if (suffix == headSuffix || suffix == claimSuffix) && compareManifests(id, s.newest) > 0 {
			s.newest = id
		}
		return nil
	})
	slices.SortFunc(s.heads, compareManifests)
	return s, err
}

// survey is the leader's view of its home.
type survey struct {
	shelf
	ledger
	term broker.Term
}

// survey fails with ErrNotOwner if this store must change nothing in the tier. It needs the leader.
func (m *Mover) survey(ctx context.Context) (s survey, err error) {
	home := m.CurrentHome()
	err = m.call(ctx, state.Tier, func(ctx context.Context, store blob.Store) (err error) {
		s.shelf, err = listShelf(ctx, store, home)
		return err
	})
	// If this node still leads after the listing, it has applied the entry of each of its group's manifests in it.
	if err == nil {
		s.term, err = m.Broker.Term()
	}
	if err == nil {
		s.ledger, err = m.ledger()
	}
	if err != nil {
		return s, err
	}
	if id := s.newest; id != (ManifestID{}) && !slices.Contains(s.Known, id) && (id.Group != m.Group || id.Epoch >= m.Epoch) {
		cause := "this is an old copy of the store, or two copies are running"
		if id.Group != m.Group {
			cause = "a restored broker has adopted it"
		}
		err = fmt.Errorf("%w: %s in %s has the manifest %s, which this store's log lacks, so %s. Nothing is uploaded to the tier or deleted from it; "+
			"see varve restore --help", ErrNotOwner, home, m.stores[state.Tier], id, cause)
		m.Broker.Note(err.Error())
	}
	m.manifests.saw(s.horizon(m.Group, m.Epoch), err)
	if len(s.heads) > 0 && err == nil {
		m.manifests.sawTaken(s.Taken[s.heads[len(s.heads)-1]])
	}
	return s, err
}

// kept returns the manifests that a restore may use: the newest heads, and those whose head may be on its way.
func (s *survey) kept() []ManifestID {
	kept := slices.Clone(s.heads[max(len(s.heads)-manifestsKept, 0):])
	for _, id := range s.Known {
		if len(s.heads) == 0 || compareManifests(id, s.heads[len(s.heads)-1]) > 0 {
			kept = append(kept, id)
		}
	}
	return kept
}

// horizon returns the entry before which an object must have died for no manifest to name it. It is 0 while one is of
// another epoch, whose entries say nothing of this one's.
func (s *survey) horizon(group, epoch uint64) uint64 {
	horizon := noHorizon
	for _, id := range slices.Concat(s.heads, s.kept()) {
		if id.Group != group || id.Epoch != epoch {
			return 0
		}
		horizon = min(horizon, id.Index+1)
	}
	return horizon
}

// prune deletes the files of manifests that are not kept, heads first, and says that the broker has not stopped.
func (m *Mover) prune(ctx context.Context, s *survey) error {
	kept := s.kept()
	names := slices.Sorted(maps.Keys(s.files))
	for _, heads := range []bool{true, false} {
		for _, name := range names {
			id, suffix, _ := parseManifestFile(name)
			successors := id.Group == m.Group && id.Epoch > m.Epoch // whose head may be on its way
			if successors || suffix == headSuffix != heads || slices.Contains(kept, id) && suffix != stoppedSuffix {
				continue
			} else if err := m.delete(ctx, state.Tier, name); err != nil {
				return err
			}
		}
	}
	s.heads = s.heads[max(len(s.heads)-manifestsKept, 0):]
	m.manifests.saw(s.horizon(m.Group, m.Epoch), nil)
	return nil
}
