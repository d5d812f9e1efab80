package node

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/replica"
)

// survey is what one node has heard of its group.
type survey struct {
	self     PeerStatus
	answers  map[string]PeerStatus // by name, this node's included
	refusals map[string]string
	leader   string
	lead     *replica.Status // the leader's account, if this node has it
	members  replica.Membership
}

func (m *Member) survey() survey {
	view, self := m.View(), m.Status()
	self.Name = cmp.Or(self.Name, m.options.Config.BrokerName)
	peers, refusals := m.Peers()
	s := survey{self: self, answers: map[string]PeerStatus{self.Name: self}, refusals: refusals, members: m.membership()}
	for _, p := range peers {
		s.answers[p.Name] = p
	}
	if self.Replica.Leading {
		s.leader = self.Name
	} else if view.Leader != nil {
		s.leader = view.Leader.Name
	}
	if leader := s.answers[s.leader]; leader.Replica.Leading {
		if s.lead = &leader.Replica; !self.Open || leader.Replica.Applied > self.Replica.Applied {
			s.members = leader.Replica.Membership
		}
	}
	return s
}

// roster lists the members, the nodes that the settings expect, and in any case this node, by name.
func (s survey) roster() []replica.Member {
	all := slices.Clone(s.members.Members)
	expect := func(m replica.Member) {
		if (replica.Membership{Members: all}).ByName(m.Name) == nil {
			all = append(all, m)
		}
	}
	for i := range all {
		if all[i].Name == "" { // only a broker that has always been alone has none
			all[i].Name, all[i].Address = s.self.Name, s.self.Address
		}
	}
	for _, p := range s.self.Listed {
		if !slices.Contains(s.members.Removed, p.Name) {
			expect(replica.Member{Name: p.Name, Address: p.Address, NonVoter: p.NonVoter})
		}
	}
	expect(replica.Member{Name: s.self.Name, Address: s.self.Address})
	slices.SortFunc(all, func(a, b replica.Member) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (s survey) role(m replica.Member) admin.Role {
	switch {
	case m.Name == s.leader:
		return admin.RoleLeader
	case slices.Contains(s.members.Removed, m.Name):
		return admin.RoleRemoved
	case m.Leaving:
		return admin.RoleLeaving
	case m.ID == 0:
		return admin.RoleExpected
	case m.Votes:
		return admin.RoleVoter
	case m.NonVoter && m.Joined:
		return admin.RoleNonVoter
	}
	return admin.RoleJoining
}

func (s survey) describe(m replica.Member) admin.Replica {
	its, answered := s.answers[m.Name]
	r := admin.Replica{
		Name: m.Name, Address: cmp.Or(its.Address, m.Address), Role: s.role(m), NonVoter: m.NonVoter,
		Alive: answered, Applied: its.Replica.Applied,
		Broker: its.Clients.Broker, NameService: its.Clients.NameService, GRPC: its.Clients.GRPC, Admin: its.Clients.Admin,
		Refused: s.refusals[m.Name], Waiting: its.Waiting, OutOfSpace: its.OutOfSpace,
		Fill: (*admin.Fill)(its.Health.Fill), FillFailure: its.Health.FillFailure, Scrub: admin.Scrub(its.Health.Scrub),
		Damage: []admin.Damage{}, Repaired: its.Health.Repaired, Mismatch: its.Health.Mismatch,
	}
	r.Scrub.LastPass = r.Scrub.LastPass.Truncate(time.Millisecond).UTC()
	for _, damage := range its.Health.Damage {
		r.Damage = append(r.Damage, admin.Damage(damage))
	}
	if s.lead == nil {
		return r
	}
	if m.Name == s.leader {
		r.InSync, r.Lag = true, new(uint64(0))
	}
	for _, f := range s.lead.Followers {
		if f.ID == m.ID {
			// The leader's word lags by an election's time-out, and a failed poll does not.
			r.Alive = answered || f.Alive && r.Refused == ""
			r.InSync, r.Lag = f.InSync && f.Alive && r.Alive, new(s.lead.Last-min(f.Match, s.lead.Last))
		}
	}
	return r
}

// Cluster implements admin.Node.
func (c *adminNode) Cluster(ctx context.Context) admin.Cluster {
	if c.member.Identity().Stage == replica.Filling { // Tend does not poll during a fill
		c.member.Poll(context.WithoutCancel(ctx))
	}
	s, settings := c.member.survey(), c.options.Config
	group := admin.Cluster{
		Cluster: settings.ClusterName, BrokerName: settings.BrokerName, Self: s.self.Name, Leader: s.leader,
		Term: s.self.Replica.Term, Epoch: s.self.Identity.Epoch,
		Ack: string(settings.Ack), InSyncMin: settings.InSyncMin, Secret: settings.ReplicaSecret != "",
		Removed: append([]string{}, s.members.Removed...), Alarms: []string{}, Problems: []string{},
	}
	if leader, ok := s.answers[s.leader]; ok {
		group.Ack, group.InSyncMin = string(leader.Ack), leader.InSyncMin
	}
	if s.lead != nil && !s.self.Open {
		group.Term, group.Epoch = s.lead.Term, s.answers[s.leader].Identity.Epoch
	}
	store := c.member.Store()
	if store != nil {
		group.Standing = admin.Standing(standingNames[store.Broker.Standing()])
	}
	if s.leader == "" {
		group.Problems = append(group.Problems, "the group has no leader that this node can reach, so it takes no writes")
	} else if refusal := s.answers[s.leader].SendsRefused; refusal != "" && (len(s.members.Members) > 1 || group.InSyncMin > 1) {
		group.Problems = append(group.Problems, "sends are refused: "+refusal)
	}
	if !s.self.Open { // while it is filled, its old log is still of use
		return c.withMembers(group, s)
	}
	if !s.self.Health.Sealed.Whole { // and so are its old objects
		return c.withMembers(group, s)
	}
	_, doubtful := c.member.earlierCold(s.self.Identity)
	for _, dir := range doubtful {
		group.Problems = append(group.Problems, fmt.Sprintf(
			"%s has cold objects of an earlier epoch, which may hold messages that the group lacks: delete %s unless you need them", s.self.Name, dir))
	}
	for _, dir := range c.member.asideDirs() {
		group.Problems = append(group.Problems, fmt.Sprintf(
			"%s has set aside a log that may hold messages that the group lacks: read %s with varve store dump, and delete it", s.self.Name, dir))
	}
	return c.withMembers(group, s)
}

func (c *adminNode) withMembers(group admin.Cluster, s survey) admin.Cluster {
	for _, m := range s.roster() {
		s.report(&group, m)
		if listed := c.member.resolve(m); listed != m.Address && !group.Member(m.Name).Alive {
			group.Problems = append(group.Problems, fmt.Sprintf(
				"the group has %s at %s, but %s dials %s, as its replicaPeers says: if that is out of date, restart it with the new address",
				m.Name, m.Address, s.self.Name, listed))
		}
	}
	return group
}

// report adds a member, and what is wrong with it, to the group's description.
func (s survey) report(group *admin.Cluster, m replica.Member) {
	r := s.describe(m)
	group.Members, group.Problems = append(group.Members, r), append(group.Problems, problemsOf(r)...)
	group.Problems = append(group.Problems, sealedProblems(r.Name, s.answers[m.Name].Health.Sealed)...)
	if conflict := s.answers[m.Name].Conflict; conflict != "" {
		group.Alarms = append(group.Alarms, fmt.Sprintf("%s says: %s", r.Name, conflict))
	}
	if r.Mismatch != "" {
		group.Alarms = append(group.Alarms, fmt.Sprintf("digest mismatch on %s: %s", r.Name, r.Mismatch))
	}
}

func problemsOf(r admin.Replica) (problems []string) {
	add := func(format, cause string) {
		if cause != "" {
			problems = append(problems, fmt.Sprintf(format, r.Name, cause))
		}
	}
	if r.Alive {
		add("%s is refused: %s", r.Refused)
	} else {
		add("%s is out of reach or refused: %s", r.Refused)
	}
	add("%s says: %s", r.Waiting)
	add("%s could not be filled, and tries again: %s", r.FillFailure)
	add("%s is short of disk space: %s", r.OutOfSpace)
	for _, d := range r.Damage {
		add("%s has damage: %s", fmt.Sprintf("positions %d to %d, in %s (%s); not repaired: %s", d.From, d.To, d.File, d.Reason, cmp.Or(d.Unrepaired, "not tried yet")))
	}
	if r.Alive && !r.InSync && r.Lag != nil && len(problems) == 0 {
		add("%s is not in sync: %s", fmt.Sprintf("it lags by %d entries", *r.Lag))
	}
	return problems
}
