package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

const (
	// TendInterval is how often Tend should be called.
	TendInterval = 200 * time.Millisecond
	// More than rebuildsMax rebuilds of the index within rebuildWindow mean that rebuilding does not help.
	rebuildsMax   = 3
	rebuildWindow = 10 * time.Minute
	// A repair is tried mendsMax times beside a leader before the store is given up for a fill.
	mendsMax = 25
	// A node that has no open store looks for room on a full disk at most this often.
	roomInterval = 2 * time.Second
)

// Tend takes the next step towards being a whole member: it polls the peers, and founds, joins, fills, mends or
// reopens the store. A fill can take long. An error is final: the node must be closed.
func (m *Member) Tend(ctx context.Context) error {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return nil
	}
	began := time.Now()
	if m.closed || began.Before(m.roomDue) {
		return nil
	}
	err := m.tend(ctx)
	if !disk.IsFull(err) || m.failedStore() != nil || m.Store() != nil {
		return err
	}
	// Each step may be begun again, as after a crash. A long fill is not repeated at once.
	m.roomDue = time.Now().Add(max(roomInterval, 4*time.Since(began)))
	m.wait(fmt.Sprintf("this node waits for disk space: %v", err))
	return nil
}

func (m *Member) tend(ctx context.Context) error {
	if err := m.reap(); err != nil {
		return err
	}
	m.Poll(ctx)
	if err := m.yieldToLaterEpoch(); err != nil || ctx.Err() != nil {
		return err
	}
	switch id, store := m.Identity(), m.Store(); {
	case id.Group == 0:
		return m.foundOrJoin(ctx)
	case id.Stage == replica.Suspect, id.Stage == replica.Superseded:
		return m.rejoin(ctx)
	case id.Stage == replica.Vacating:
		return m.vacate()
	case id.Stage == replica.Filling:
		return m.refill(ctx)
	case m.doubt != nil:
		return m.resolveDoubt(ctx)
	case store != nil:
		return m.tendStore(ctx, store)
	case m.failedStore() == nil:
		return m.open(ctx)
	}
	return nil // it has just failed
}

// reap closes a store that has failed, and returns the failure unless the group or a rebuild can mend it.
func (m *Member) reap() error {
	store := m.failedStore()
	if store == nil {
		return nil
	}
	cause, id := store.failure, m.Identity()
	behind, isBehind := errors.AsType[*replica.BehindError](cause)
	switch {
	case errors.Is(cause, replica.ErrAmnesia):
		id.Stage = replica.Suspect
	case isBehind:
		id.Stage, id.FillTo, id.KeepsVote = replica.Filling, behind.LeaderStart, true
	case errors.Is(cause, state.ErrDamaged), errors.Is(cause, commitlog.ErrCorrupt) && len(m.others()) > 0:
		now := m.options.Now()
		m.rebuilds = append(slices.DeleteFunc(m.rebuilds, func(at time.Time) bool { return now.Sub(at) > rebuildWindow }), now)
		if len(m.rebuilds) > rebuildsMax {
			return fmt.Errorf("giving up after %d rebuilds: %w", rebuildsMax, cause)
		}
		m.options.Logger.Error("restarting the store to mend it", "error", cause)
		_ = m.closeStore() // it repeats the cause
		return nil
	default:
		return cause
	}
	m.options.Logger.Error("this replica will be filled again from its peers", "error", cause)
	_ = m.closeStore() // it repeats the cause
	return m.setIdentity(id)
}

func (m *Member) closeStore() error {
	m.mu.Lock()
	store := m.store
	m.store = nil
	m.mu.Unlock()
	if store == nil {
		return nil
	}
	m.announce()
	members := store.replica.Status().Membership
	m.mu.Lock()
	m.members, m.conflict = members, ""
	m.mu.Unlock()
	return store.Close()
}

// giveUpStore closes a store that is about to be replaced or reopened, so that damage found on the way out is no failure.
func (m *Member) giveUpStore() error {
	err := m.closeStore()
	if errors.Is(err, state.ErrDamaged) || errors.Is(err, commitlog.ErrCorrupt) || errors.Is(err, replica.ErrAmnesia) ||
		errors.As(err, new(*replica.BehindError)) {
		return nil
	}
	return err
}

// open opens the store. What peers could make good becomes a doubt, and not an error.
func (m *Member) open(ctx context.Context) error {
	store, err := openStore(ctx, m.options, m.Identity(), hooks{changed: m.announce, self: m.Self, resolve: m.resolve, damaged: m.noteDamage, kin: m.kin})
	if err == nil {
		m.mu.Lock()
		m.store, m.identity, m.waiting = store, store.identity, ""
		m.mu.Unlock()
		m.announce()
		return nil
	}
	_, inLog := errors.AsType[*logError](err)
	damage, damaged := errors.AsType[*commitlog.DamageError](err)
	lost := errors.Is(err, commitlog.ErrCorrupt) || inLog && errors.Is(err, fs.ErrNotExist) ||
		errors.Is(err, replica.ErrAmnesia) || errors.Is(err, state.ErrBeyondRebuild)
	if !lost || len(m.others()) == 0 {
		return err
	}
	if m.doubt = err; damaged && !inLog {
		m.damage = damage
	}
	m.wait(fmt.Sprintf("this replica needs its peers before it can start: %v; if they can have no leader, "+
		"run varve cluster promote on one that is whole", err))
	return nil
}

// resolveDoubt repairs the range that keeps the store from opening, or else starts again under a new id.
func (m *Member) resolveDoubt(ctx context.Context) (err error) {
	if o := m.options; m.damage != nil {
		if m.mendable == nil {
			if m.mendable, _, err = commitlog.Open(o.FS, logDir(o.Config), logOptions(o.Config, m.Identity(), nil)); err != nil {
				return err
			}
			m.offerLog(m.mendable)
		}
		if mended, err := m.mend(ctx, m.mendable, m.damage); err != nil {
			return err
		} else if mended {
			return errors.Join(m.forgetDoubt(), m.open(ctx))
		}
		// Rejoining gives up this log, which may have the only sound copy of something that the others have to repair.
		if m.polledLeader() != nil {
			m.failedMends++
		}
		if m.failedMends < mendsMax {
			return nil
		}
	}
	return m.rejoin(ctx)
}

func (m *Member) forgetDoubt() error {
	log := m.mendable
	if m.doubt, m.damage, m.mendable, m.failedMends = nil, nil, nil, 0; log == nil {
		return nil
	}
	m.offerLog(nil)
	return log.Close()
}

// tendStore looks after a running store's place in the group.
func (m *Member) tendStore(ctx context.Context, store *Store) error {
	if m.findConflict(store); store.err() != nil {
		return nil
	}
	status, id := store.replica.Status(), m.Identity()
	if err := m.keepContacts(status.Membership); err != nil && !disk.IsFull(err) { // the next pass tries again
		return err
	}
	name, address := m.Self()
	self, leader := status.ByID(id.Node), m.polledLeader()
	misnamed := self != nil && (self.Name != name || self.Address != address)
	m.compareHealth(store)
	m.watchReplicasSpace(store, status)
	m.tendHistory(store, status)
	if err := m.dropEarlier(store); err != nil {
		return err
	}
	switch {
	case status.Last == 0 && status.Leader == 0 && m.foundingFailed():
		return m.startOver()
	case status.AwaitsPeer:
		m.consultSlave(store)
		return nil
	case status.Leading && misnamed:
		if err := store.replica.Admit(replica.Member{ID: id.Node, Name: name, Address: address}, true); err != nil && !errors.Is(err, replica.ErrPending) {
			m.wait(fmt.Sprintf("this node cannot take the name %s: %v", name, err))
			return nil
		}
	case leader == nil || status.Leading || leader.Replica.Applied < status.Applied:
	case leader.Replica.ByID(id.Node) == nil && m.vouchedFor(status, id.Node):
	case leader.Replica.ByID(id.Node) == nil:
		return m.rejoin(ctx)
	case misnamed:
		if _, err := m.askToJoin(ctx, leader, id.Node); err != nil {
			m.wait(err.Error())
			return nil
		}
	}
	m.wait("")
	return nil
}

// consultSlave lets a restarted master lead once a slave has shown that it was not promoted.
func (m *Member) consultSlave(store *Store) {
	peers, _ := m.Peers()
	id := m.Identity()
	peers = slices.DeleteFunc(peers, func(p PeerStatus) bool {
		unread := p.Held && !p.Open && p.Identity.Stage == replica.Whole && p.Waiting == "" // it is still starting
		return unread || m.stranger(p) != "" || p.Identity.Group == id.Group && p.Identity.Epoch > id.Epoch
	})
	if len(peers) == 0 {
		m.wait("this master has restarted, and waits to hear that its slave was not promoted; if the slave is gone, run varve cluster promote here")
		return
	}
	store.replica.Permit()
	m.wait("")
}

// watchReplicasSpace refuses sends while too few replicas have room, so that their reserve is left for positions and expiry.
func (m *Member) watchReplicasSpace(store *Store, status replica.Status) {
	roomy, needed, cause := status.Voters(), status.Voters()/2+1, ""
	both := status.Pair() && m.options.Config.Ack != config.AckLeader
	for _, p := range m.kin() {
		if member := status.ByID(p.Identity.Node); status.Leading && p.OutOfSpace != "" && member != nil && (member.Votes || both) {
			if roomy--; roomy < needed {
				cause = fmt.Sprintf("on the replica %s, %s", p.Name, p.OutOfSpace)
			}
		}
	}
	store.space.RefuseForReplicas(cause)
	store.space.PressForReplicas(slices.ContainsFunc(m.kin(), func(p PeerStatus) bool { return p.Pressed }))
}
