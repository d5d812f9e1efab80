package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/replica"
)

func badRequest(format string, args ...any) error {
	return &admin.Error{Status: http.StatusBadRequest, Text: fmt.Sprintf(format, args...)}
}

// refusal gives the failure of an operator's verb its meaning on the admin port.
func refusal(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, replica.ErrNotLeader):
		return &broker.Error{Kind: broker.NotLeader, Text: err.Error()}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return &admin.Error{Status: http.StatusServiceUnavailable, Text: err.Error() + " (see varve cluster status)"}
	}
	return &admin.Error{Status: http.StatusConflict, Text: err.Error()}
}

// AddMember implements admin.Node.
func (c *adminNode) AddMember(ctx context.Context, a admin.Addition) error {
	added, err := c.parseMember(a.Member)
	if err != nil {
		return err
	}
	if listed := c.member.resolve(replica.Member{Name: added.Name, Address: added.Address}); listed != added.Address {
		return refusal(fmt.Errorf("the leader's replicaPeers lists %s at %s, and would dial it there: give the new node another name, "+
			"or first restart the members with the new address", added.Name, listed))
	}
	if err := c.nameSelf(a.Self, added); err != nil {
		return err
	}
	if a.NonVoter {
		if err := c.checkVoteIsSpare(added.Name); err != nil {
			return err
		}
	}
	return refusal(c.member.Add(ctx, added.Name, added.Address, a.NonVoter))
}

func (c *adminNode) parseMember(text string) (config.Peer, error) {
	p, err := config.ParsePeer(text)
	if err != nil {
		return p, badRequest("%v", err)
	}
	host, _, _ := net.SplitHostPort(p.Address)
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && c.options.Config.ReplicaSecret == "" {
		return p, badRequest("%s is beyond loopback, and this group has no replicaSecret: restart its nodes with one first", p.Address)
	}
	return p, nil
}

// nameSelf gives a broker that has always been alone its name and peer port, which it keeps from then on.
func (c *adminNode) nameSelf(text string, added config.Peer) error {
	c.naming.Lock()
	defer c.naming.Unlock()
	name, address := c.member.Self()
	if text == "" && name == "" {
		return badRequest("this broker has always been alone, and needs a name and a peer port of its own: give them as --self n0-host:port")
	} else if text == "" {
		return nil
	}
	self, err := c.parseMember(text)
	known := c.member.membership().ByName(self.Name)
	switch {
	case err != nil:
		return err
	case known != nil && known.ID != 0 && known.Address == self.Address: // the command is repeated, perhaps under another leader
		return nil
	case name != "":
		return refusal(fmt.Errorf("the leader has a name already, %s-%s: leave --self out", name, address))
	case self.Name == added.Name || self.Address == added.Address:
		return badRequest("this broker and the new node need different names and addresses")
	}
	if err := c.openPeerPort(self.Address); err != nil {
		return refusal(err)
	}
	// The port is open for good, so the log must come to say so, whether or not the caller waits.
	return refusal(c.member.Name(c.life, self.Name, self.Address))
}

// RemoveMember implements admin.Node.
func (c *adminNode) RemoveMember(ctx context.Context, name string) error {
	if own, _ := c.member.Self(); own == "" {
		return refusal(errors.New("this broker is alone, and has no member to remove"))
	}
	if err := c.checkVoteIsSpare(name); err != nil {
		return err
	}
	return refusal(c.member.Remove(ctx, name))
}

// checkVoteIsSpare asks the voters that would be left whether they run. The replica checks that too, but takes a
// node for alive until an election's time-out after its death, and a group without a majority cannot undo the change.
func (c *adminNode) checkVoteIsSpare(name string) error {
	stays := func(m replica.Member) bool { return m.Votes && !m.NonVoter && !m.Leaving }
	if m := c.member.membership().ByName(name); m == nil || !stays(*m) {
		return nil
	}
	c.member.Poll(c.life)
	s := c.member.survey()
	staying, running := 0, 0
	for _, m := range s.members.Members {
		if its := s.answers[m.Name]; m.Name != name && stays(m) {
			if staying++; its.Open && its.Identity.Node == m.ID {
				running++
			}
		}
	}
	if running <= staying/2 {
		return refusal(fmt.Errorf("without the vote of %s the group would have %d voters, of which %d are running: that is no majority", name, staying, running))
	}
	return nil
}

// TransferLeader implements admin.Node.
func (c *adminNode) TransferLeader(ctx context.Context, name string) error {
	if own, _ := c.member.Self(); own == "" {
		return refusal(errors.New("this broker is alone, and has nobody to pass the lead to"))
	} else if own == name {
		return nil
	}
	return refusal(c.handOver(ctx, name))
}

// PlanTakeover implements admin.Node.
func (c *adminNode) PlanTakeover(ctx context.Context) (admin.Takeover, error) {
	m := c.member
	if m.Identity().Stage == replica.Filling {
		return admin.Takeover{}, refusal(errors.New("this node is being filled, and has no whole log to go on from"))
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return admin.Takeover{}, refusal(context.Cause(ctx))
	}
	m.Poll(context.WithoutCancel(ctx))
	if err := m.checkPromotable(); err != nil {
		return admin.Takeover{}, refusal(err)
	}
	s := m.survey()
	own := s.self.Identity
	plan := admin.Takeover{Node: s.self.Name, Epoch: own.Epoch + 1, Peers: []admin.TakeoverPeer{}}
	if ack := c.leaderAck.Load(); ack != nil {
		plan.Ack = string(*ack)
	}
	if store := m.Store(); store != nil {
		plan.LastEntry = &s.self.Replica.Last
		if at := store.state.Progress().LastTime; at > 0 {
			plan.LastMessage = time.UnixMilli(at).UTC()
		}
		gaps, err := store.mover.Gaps()
		if err != nil {
			return admin.Takeover{}, refusal(err)
		}
		for _, gap := range gaps {
			plan.MissingSealed += gap.To - gap.From
		}
	}
	for _, other := range m.others() {
		its, answered := s.answers[other.Name]
		p := admin.TakeoverPeer{Name: other.Name}
		if !answered {
			p.Unreachable = s.refusals[other.Name]
		} else if its.Identity.Group == own.Group {
			plan.Epoch, p.Rival = max(plan.Epoch, its.Identity.Epoch+1), its.Identity.Lineage != own.Lineage
			if its.Open {
				p.LastEntry = &its.Replica.Last
			}
		}
		plan.Peers = append(plan.Peers, p)
	}
	return plan, nil
}

// Promote implements admin.Node. It returns once this node serves.
func (c *adminNode) Promote(ctx context.Context) error {
	// A caller that hangs up must not make live peers look unreachable.
	if err := c.member.Promote(c.life); err != nil {
		return refusal(err)
	}
	for {
		changed := c.member.Changed()
		if c.member.View().Serving {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return refusal(fmt.Errorf("the new epoch has begun, but this node does not serve yet: %w", context.Cause(ctx)))
		}
	}
}
