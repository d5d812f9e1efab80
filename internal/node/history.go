package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

const (
	// A leader that has lacked sealed history for lackingPatience passes the lead to a voter that has it.
	lackingPatience = 2 * time.Second
	// A follower's word that an object of the tier is damaged makes the leader read it once in hearsayInterval.
	hearsayInterval = 10 * time.Minute
)

// menders keep a store's sealed layers whole.
type menders struct {
	filler     *tier.Filler
	repairers  [2]*tier.Repairer // by layer
	openedWith uint64            // the log's last entry
}

func (s *Store) openMenders() {
	o, h := s.options, &s.healing
	client := heal.Client{Network: o.Network, Lineage: s.identity.Lineage, Rate: o.Config.FillRate}
	m := &menders{filler: tier.NewFiller(s.mover, client, s.sources), openedWith: s.log.End().Index}
	for _, l := range [...]state.Layer{state.Cold, state.Tier} {
		m.repairers[l] = tier.NewRepairer(s.mover, l, &h.objects, client, s.sources)
	}
	h.menders.Store(m)
}

// startMenders gives each a goroutine, so that neither a long fill nor a tier that hangs holds up a repair.
func (s *Store) startMenders() {
	m := s.healing.menders.Load()
	s.persist("copying sealed history", tick, m.filler.Step)
	s.persist("repairing the cold layer", tick, m.repairers[state.Cold].Step)
	if s.mover.Tiered() {
		s.persist("repairing the tier", tick, m.repairers[state.Tier].Step)
	}
}

// Heal takes one step of filling gaps in the sealed layers, and of repairing each. It is for Options.Manual.
func (s *Store) Heal(ctx context.Context) (more bool, err error) {
	m := s.healing.menders.Load()
	steps := []func(context.Context) (bool, error){m.filler.Step, m.repairers[state.Cold].Step}
	if s.mover.Tiered() {
		steps = append(steps, m.repairers[state.Tier].Step)
	}
	for _, step := range steps {
		again, failure := step(ctx)
		more, err = more || again, errors.Join(err, failure)
	}
	return more, err
}

// SealedHealth says what the store's sealed layers lack.
func (s *Store) SealedHealth() (h heal.SealedHealth) {
	if m := s.healing.menders.Load(); m != nil {
		h = m.filler.Health()
		for _, r := range m.repairers {
			r.Report(&h)
		}
	}
	return h
}

// filling reports whether the peers may yet supply sealed history that the store lacks.
func (s *Store) filling() bool {
	m := s.healing.menders.Load()
	return m == nil || !m.filler.Health().Whole
}

// behind reports whether the store has yet to apply entries that it had when it opened. The leader may have acted on
// those long ago, whereas it deletes nothing for seconds after a new one.
func (s *Store) behind() bool {
	m := s.healing.menders.Load()
	return m != nil && s.state.Progress().Applied < min(m.openedWith, s.log.End().Index)
}

// complete reports whether the store needs no other copy of its history. One that is merely Whole may have given up.
func (s *Store) complete() bool {
	h := s.SealedHealth()
	return h.Whole && h.Missing == 0 && len(h.Damage) == 0
}

func (s *Store) packForPeer(spans []state.Span, bytes int) (heal.Copy, error) {
	return s.mover.Export(s.life, spans, bytes)
}

// sources implements tier.Peers.
func (s *Store) sources() (present []heal.Peer, absent []string) {
	var open []PeerStatus
	if s.hooks.kin != nil {
		open = slices.DeleteFunc(s.hooks.kin(), func(p PeerStatus) bool { return !p.Open })
	}
	for _, member := range s.replica.Status().Members {
		if member.ID != 0 && member.ID != s.identity.Node && !slices.ContainsFunc(open, func(p PeerStatus) bool { return p.Name == member.Name }) {
			absent = append(absent, member.Name)
		}
	}
	return followersFirst(open), absent
}

// history tells the replica what this node knows of itself, and has last heard of the others.
func (s *Store) history(id uint64) replica.History {
	if id == s.identity.Node {
		return historyOf(s.SealedHealth())
	} else if s.hooks.kin != nil {
		for _, p := range s.hooks.kin() {
			if p.Identity.Node == id {
				return historyOf(p.Health.Sealed)
			}
		}
	}
	return replica.HistoryUnknown
}

func historyOf(h heal.SealedHealth) replica.History {
	if h.Whole {
		return replica.HistoryWhole
	}
	return replica.HistoryLacking
}

// tendHistory takes the steps that depend on what the peers have just said of their sealed layers.
func (m *Member) tendHistory(store *Store, status replica.Status) {
	h, peers := &store.healing, m.kin()
	if !status.Leading || store.SealedHealth().Whole {
		h.lackingSince = time.Time{}
	} else if h.lackingSince.IsZero() {
		h.lackingSince = time.Now()
	}
	for _, p := range peers {
		member := status.ByID(p.Identity.Node)
		overdue := !h.lackingSince.IsZero() && time.Since(h.lackingSince) >= lackingPatience
		if sealed := p.Health.Sealed; overdue && member != nil && member.Votes && sealed.Whole && sealed.Missing == 0 && store.replica.HandOver(p.Name) == nil {
			m.options.Logger.Warn("this node is still copying sealed history, so it passes the lead on", "to", p.Name)
			h.lackingSince = time.Time{}
		}
	}
	if status.Leading && store.mover.Tiered() {
		store.heedFollowers(peers)
	}
}

// heedFollowers has the leader, which alone writes to the tier, look at what the others find damaged there.
func (s *Store) heedFollowers(peers []PeerStatus) {
	h, heard := &s.healing, map[state.ObjectID]time.Time{}
	for _, p := range peers {
		for _, damage := range p.Health.Sealed.Damage {
			if damage.Layer != state.Tier {
				continue
			} else if heard[damage.Object] = h.heard[damage.Object]; time.Since(heard[damage.Object]) >= hearsayInterval {
				heard[damage.Object] = time.Now()
				h.objects.Add(state.Tier, damage.Object)
			}
		}
	}
	h.heard = heard
}

// sealedProblems words a member's sealed health for the group's status.
func sealedProblems(name string, h heal.SealedHealth) (problems []string) {
	switch {
	case h.Unfilled != "":
		problems = append(problems, fmt.Sprintf("%s lacks sealed history: %s", name, h.Unfilled))
	case h.Source != "":
		problems = append(problems, fmt.Sprintf("%s is copying sealed history from %s: %d bytes so far, and %d messages to go", name, h.Source, h.CopiedBytes, h.Missing))
	case h.Missing > 0:
		problems = append(problems, fmt.Sprintf("%s is copying sealed history: %d messages to go", name, h.Missing))
	}
	for _, damage := range h.Damage {
		problems = append(problems, fmt.Sprintf("%s has damage: %s; not repaired: %s", name, damage.Finding, damage.Unrepaired))
	}
	return problems
}
