//go:build !race

package sim

import (
	"context"
	"slices"

	"github.com/varvemq/varve/internal/replica"
)

// operator changes the group, but never so that a harmed machine could decide a vote.
type operator struct {
	steady   *replica.Membership // the members, when they were last as wished and all in sync
	changing bool                // since then
	commands int                 // in progress
	forcing  bool                // a takeover has been tried since then
}

// review notes which machines are sound again, and whether every change has been carried out.
func (s *simulation) review() {
	leader := s.leader()
	if leader == nil {
		return
	}
	// A new voter is of no help to a node that has not heard that its promotion is committed.
	known := leader.status.Applied == leader.status.Last
	for _, member := range leader.status.Members {
		known = known && slices.Equal(s.machineOf(member).members, leader.status.Members)
	}
	steady := known && s.operator.commands == 0
	for _, member := range leader.status.Members {
		p := s.machineOf(member).process
		inSync := member.ID == leader.identity.Node ||
			slices.ContainsFunc(leader.status.Followers, func(f replica.Follower) bool { return f.ID == member.ID && f.InSync })
		if !inSync || !slices.Contains(s.running(), p) || p.identity.Node != member.ID || p.book != leader.book {
			steady = false
			continue
		}
		asWished := member.Votes != member.NonVoter && member.Joined && !member.Leaving
		if steady = steady && asWished; asWished && known {
			p.reviewHarm()
		}
	}
	if steady {
		s.operator = operator{steady: new(leader.status.Membership)}
	}
}

func (s *simulation) anyHarmed() bool {
	return slices.ContainsFunc(s.machines, func(m *machine) bool { return m.harm != nil })
}

// command runs an operator's command on a node, and reports whether it succeeded.
func (p *process) command(what string, call func(context.Context) error) bool {
	if p.operator.commands++; !p.awake() { // a command that waits out a pause is in progress too
		p.operator.commands--
		return false
	}
	p.note("%v: is asked for %s", p, what)
	err := p.task(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*second+10*ms) // never when a pause of the product's ends
		defer cancel()
		return call(ctx)
	})
	p.operator.commands--
	if p.note("%v: %s; error %v", p, what, err); err != nil || p.ended {
		return false
	}
	p.settle()
	p.counts[what]++
	return true
}

// reshape adds a node, removes one, or changes whether one votes.
func (s *simulation) reshape() {
	leader, o := s.leader(), &s.operator
	if leader == nil || o.steady == nil || len(o.steady.Members) < 3 || o.forcing || s.config.InSyncMin > 1 {
		return
	}
	m, remove, nonVoter := pick(s.world, s.machines...), s.chance(0.35), s.chance(0.4)
	wished := replica.Membership{Members: slices.DeleteFunc(slices.Clone(o.steady.Members), func(other replica.Member) bool { return other.Name == m.name })}
	if !remove {
		wished.Members = append(wished.Members, replica.Member{Name: m.name, Votes: !nonVoter})
	}
	if s.anyHarmed() && (o.changing || !s.tolerable(wished, nil)) {
		return
	}
	if o.changing = true; remove {
		leader.command("removals", func(ctx context.Context) error { return leader.member.Remove(ctx, m.name) })
		return
	}
	m.inUse = true
	leader.command("additions and changes of role", func(ctx context.Context) error { return leader.member.Add(ctx, m.name, m.address, nonVoter) })
}

func (s *simulation) handOver() {
	leader, name := s.leader(), pick(s.world, s.inUse()...).name
	if leader == nil || s.operator.forcing {
		return
	}
	if s.chance(0.3) {
		name = ""
	} else if leader.status.Voters() < 3 || s.operator.changing { // a pair swaps its roles
		if s.anyHarmed() {
			return
		}
		s.operator.changing = true
	}
	leader.command("hand-overs", func(ctx context.Context) error { return leader.member.HandOver(ctx, name) })
}

// grow makes a group of a lone broker.
func (s *simulation) grow() {
	first := s.machines[0]
	s.operator.changing = true
	s.operator.commands++
	defer func() { s.operator.commands-- }()
	s.insist("namings of a lone broker", s.leader, func(ctx context.Context, p *process) error { return p.member.Name(ctx, first.name, first.address) })
	for _, m := range s.machines[1:] {
		m.inUse = true
		s.insist("additions and changes of role", s.leader, func(ctx context.Context, p *process) error { return p.member.Add(ctx, m.name, m.address, false) })
		s.sleep(s.between(0, second))
	}
}

// insist repeats a command until it succeeds.
func (s *simulation) insist(what string, where func() *process, call func(context.Context, *process) error) {
	for ; !s.over; s.sleep(300 * ms) {
		if p := where(); p != nil && p.command(what, func(ctx context.Context) error { return call(ctx, p) }) {
			return
		}
	}
}

// takeOver loses all but one node, for a while or for good, and promotes that one.
func (s *simulation) takeOver() {
	if s.layers != nil && !s.layers.keepsObjects || s.archive != nil && s.archive.logged {
		return
	}
	s.review()
	leader, o := s.leader(), &s.operator
	if leader == nil || o.steady == nil || o.changing || len(o.steady.Members) < 2 || s.anyHarmed() {
		return
	}
	member := pick(s.world, slices.DeleteFunc(slices.Clone(o.steady.Members), func(m replica.Member) bool { return m.Name == leader.name })...)
	heir := s.machineOf(member)
	if !slices.Contains(leader.status.Followers, replica.Follower{ID: member.ID, Match: leader.status.Last, Alive: true, InSync: true}) {
		return
	} else if !slices.Contains(s.running(), heir.process) || heir.process.storeWithGaps() != nil { // it would lead without that history
		return
	}
	o.changing, o.forcing = true, true
	o.commands++
	defer func() { s.operator.commands-- }()
	lasting, old := s.between(3*second, 6*second), leader.book
	heir.cutOff(true, true, lasting)
	s.sleep(s.between(0, 200*ms))
	forGood := s.layout == pair && s.chance(0.4)
	if forGood {
		leader.wipeAndTrip()
	} else if s.chance(0.5) {
		leader.crash(powerLost, lasting)
	}
	for giveUp := s.now() + lasting; s.ledger.latest == old && !s.over && (forGood || s.now() < giveUp); s.sleep(s.between(100*ms, second)) {
		if p := heir.process; p != nil && p.member != nil {
			if !s.calm && s.chance(0.2) {
				heir.trap = &trap{how: powerLost, operations: s.random.IntN(60)}
			}
			p.command("promotions", p.member.Promote)
		}
	}
}
