package node

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/replica"
)

// Promote makes this node the only voter of a new epoch. What the others committed and this node lacks is lost.
func (m *Member) Promote(ctx context.Context) error {
	if stage := m.Identity().Stage; stage == replica.Filling {
		return errors.New("this node is being filled, and has no whole log to go on from")
	}
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	m.Poll(ctx)
	if err := m.checkPromotable(); err != nil {
		return err
	}
	id := m.Identity()
	peers, _ := m.Peers()
	for _, p := range peers {
		if p.Identity.Group == id.Group {
			id.Epoch = max(id.Epoch, p.Identity.Epoch)
		}
	}
	if id.Epoch++; id.Epoch > replica.EpochMax {
		return fmt.Errorf("the group has had its %d takeovers", replica.EpochMax)
	}
	id.Lineage, id.Stage = replica.NewID(), replica.TakingOver
	m.options.Logger.Warn("taking the group over by force", "epoch", id.Epoch)
	if err := errors.Join(m.giveUpStore(), m.forgetDoubt()); err != nil {
		return err
	}
	if err := m.setIdentity(id); err != nil {
		return err
	}
	if err := m.open(context.WithoutCancel(ctx)); err != nil {
		return err
	}
	return m.doubt
}

func (m *Member) checkPromotable() error {
	id, store := m.Identity(), m.Store()
	m.mu.Lock()
	refusing, refusals := m.refusing, m.refusals
	m.mu.Unlock()
	switch leader := m.polledLeader(); {
	case m.closed:
		return errClosed
	case len(refusing) > 0:
		return fmt.Errorf("%s is running, and may have a leader (%s): mend that, or stop it first", refusing[0], refusals[refusing[0]])
	case leader != nil:
		return fmt.Errorf("%s leads the group, so a takeover would split it: use varve cluster transfer-leader", leader.Name)
	case id.Group == 0, id.Stage == replica.Filling, id.Stage == replica.Superseded, id.Stage == replica.Vacating:
		return errors.New("this node has no log of the current epoch to go on from")
	case m.doubt != nil && !errors.Is(m.doubt, replica.ErrVoteLost) && !errors.Is(m.doubt, replica.ErrRemoved):
		return fmt.Errorf("this node's store cannot be opened: %w", m.doubt)
	case store == nil:
		return nil
	}
	status := store.replica.Status()
	split := slices.ContainsFunc(m.others(), func(p config.Peer) bool { return m.rival(p.Name) })
	if status.Leader != 0 && !split {
		return errors.New("the group has a leader, so there is nothing to take over; varve cluster remove drops a member that is gone")
	}
	return nil
}

// rival reports whether a peer follows another takeover of this node's epoch.
func (m *Member) rival(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	its := m.peers[name].Identity
	return its.Group == m.identity.Group && its.Epoch == m.identity.Epoch && its.Lineage != m.identity.Lineage
}

// yieldToLaterEpoch stops this node for good once a peer runs an epoch that a takeover began after its own.
func (m *Member) yieldToLaterEpoch() error {
	id := m.Identity()
	peers, _ := m.Peers()
	later := slices.IndexFunc(peers, func(p PeerStatus) bool { return p.Open && p.Identity.Group == id.Group && p.Identity.Epoch > id.Epoch })
	if later < 0 || id.Stage == replica.Superseded {
		return nil
	}
	m.options.Logger.Error("another node has taken the group over", "peer", peers[later].Name, "epoch", peers[later].Identity.Epoch)
	id.Stage = replica.Superseded
	return errors.Join(m.giveUpStore(), m.forgetDoubt(), m.setIdentity(id))
}
