package node

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/archive"
	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// fullDiskPatience is how long a shutdown waits for space on a disk that has none.
const fullDiskPatience = 10 * time.Second

var errClosed = errors.New("the store is closing")

// Store is a broker and all that it stands on, without the network.
type Store struct {
	Broker *broker.Broker

	options    Options
	identity   replica.Identity
	hooks      hooks
	news       chan struct{}
	findings   []string // of recovery
	healing    storeHealing
	volumes    []broker.Volume
	space      *broker.Space
	backlog    backlogNote
	log        *commitlog.Log
	state      *state.Store
	replica    *replica.Replica
	sealed     *reader.Sealed
	reader     *reader.Reader
	mover      *tier.Mover
	archive    *archive.Job
	reconciler *reconcile.Reconciler
	meter      tier.Meter
	closers    []io.Closer // in the order opened
	upkeep

	closed   chan struct{}
	failOnce sync.Once
	failed   chan struct{}
	failure  error // set before failed is closed
}

// hooks ties a store to the member that opened it. None may block.
type hooks struct {
	changed func()
	self    func() (name, address string)
	resolve func(replica.Member) string
	damaged func(*commitlog.DamageError)
	kin     func() []PeerStatus
}

// noMember is the hooks of a store that is opened by itself.
var noMember = hooks{changed: func() {}, self: func() (_, _ string) { return "", "" }}

// OpenStore locks the directory, recovers what is in it or founds a new store, and returns once its broker
// serves. It is for tests that need neither ports nor peers; a node has a Member. Ending ctx ends a wait for disk space.
func OpenStore(ctx context.Context, o Options) (*Store, error) {
	o = o.withDefaults()
	lock, err := claimRoot(o)
	if err != nil {
		return nil, err
	}
	identity, err := identify(o, lock)
	var s *Store
	if err == nil {
		s, err = openStore(ctx, o, identity, noMember)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	s.closers = slices.Insert(s.closers, 0, io.Closer(lock))
	return s, nil
}

func newStore(o Options, identity replica.Identity, h hooks) *Store {
	return &Store{options: o, identity: identity, hooks: h, failed: make(chan struct{}), closed: make(chan struct{}), news: make(chan struct{}, 1)}
}

// openStore opens the store in a directory that the caller has locked.
func openStore(ctx context.Context, o Options, identity replica.Identity, h hooks) (*Store, error) {
	s, err := tryToOpen(ctx, o, identity, h)
	if errors.Is(err, state.ErrDamaged) { // a part that starts after the index has met it, and the index is now condemned
		o.Logger.Error("restarting the store to mend it", "error", err)
		s, err = tryToOpen(ctx, o, identity, h)
	}
	return s, err
}

func tryToOpen(ctx context.Context, o Options, identity replica.Identity, h hooks) (*Store, error) {
	s := newStore(o, identity, h)
	if err := s.open(ctx); err != nil {
		if s.fail(err); s.Broker != nil {
			s.Broker.Fail(s.failure)
		}
		_ = s.closeParts()    // they repeat err
		return nil, s.failure // the first cause, of which err may be only an echo
	}
	s.startUpkeep()
	return s, nil
}

func (s *Store) open(ctx context.Context) error {
	o := s.options
	// Opening the log repairs it, and a store that is refused must be left as it was.
	if err := state.CheckFormat(state.Options{FS: o.FS, Root: o.Config.RootDir, Group: s.identity.Group}); err != nil {
		return err
	} else if err := replica.CheckVoteFormat(o.FS, o.Config.RootDir); err != nil {
		return err
	}
	if err := s.watchSpace(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, s.abortWaits)()
	if err := s.recover(); err != nil {
		return err
	}
	if err := s.openReader(); err != nil {
		return err
	}
	s.Broker = broker.Start(broker.Parts{
		Config: o.Config, Log: s.log, State: s.state, Replica: s.replica, Epoch: s.identity.Epoch, Changed: s.changed,
		Reader: s.reader,
		Space:  s.space, Now: o.Now, Logger: o.Logger, LogLevel: o.LogLevel, Findings: s.findings,
	})
	if err := s.openArchive(); err != nil {
		return err
	}
	if err := s.openMover(ctx); o.Manual || err != nil {
		return err
	}
	go s.failBrokerWithStore()
	for len(s.replica.Status().Members) == 1 && !s.Broker.Serving() && s.err() == nil {
		<-s.news
	}
	return s.err()
}

// changed says that the leader, the members or the store's health has changed.
func (s *Store) changed() {
	select {
	case s.news <- struct{}{}:
	default:
	}
	s.hooks.changed()
}

// Replica returns the store's member of its Raft group.
func (s *Store) Replica() *replica.Replica { return s.replica }

// Log returns the commit log, for checks.
func (s *Store) Log() *commitlog.Log { return s.log }

// State returns the applied state, for checks.
func (s *Store) State() *state.Store { return s.state }

// fail records the first failure of any part. It may be called under any part's lock.
func (s *Store) fail(err error) {
	s.failOnce.Do(func() {
		s.failure = err
		close(s.failed)
		s.changed()
	})
}

func (s *Store) failBrokerWithStore() {
	select {
	case <-s.failed:
		s.Broker.Fail(s.failure)
	case <-s.closed:
	}
}

// Failed is closed once a write or sync has failed, or the index is found damaged. Close then says which.
func (s *Store) Failed() <-chan struct{} { return s.failed }

func (s *Store) err() error {
	select {
	case <-s.failed:
		return s.failure
	default:
		return nil
	}
}

// Close answers the writes in flight, checkpoints, and releases the directory.
func (s *Store) Close() error {
	defer time.AfterFunc(fullDiskPatience, s.abortWaits).Stop()
	if s.err() != nil {
		s.abortWaits()
	}
	s.publishLast(true)
	s.stopBroker()
	s.stopUpkeep()
	var err error
	if s.err() == nil {
		err = errors.Join(s.Mark(), s.Checkpoint())
	}
	err = errors.Join(err, s.closeParts())
	return cmp.Or(s.err(), err)
}

// stopBroker waits for the writes in flight. In a group that ends, because a leader that commits nothing steps down.
func (s *Store) stopBroker() {
	if s.options.Manual || s.err() != nil {
		s.Broker.Fail(cmp.Or(s.err(), errClosed))
		return
	}
	_ = s.Broker.Stop() // those who waited have been told, and a failure of the store is reported by Close
}

func (s *Store) closeParts() (err error) {
	close(s.closed)
	for _, part := range slices.Backward(s.closers) {
		err = errors.Join(err, part.Close())
	}
	return err
}
