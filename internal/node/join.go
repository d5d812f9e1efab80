package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/replica"
)

type joinRequest struct {
	Lineage uint64         `json:"lineage,string"`
	Member  replica.Member `json:"member"`
	// Tip is the last entry that the node has applied, if its store is open.
	Tip commitlog.Cursor `json:"tip"`
}

type joinAnswer struct {
	// AdmittedAt is an applied entry at which the group has the member, or 0 if that is yet to be committed.
	AdmittedAt uint64 `json:"admittedAt"`
	Removed    bool   `json:"removed,omitempty"`
}

func (m *Member) answerJoin(data []byte) ([]byte, error) {
	var request joinRequest
	if err := json.Unmarshal(data, &request); err != nil {
		return nil, err
	}
	store, node := m.Store(), request.Member
	if store == nil || request.Lineage != store.identity.Lineage {
		return nil, replica.ErrNotLeader
	} else if node.ID == 0 || node.Name == "" || node.Address == "" {
		return nil, errors.New("a member needs an id, a name and an address")
	} else if self := store.replica.Status().ByID(store.identity.Node); self == nil || self.Name == "" {
		return json.Marshal(joinAnswer{}) // a broker that was alone names itself first
	}
	if store.diverges(request.Tip) {
		return nil, errors.New(divergence(node.Name))
	}
	// Two nodes that were given one name would otherwise take each other's place for ever.
	members := store.replica.Status().Membership
	if namesake := members.ByName(node.Name); namesake != nil && members.ByID(node.ID) == nil && node.Address != namesake.Address && node.Address != m.resolve(*namesake) {
		return nil, fmt.Errorf("%s is at %s, not at %s: give this node a name of its own", node.Name, namesake.Address, node.Address)
	}
	listed := m.options.Config.Peers
	at := slices.IndexFunc(listed, func(p config.Peer) bool { return p.Name == node.Name })
	node.NonVoter = at >= 0 && (listed[at].NonVoter || len(listed) == 2) // in a pair, whoever leads is the master
	switch err := store.replica.Admit(node, at >= 0); {
	case err == nil:
		return json.Marshal(joinAnswer{AdmittedAt: store.replica.Status().Applied})
	case errors.Is(err, replica.ErrPending), errors.Is(err, replica.ErrRemoved):
		return json.Marshal(joinAnswer{Removed: errors.Is(err, replica.ErrRemoved)})
	default:
		return nil, err
	}
}

func (m *Member) askToJoin(ctx context.Context, leader *PeerStatus, node uint64) (answer joinAnswer, err error) {
	request := joinRequest{Lineage: leader.Identity.Lineage, Member: replica.Member{ID: node}}
	request.Member.Name, request.Member.Address = m.Self()
	if store := m.Store(); store != nil && store.identity.Lineage == request.Lineage {
		request.Tip = store.replica.Status().Tip()
	}
	if err = m.call(ctx, pollPatience, leader.Address, methodJoin, request, &answer); err == nil && answer.Removed {
		err = replica.ErrRemoved
	}
	if err != nil {
		err = fmt.Errorf("the leader, %s, does not admit this node: %w", leader.Name, err)
	}
	return answer, err
}

// rejoin asks for a place under a new id. Only once a majority of the others has committed that, and so has
// shown that it needs nothing from this node, is this node's log set aside.
func (m *Member) rejoin(ctx context.Context) error {
	leader := m.polledLeader()
	if leader == nil {
		if m.doubt == nil {
			m.wait("this node must join its group under a new id, and waits for the others to have a leader; " +
				"if they cannot, run varve cluster promote on the one that is furthest along")
		}
		return nil
	}
	m.mu.Lock()
	old, node := m.identity, m.nextID
	m.mu.Unlock()
	answer, err := m.askToJoin(ctx, leader, node)
	if err != nil {
		m.wait(err.Error())
	}
	if answer.Removed && m.Store() != nil {
		m.doubt = err
		return m.giveUpStore()
	} else if answer.AdmittedAt == 0 {
		return nil
	}

	if err := errors.Join(m.giveUpStore(), m.forgetDoubt()); err != nil {
		return err
	}
	if old.Group != 0 {
		if err := m.retireLog(old); err != nil {
			return err
		}
	}
	id := leader.Identity
	id.Node, id.Stage, id.FillTo, id.KeepsVote = node, replica.Filling, answer.AdmittedAt, false
	m.options.Logger.Info("joined the group under a new id", "leader", leader.Name, "epoch", id.Epoch)
	if err := m.setIdentity(id); err != nil {
		return err
	}
	return m.refill(ctx)
}

// retireLog first marks the store, so that a crash cannot leave half a log that passes for a whole one.
func (m *Member) retireLog(old replica.Identity) error {
	m.withdrawAside()
	if old.Stage != replica.Superseded {
		old.Stage = replica.Superseded
		if err := m.setIdentity(old); err != nil {
			return err
		}
	}
	m.labelCold(old)
	return m.setAside(old)
}

// refill replaces this node's files with a copy from its peers, and then opens them.
func (m *Member) refill(ctx context.Context) error {
	id, o := m.Identity(), m.options
	m.offerAside()
	sources := slices.DeleteFunc(m.kin(), func(p PeerStatus) bool { return !p.Open || p.Replica.Applied < id.FillTo })
	if id.FillTo > 0 && len(sources) == 0 {
		m.wait(fmt.Sprintf("this replica is to be filled, and waits for a peer that has entry %d", id.FillTo))
		return nil
	}
	if err := errors.Join(m.discard(), m.lock.makeLogDirs()); err != nil {
		return err
	}
	var end commitlog.Cursor
	if id.FillTo == 0 {
		if err := commitlog.Create(o.FS, logDir(o.Config), unwatchedLogOptions(o, id)); err != nil {
			return err
		}
	} else {
		m.wait("this replica is being filled from its peers")
		var whole bool
		var err error
		if end, whole, err = m.fill(ctx, id, sources); disk.IsFull(err) {
			return fmt.Errorf("there is no room to fill this replica; make some, or delete what is set aside %q: %w", m.asideDirs(), err)
		} else if err != nil || !whole {
			return err
		}
	}
	err := replica.ResetCommit(o.FS, o.Config.RootDir, end.Index, id.KeepsVote)
	if id.Stage, id.FillTo, id.KeepsVote = replica.Whole, 0, false; errors.Is(err, replica.ErrVoteLost) {
		id.Stage = replica.Suspect
	} else if err != nil {
		return err
	}
	if err := m.setIdentity(id); err != nil || id.Stage != replica.Whole {
		return err
	}
	m.withdrawAside()
	err = m.open(ctx)
	if store := m.Store(); err == nil && store != nil {
		return m.dropEarlier(store)
	}
	return err
}
