package node

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/peer"
	"github.com/varvemq/varve/internal/replica"
)

// Member is a node's place in its group, without the network. It outlives its store, which it founds, fills,
// reopens and replaces as the group requires. A lone broker is a member too, of a group of one.
type Member struct {
	options Options
	lock    *storeLock
	healing memberHealing
	audit   *audit.Log

	// turn is held for a pass of Tend, a takeover or Close, and guards what follows.
	turn        chan struct{}
	closed      bool
	doubt       error                  // why the store on disk cannot be opened, until a peer has helped
	damage      *commitlog.DamageError // the doubt, if repairing one range may end it
	mendable    *commitlog.Log         // open while there is such damage
	aside       *commitlog.Log         // open while this node is filled
	compared    map[string]comparison
	rebuilds    []time.Time
	roomDue     time.Time // see Tend
	failedMends int

	mu        sync.Mutex // guards what follows; never held across a call to the store
	identity  replica.Identity
	nextID    uint64 // the Raft id under which this node would found or rejoin
	store     *Store
	members   replica.Membership // as the store last had them
	contacts  contacts
	peers     map[string]PeerStatus
	refusals  map[string]string // why a peer's answer does not count, by its name
	addresses Addresses
	conflict  string   // with a peer; see findConflict
	refusing  []string // the peers that run, but refuse to talk
	waiting   string

	newsMu sync.Mutex
	news   chan struct{}
}

// OpenMember locks the directory and, if it can without help, opens the store. Tend does the rest.
// Ending ctx ends a wait for disk space.
func OpenMember(ctx context.Context, o Options) (*Member, error) {
	o = o.withDefaults()
	lock, err := claimRoot(o)
	if err != nil {
		return nil, err
	}
	m := &Member{options: o, lock: lock, turn: make(chan struct{}, 1), nextID: replica.NewID(), news: make(chan struct{})}
	m.audit = audit.Open(o.FS, o.Config.RootDir, o.Config.ReplicaName, o.Config.AuditLogBytes, o.Logger)
	if len(o.Config.Peers) <= 1 {
		m.identity, err = identify(o, lock)
	} else if m.identity, err = replica.ReadIdentity(o.FS, o.Config.RootDir); errors.Is(err, fs.ErrNotExist) {
		err = checkUnused(o)
	}
	if m.members.Members = m.identity.Founders; err == nil {
		m.contacts, err = readContacts(o)
	}
	if stage := m.identity.Stage; err == nil && m.identity.Group != 0 && (stage == replica.Whole || stage == replica.TakingOver) {
		if err = m.open(ctx); err == nil {
			err = m.checkName()
		}
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Close ends the pass of Tend in progress, whose context the caller has ended, and closes the store.
func (m *Member) Close() error {
	m.turn <- struct{}{}
	defer func() { <-m.turn }()
	m.closed = true
	m.withdrawAside()
	m.audit.Close()
	return errors.Join(m.closeStore(), m.forgetDoubt(), m.lock.Close())
}

// Store returns the open store, or nil. It may be closed at any time after.
func (m *Member) Store() *Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.store == nil || m.store.err() != nil {
		return nil
	}
	return m.store
}

// Identity returns who this node is. Its Group is 0 until it has founded or joined one.
func (m *Member) Identity() replica.Identity {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.identity
}

func (m *Member) setIdentity(id replica.Identity) error {
	if err := id.Write(m.options.FS, m.options.Config.RootDir); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.identity = id; id.Node == m.nextID {
		m.nextID = replica.NewID()
	}
	return nil
}

// Advertise sets the addresses that peers give clients for this node.
func (m *Member) Advertise(a Addresses) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addresses = a
}

// Changed returns a channel that is closed when View may next have changed. Take it before calling View.
func (m *Member) Changed() <-chan struct{} {
	m.newsMu.Lock()
	defer m.newsMu.Unlock()
	return m.news
}

// announce may be called under any lock.
func (m *Member) announce() {
	m.newsMu.Lock()
	defer m.newsMu.Unlock()
	close(m.news)
	m.news = make(chan struct{})
}

// wait records why the node cannot go on yet, and logs each new reason. An empty one ends the wait.
func (m *Member) wait(reason string) {
	m.mu.Lock()
	repeated := m.waiting == reason
	m.waiting = reason
	m.mu.Unlock()
	if !repeated && reason != "" {
		m.options.Logger.Warn(reason)
	}
}

// Receive implements peer.Handler.
func (m *Member) Receive(from peer.Origin, message *raftpb.Message) {
	if store := m.Store(); store != nil {
		store.replica.Receive(from, message)
	}
}

// Answer implements peer.Handler.
func (m *Member) Answer(method string, request []byte) ([]byte, error) {
	switch method {
	case methodStatus:
		return json.Marshal(m.Status())
	case methodAudit:
		return m.answerAudit(request)
	case methodJoin:
		return m.answerJoin(request)
	}
	return m.answerHealing(method, request)
}

// heldStore returns the store, even if it has failed.
func (m *Member) heldStore() *Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.store
}

func (m *Member) failedStore() *Store {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.store != nil && m.store.err() != nil {
		return m.store
	}
	return nil
}
