package broker

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Heartbeats are the only shared state outside the log, so their size is bounded here. A member and each of
// its subscriptions count memberBytes, besides their text and compiled filters.
const (
	membersBytesMax     = 128 << 20
	peerMembersBytesMax = 8 << 20
	memberBytes         = 256
)

// members tracks who is in each group. Membership belongs to a connection.
type members struct {
	mu     sync.RWMutex
	groups map[string]*liveGroup
	peers  map[Peer]*livePeer
	bytes  int
	limit  int
}

type memberKey struct {
	peer     Peer
	clientID string
}

type member struct {
	client        Client
	consumer      Consumer
	subscriptions []*compiled
	seen          time.Time
	bytes         int
}

type liveGroup struct {
	members map[memberKey]*member
	latest  Consumer // as the newest heartbeat has it
	// subscriptions is, for each topic that any member takes, the newest version among them.
	subscriptions map[string]*compiled
}

type livePeer struct {
	groups map[string]int // the number of its clients in each
	bytes  int
}

// change is a group whose members must divide their queues again.
type change struct {
	group string
	peers []Peer
}

func (m *members) init(limit int) {
	m.groups, m.peers, m.limit = map[string]*liveGroup{}, map[Peer]*livePeer{}, limit
}

// join adds a client to a group, or renews it there. It compiles outside the lock, which every pull needs.
func (b *Broker) join(peer Peer, client Client, consumer Consumer) ([]change, error) {
	slices.SortFunc(consumer.Subscriptions, func(a, b Subscription) int { return cmp.Compare(a.Topic, b.Topic) })
	key, joining := memberKey{peer, client.ID}, &member{client: client, consumer: consumer, seen: b.now()}
	if b.members.renew(key, joining) {
		return nil, nil
	}
	joining.bytes = memberBytes + len(client.ID) + len(client.Language) + len(consumer.Group) + len(consumer.Type) + len(consumer.Model) + len(consumer.From)
	for _, s := range consumer.Subscriptions {
		c := b.compile(s)
		c.broadcast = consumer.broadcasts()
		joining.subscriptions = append(joining.subscriptions, c)
		if joining.bytes += memberBytes + c.bytes(); joining.bytes > peerMembersBytesMax {
			break // it is refused, so the rest need take no memory
		}
	}
	return b.members.admit(key, joining)
}

// renew notes that a member was heard from, and reports whether it asks for the same as before.
func (m *members) renew(key memberKey, heard *member) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.find(heard.consumer.Group, key)
	if previous == nil {
		return false
	}
	previous.seen = heard.seen
	return reflect.DeepEqual(previous.consumer, heard.consumer)
}

func (m *members) find(group string, key memberKey) *member {
	if g := m.groups[group]; g != nil {
		return g.members[key]
	}
	return nil
}

func (m *members) admit(key memberKey, joining *member) ([]change, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	growth, peerBytes := joining.bytes, 0
	previous := m.find(joining.consumer.Group, key)
	if previous != nil {
		growth -= previous.bytes
	}
	if p := m.peers[key.peer]; p != nil {
		peerBytes = p.bytes
	}
	if m.bytes+growth > m.limit || peerBytes+growth > peerMembersBytesMax {
		return nil, refuse(Busy, "group %s cannot be joined: memberships may take %d MiB on a connection and %d MiB in all",
			joining.consumer.Group, peerMembersBytesMax>>20, m.limit>>20)
	}
	group := m.insert(key, joining, growth, previous == nil)
	if topicsChanged := group.refresh(); previous == nil || topicsChanged {
		return group.changed(), nil
	}
	return nil, nil
}

func (m *members) insert(key memberKey, joining *member, growth int, isNew bool) *liveGroup {
	name := joining.consumer.Group
	if m.groups[name] == nil {
		m.groups[name] = &liveGroup{members: map[memberKey]*member{}}
	}
	if m.peers[key.peer] == nil {
		m.peers[key.peer] = &livePeer{groups: map[string]int{}}
	}
	group, peer := m.groups[name], m.peers[key.peer]
	group.members[key], group.latest = joining, joining.consumer
	m.bytes, peer.bytes = m.bytes+growth, peer.bytes+growth
	if isNew {
		peer.groups[name]++
	}
	return group
}

// refresh works out the group's subscriptions, and reports whether its set of topics changed.
func (g *liveGroup) refresh() bool {
	previous := g.subscriptions
	g.subscriptions = map[string]*compiled{}
	for _, member := range g.members {
		for _, s := range member.subscriptions {
			if newest := g.subscriptions[s.Topic]; newest == nil || s.Version > newest.Version {
				g.subscriptions[s.Topic] = s
			}
		}
	}
	return !maps.EqualFunc(previous, g.subscriptions, func(_, _ *compiled) bool { return true })
}

func (g *liveGroup) changed() []change {
	if g.latest.broadcasts() {
		return nil // each member reads every queue
	}
	c := change{group: g.latest.Group}
	for key := range g.members {
		c.peers = append(c.peers, key.peer)
	}
	return []change{c}
}

// evict removes the chosen members of a group. The caller holds mu.
func (m *members) evict(name string, chosen func(memberKey, *member) bool) []change {
	group := m.groups[name]
	if group == nil {
		return nil
	}
	before := len(group.members)
	for key, leaving := range group.members {
		if !chosen(key, leaving) {
			continue
		}
		delete(group.members, key)
		peer := m.peers[key.peer]
		m.bytes, peer.bytes = m.bytes-leaving.bytes, peer.bytes-leaving.bytes
		if peer.groups[name]--; peer.groups[name] == 0 {
			delete(peer.groups, name)
		}
		if len(peer.groups) == 0 {
			delete(m.peers, key.peer)
		}
	}
	switch len(group.members) {
	case 0:
		delete(m.groups, name)
		return nil
	case before:
		return nil
	}
	group.refresh()
	return group.changed()
}

func (m *members) leave(group string, leaving memberKey) []change {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.evict(group, func(key memberKey, _ *member) bool { return key == leaving })
}

func (m *members) disconnect(peer Peer) (changes []change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p := m.peers[peer]; p != nil {
		for group := range p.groups {
			changes = append(changes, m.evict(group, func(key memberKey, _ *member) bool { return key.peer == peer })...)
		}
	}
	return changes
}

func (m *members) dropSilent(since time.Time) (changes []change) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for group := range m.groups {
		changes = append(changes, m.evict(group, func(_ memberKey, member *member) bool { return member.seen.Before(since) })...)
	}
	return changes
}

func (m *members) subscription(group, topic string) *compiled {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if g := m.groups[group]; g != nil {
		return g.subscriptions[topic]
	}
	return nil
}

func (m *members) startsFromTime(group string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.groups[group] != nil && m.groups[group].latest.From == "CONSUME_FROM_TIMESTAMP"
}

func (m *members) membership(name string) (Membership, bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	group := m.groups[name]
	if group == nil {
		return Membership{}, false
	}
	all := Membership{Consumer: group.latest}
	all.Subscriptions = nil
	for _, topic := range slices.Sorted(maps.Keys(group.subscriptions)) {
		all.Subscriptions = append(all.Subscriptions, group.subscriptions[topic].Subscription)
	}
	for _, member := range group.members {
		all.Clients = append(all.Clients, member.client)
	}
	// A client that has reconnected may still have its old connection. Listed twice, it would be dealt
	// queues that nobody reads.
	slices.SortFunc(all.Clients, func(a, b Client) int { return cmp.Compare(a.ID, b.ID) })
	all.Clients = slices.CompactFunc(all.Clients, func(a, b Client) bool { return a.ID == b.ID })
	return all, true
}
