package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/replica"
)

// pendingPause is how often a change of members is looked at while it is in progress.
const pendingPause = 20 * time.Millisecond

// untilApplied repeats a change on the leader's replica for as long as it is pending.
func (m *Member) untilApplied(ctx context.Context, change func(*replica.Replica) error) error {
	for {
		store := m.Store()
		if store == nil {
			return replica.ErrNotLeader
		}
		err := change(store.replica)
		if !errors.Is(err, replica.ErrPending) {
			return err
		}
		select {
		case <-time.After(pendingPause):
		case <-ctx.Done():
			return fmt.Errorf("%w, and goes on: %w", err, context.Cause(ctx))
		}
	}
}

// Name gives a broker that has always been alone the name and peer address under which it can have peers.
func (m *Member) Name(ctx context.Context, name, address string) error {
	self := replica.Member{ID: m.Identity().Node, Name: name, Address: address}
	return m.untilApplied(ctx, func(r *replica.Replica) error { return r.Admit(self, true) })
}

// Add lets a node join, or changes whether a member votes. It needs the leader.
func (m *Member) Add(ctx context.Context, name, address string, nonVoter bool) error {
	return m.untilApplied(ctx, func(r *replica.Replica) error { return r.Invite(name, address, nonVoter) })
}

// Remove takes a member out of the group. It needs the leader, and returns replica.ErrNotLeader part-way if that
// is the one to go: its successor finishes the job.
func (m *Member) Remove(ctx context.Context, name string) error {
	return m.untilApplied(ctx, func(r *replica.Replica) error { return r.Dismiss(name) })
}

// HandOver passes the lead to the named member, or to any voter, and returns once another node leads.
func (m *Member) HandOver(ctx context.Context, name string) error {
	started := false
	own, _ := m.Self()
	if slices.ContainsFunc(m.kin(), func(p PeerStatus) bool { return !p.Health.Sealed.Whole }) {
		m.Poll(ctx) // it may have become ready since the last
	}
	return m.untilApplied(ctx, func(r *replica.Replica) error {
		status := r.Status()
		leader := status.ByID(status.Leader)
		switch {
		case status.Leading && name == own && name != "":
			return nil
		case status.Leading:
			err := r.HandOver(name)
			if err != nil && !errors.Is(err, replica.ErrPending) && !errors.Is(err, replica.ErrNotLeader) {
				return err
			}
			started = true
		case !started:
			return replica.ErrNotLeader
		case leader != nil && leader.Name != own && name != "" && leader.Name != name:
			return fmt.Errorf("the lead went to %s instead", leader.Name)
		case leader != nil && leader.Name != own:
			return nil
		}
		return replica.ErrPending
	})
}
