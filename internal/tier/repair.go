package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	// suspectsMax bounds the objects that wait to be examined or repaired. Readers and the scrub find the rest again.
	suspectsMax = 1024
	// listedMax of the damaged ones are in a node's status.
	listedMax = 16
	// A repair that fails is tried after retryInterval, and ever more slowly up to this.
	retryIntervalMax = time.Minute
	// For retractTime after a repair, the findings of reads that were under way are retracted too.
	retractTime = time.Minute
)

// Suspects holds the objects in which somebody has met damage. The zero value is empty.
type Suspects struct {
	mu  sync.Mutex
	ids [2]map[state.ObjectID]bool
}

// Add may be called under any lock.
func (s *Suspects) Add(l state.Layer, id state.ObjectID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ids[l] == nil {
		s.ids[l] = map[state.ObjectID]bool{}
	}
	if len(s.ids[l]) < suspectsMax {
		s.ids[l][id] = true
	}
}

func (s *Suspects) take(l state.Layer) []state.ObjectID {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer clear(s.ids[l])
	return slices.Sorted(maps.Keys(s.ids[l]))
}

// Repairer replaces one layer's damaged and missing objects. Step is for one goroutine.
type Repairer struct {
	copier
	layer    state.Layer
	suspects *Suspects
	open     []*patient
	settled  map[string]time.Time // by the object's name
	holesDue time.Time
	copying  []state.Span // see copyWanted

	mu       sync.Mutex
	damage   []heal.ObjectDamage
	repaired int
}

// patient is an object that is suspected, or known to be damaged.
type patient struct {
	id       state.ObjectID
	name     string
	damage   *reader.ObjectError // nil until it has been examined
	failure  error
	failures int
	due      time.Time
}

// NewRepairer returns the repairer of a layer.
func NewRepairer(m *Mover, l state.Layer, suspects *Suspects, client heal.Client, peers Peers) *Repairer {
	return &Repairer{
		copier: copier{m, client, peers}, layer: l, suspects: suspects, settled: map[string]time.Time{}, holesDue: time.Now().Add(lookInterval),
	}
}

// Report adds the layer's damage and repairs to a node's health.
func (r *Repairer) Report(h *heal.SealedHealth) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h.Damage, h.Repaired = append(h.Damage, r.damage...), h.Repaired+r.repaired
}

// Step examines and repairs one object, if any is due. more says that another may be.
func (r *Repairer) Step(ctx context.Context) (more bool, err error) {
	for _, id := range r.suspects.take(r.layer) {
		if len(r.open) < suspectsMax && !slices.ContainsFunc(r.open, func(p *patient) bool { return p.id == id }) {
			r.open = append(r.open, &patient{id: id})
		}
	}
	r.open = slices.DeleteFunc(r.open, func(p *patient) bool {
		if !more && !time.Now().Before(p.due) {
			if more = true; r.treat(ctx, p) {
				return r.discharge(p, false)
			}
		}
		o, found, failure := r.State.Object(r.layer, p.id)
		err = cmp.Or(err, failure)
		return failure == nil && (!found || o.Live == 0) && r.discharge(p, p.damage != nil)
	})
	r.publish()
	copying, failure := r.copyWanted(ctx)
	return more || copying, cmp.Or(err, failure, r.closeHoles(ctx))
}

// treat reports whether the object has turned out to be sound.
func (r *Repairer) treat(ctx context.Context, p *patient) (sound bool) {
	o, found, err := r.State.Object(r.layer, p.id)
	if !found || o.Live == 0 || err != nil {
		p.due = time.Now().Add(retryInterval)
		return false
	}
	p.name, err = o.Name, r.examine(ctx, r.layer, &o)
	if damage, damaged := errors.AsType[*reader.ObjectError](err); damaged {
		r.unsound.Store(p.id, damage)
		p.damage, err = damage, r.repair(ctx, p.id)
	} else if err == nil {
		return true
	}
	p.failure, p.due = err, time.Now().Add(min(retryInterval<<min(p.failures, 8), retryIntervalMax))
	p.failures++
	return false
}

// repair takes what it can from this node's own layers, and the rest from peers.
func (r *Repairer) repair(ctx context.Context, id state.ObjectID) error {
	if r.layer == state.Tier {
		if !r.Broker.Serving() {
			return errors.New("only the leader writes to the tier")
		} else if err := r.CheckOwner(ctx); err != nil {
			return err
		}
	}
	if err := r.rewrite(ctx, r.layer, id); err != nil {
		return err
	}
	spans, err := r.liveSpans(r.layer, id)
	var refusal error
	for len(spans) > 0 && err == nil {
		if spans, _, _, err = r.copySome(ctx, r.layer, spans); errors.As(err, new(*noCopyError)) {
			spans, refusal, err = spans[min(len(spans), heal.SpansMax):], err, nil
		}
	}
	return cmp.Or(err, refusal)
}

// discharge forgets an object that is sound, or is no longer owed. It returns true.
func (r *Repairer) discharge(p *patient, replaced bool) bool {
	r.unsound.Delete(p.id)
	if p.name == "" {
		p.name = ColdName(p.id) // with which a name in the tier ends
	}
	r.settled[p.name] = time.Now()
	if replaced && p.failure == nil {
		r.mu.Lock()
		r.repaired++
		r.mu.Unlock()
		r.Broker.Note(fmt.Sprintf("repaired the %s object %s from other copies: %v", r.layer, p.damage.Where, p.damage.Cause))
	}
	return true
}

// publish brings the findings and the health up to date.
func (r *Repairer) publish() {
	var damage []heal.ObjectDamage
	for _, p := range r.open {
		if delete(r.settled, p.name); p.damage != nil && p.failure != nil && len(damage) < listedMax {
			damage = append(damage, heal.ObjectDamage{
				Layer: r.layer, Object: p.id, Finding: p.damage.Error(), Unrepaired: strings.ReplaceAll(p.failure.Error(), "\n", "; "),
			})
		}
	}
	for name, at := range r.settled {
		r.Broker.Retract(func(finding string) bool {
			return strings.Contains(finding, name) && strings.Contains(finding, "is damaged or missing")
		})
		if time.Since(at) >= retractTime {
			delete(r.settled, name)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.damage = damage
}
