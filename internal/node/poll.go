package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/peer"
	"github.com/varvemq/varve/internal/replica"
)

const (
	methodStatus = "status"
	methodJoin   = "join"
	// pollPatience is how long a peer has to answer a small call.
	pollPatience = time.Second
)

// PeerStatus is what a node says of itself.
type PeerStatus struct {
	Name    string    `json:"name"`
	Address string    `json:"address"`
	Clients Addresses `json:"clients"`
	// Identity has only a Node while its Group is 0.
	Identity replica.Identity `json:"identity"`
	Listed   []config.Peer    `json:"listed,omitempty"`
	// Ack and InSyncMin hold while it leads. The two nodes of a pair can differ in them.
	Ack       config.AckMode `json:"ack"`
	InSyncMin int            `json:"inSyncMin"`
	// Held is false only if no entry can ever have been committed with this node's help, as far as its disk knows.
	Held bool `json:"held"`
	// Open says that its store runs; the rest of the fields need that.
	Open         bool           `json:"open"`
	Replica      replica.Status `json:"replica"`
	OutOfSpace   string         `json:"outOfSpace,omitempty"`
	Pressed      bool           `json:"pressed,omitempty"` // it needs the leader to seal early
	Health       Health         `json:"health"`
	Conflict     string         `json:"conflict,omitempty"`
	SendsRefused string         `json:"sendsRefused,omitempty"` // on the leader
	Waiting      string         `json:"waiting,omitempty"`
}

// Status returns what this node tells its peers.
func (m *Member) Status() PeerStatus {
	s := PeerStatus{Listed: m.options.Config.Peers, Ack: m.options.Config.Ack, InSyncMin: m.options.Config.InSyncMin}
	s.Name, s.Address = m.Self()
	m.mu.Lock()
	store := m.store
	s.Clients, s.Identity, s.Waiting = m.addresses, m.identity, m.waiting
	s.Conflict = m.conflict
	if s.Held = s.Identity.Group != 0; !s.Held {
		s.Identity.Node = m.nextID
	}
	m.mu.Unlock()
	s.Health = m.health(s.Identity.Lineage)
	if s.Open = store != nil && store.err() == nil; s.Open {
		s.Replica, s.Health.Sealed = store.replica.Status(), store.SealedHealth()
		s.Held = s.Replica.Last > 0
		if err := store.Broker.SendsRefused(); err != nil && s.Replica.Leading {
			s.SendsRefused = err.Error()
		}
		s.Pressed = store.pressed()
		if err := store.space.LocalRefusal(); err != nil {
			s.OutOfSpace = err.Error()
		}
	}
	return s
}

// Peers returns the answers to the last poll, by name, and why each other node gave none that counts.
func (m *Member) Peers() (answers []PeerStatus, refusals map[string]string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	answers = slices.Grow(answers, len(m.peers))
	for _, name := range slices.Sorted(maps.Keys(m.peers)) {
		answers = append(answers, m.peers[name])
	}
	return answers, m.refusals
}

// others returns every node that the settings or the log name, but this one; and any leader that peers follow,
// which may have joined since either was written.
func (m *Member) others() []config.Peer {
	self, _ := m.Self()
	all := slices.Clone(m.options.Config.Peers)
	members := slices.Clone(m.membership().Members)
	for _, p := range m.knownContacts().Others {
		members = append(members, replica.Member{Name: p.Name, Address: p.Address})
	}
	peers, _ := m.Peers()
	for _, p := range peers {
		if leader := p.Replica.ByID(p.Replica.Leader); leader != nil && m.stranger(p) == "" {
			members = append(members, *leader)
		}
	}
	for _, member := range members {
		if !slices.ContainsFunc(all, func(p config.Peer) bool { return p.Name == member.Name }) && member.Name != "" && (member.ID == 0 || member.ID != m.Identity().Node) {
			all = append(all, config.Peer{Name: member.Name, Address: member.Address, NonVoter: member.NonVoter})
		}
	}
	return slices.DeleteFunc(all, func(p config.Peer) bool { return p.Name == self })
}

// Poll asks every other node for its status.
func (m *Member) Poll(ctx context.Context) {
	others := m.others()
	answers, errs := make([]PeerStatus, len(others)), make([]error, len(others))
	var asking sync.WaitGroup
	for i, other := range others {
		ask := func() { answers[i], errs[i] = m.askStatus(ctx, other.Address) }
		if m.options.Manual {
			ask()
		} else {
			asking.Go(ask)
		}
	}
	asking.Wait()

	peers, refusals := map[string]PeerStatus{}, map[string]string{}
	var refusing []string
	for i, other := range others {
		if errors.Is(errs[i], peer.ErrRefused) {
			refusing = append(refusing, other.Name)
		}
		if errs[i] == nil && answers[i].Name != other.Name {
			errs[i] = fmt.Errorf("the node at %s calls itself %q", other.Address, answers[i].Name)
		}
		if errs[i] != nil {
			refusals[other.Name] = errs[i].Error()
			continue
		}
		answers[i].Address = other.Address
		if peers[other.Name] = answers[i]; m.stranger(answers[i]) != "" {
			refusals[other.Name] = m.stranger(answers[i])
		}
	}
	m.mu.Lock()
	before := m.refusals
	m.peers, m.refusals, m.refusing = peers, refusals, refusing
	m.mu.Unlock()
	for i, other := range others {
		// A peer that stays out of reach fails in several ways by turns, which are no news.
		answered := errs[i] == nil || answers[i].Name != "" || errors.Is(errs[i], peer.ErrRefused)
		if now, was := refusals[other.Name], before[other.Name]; now != "" && now != was && (was == "" || answered) && ctx.Err() == nil {
			m.options.Logger.Warn("a peer is out of reach or refused", "peer", other.Name, "error", now)
		}
	}
	if len(others) > 0 {
		m.announce()
	}
}

// stranger says why a node that answered is no part of this node's group, if it is not.
func (m *Member) stranger(p PeerStatus) string {
	switch own, its := m.Identity(), p.Identity; {
	case own.Group == 0 || !p.Held:
	case its.Group != own.Group:
		return fmt.Sprintf("%s holds the log of another group (%016x, not %016x): of the two, move away the store that does not belong here", p.Name, its.Group, own.Group)
	case its.Epoch == own.Epoch && its.Lineage != own.Lineage:
		return fmt.Sprintf("%s follows another takeover of epoch %d: run varve cluster promote on the side to keep", p.Name, own.Epoch)
	}
	return ""
}

func (m *Member) askStatus(ctx context.Context, address string) (status PeerStatus, err error) {
	err = m.call(ctx, pollPatience, address, methodStatus, nil, &status)
	return status, err
}

func (m *Member) call(ctx context.Context, patience time.Duration, address, method string, request, answer any) error {
	if m.options.Network == nil {
		return errors.New("this node has no network")
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	data, err := json.Marshal(request)
	if err == nil {
		data, err = m.options.Network.Call(ctx, address, method, data)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

// kin returns the peers that answered and are in this node's epoch.
func (m *Member) kin() []PeerStatus {
	peers, _ := m.Peers()
	lineage := m.Identity().Lineage
	return slices.DeleteFunc(peers, func(p PeerStatus) bool { return p.Identity.Lineage != lineage || lineage == 0 })
}

// polledLeader returns the peer that leads the latest epoch and term of this node's group, or of the only
// group there is if this node has none yet.
func (m *Member) polledLeader() (leader *PeerStatus) {
	peers, _ := m.Peers()
	own := m.Identity()
	for _, p := range peers {
		if own.Group == 0 && p.Held {
			own.Group = p.Identity.Group
		} else if p.Held && p.Identity.Group != own.Group && m.Identity().Group == 0 {
			return nil
		}
	}
	for i, p := range peers {
		its := p.Identity
		if its.Group != own.Group || !p.Replica.Leading || its.Epoch < own.Epoch || m.stranger(p) != "" {
			continue
		}
		if leader == nil || its.Epoch > leader.Identity.Epoch || its.Epoch == leader.Identity.Epoch && p.Replica.Term > leader.Replica.Term {
			leader = &peers[i]
		}
	}
	return leader
}
