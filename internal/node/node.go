// Package node is the one place that wires the parts of a running Varve together.
package node

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/peer"
	"github.com/varvemq/varve/internal/state"
)

const (
	// drainPatience is how long a shutdown waits for clients to take their last replies.
	drainPatience = 10 * time.Second
	// failedClosePatience keeps a failed disk from keeping the process alive.
	failedClosePatience = 5 * time.Second
)

// Options says what to run, and on what. Only Config is needed.
type Options struct {
	Config config.Config
	FS     disk.FS
	Now    func() time.Time // the source of store times and lock leases
	Listen ListenFunc
	Logger *slog.Logger
	// LogLevel, if not nil, is the level that Logger obeys.
	LogLevel *slog.LevelVar
	// Ready is called once, when the ports are open. A lone broker serves by then; see /readyz for a group.
	Ready func(Addresses)
	// RoleChanged is called after Ready, one call at a time, with each new role of a node that has a peer address.
	RoleChanged func(Role)
	// Network reaches the node's peers. Run makes one over TCP if it is nil.
	Network peer.Network
	// OpenTier and OpenArchive are blob.Open, unless faults are to be injected.
	OpenTier, OpenArchive func(config.Place, disk.FS) (blob.Store, error)
	// ObjectBytes, if not 0, is the size at which a sealed object is full.
	ObjectBytes int
	// Manual starts no goroutine and waits for no clock, so that a simulation can take every step itself.
	Manual bool
	// ManualLayers leaves only the steps of sealing, compaction, the tier and the archive to the caller.
	ManualLayers bool
}

func (o Options) withDefaults() Options {
	if o.FS == nil {
		o.FS = disk.OS()
	}
	if o.OpenArchive == nil {
		o.OpenArchive = blob.Open
	}
	if o.OpenTier == nil {
		o.OpenTier = blob.Open
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Listen == nil {
		o.Listen = listenTCP
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return o
}

// running is a member with its ports, for the life of the process.
type running struct {
	member    *Member
	options   *Options // its Config has the ports' real numbers
	addresses Addresses
	started   time.Time

	certs    *certs.Keeper
	peerPort peerPort
	routes   *routes
	door     *door
	grpcDoor *grpcDoor
	servers  []server

	stopping chan struct{} // closed as shutdown begins
	failed   chan error    // holds the first reason to stop
	life     context.Context
	loops    sync.WaitGroup
}

// Run serves until ctx ends, then hands the lead over, drains, checkpoints and returns nil. It returns an error
// if the node cannot start or its disk fails.
func Run(ctx context.Context, o Options) error {
	o = o.withDefaults()
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	r := &running{options: &o, started: time.Now(), stopping: make(chan struct{}), failed: make(chan error, 1), life: life}
	var err error
	if r.certs, err = certs.Open(o.Config.TLS, o.Logger); err != nil {
		return err
	}
	r.makeTransport()
	defer r.closePeerPort()
	if r.member, err = OpenMember(ctx, o); err != nil {
		return err
	}
	if err := r.startServers(); err != nil {
		return errors.Join(err, r.member.Close())
	}
	r.background(r.tend)
	r.background(r.scrub)
	if file := o.Config.Auth.File; file != nil {
		r.background(func(ctx context.Context) { file.Watch(ctx, o.Logger) })
	}
	r.background(r.door.watch)
	r.background(r.certs.Watch)
	if o.Ready != nil {
		o.Ready(r.addresses)
	}
	if o.RoleChanged != nil {
		r.background(r.reportRoles)
	}

	select {
	case <-ctx.Done():
		o.Logger.Info("shutting down")
	case err = <-r.failed:
	}
	close(r.stopping)
	return r.shutDown(err, end)
}

// background runs a loop whose context ends once the clients are gone, before the store is closed.
func (r *running) background(loop func(context.Context)) {
	r.loops.Go(func() { loop(r.life) })
}

// fail ends Run with an error.
func (r *running) fail(err error) {
	select {
	case r.failed <- err:
	default:
	}
}

// notReady says why /readyz fails, or is empty.
func (r *running) notReady() string {
	select {
	case <-r.stopping:
		return "this node is shutting down"
	default:
		return r.member.View().NotReady
	}
}

func (r *running) tend(ctx context.Context) {
	ticker := time.NewTicker(TendInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		err := r.member.Tend(ctx)
		if _, address := r.member.Self(); err == nil && address != "" {
			err = r.openPeerPort(address)
		}
		if err != nil {
			r.fail(err)
			return
		}
		var failed <-chan struct{}
		if store := r.member.heldStore(); store != nil {
			failed = store.Failed()
		}
		select {
		case <-ticker.C:
		case <-failed:
		case <-ctx.Done():
		}
	}
}

func (r *running) scrub(ctx context.Context) {
	ticker := time.NewTicker(TendInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.member.Scrub(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// shutDown sees the clients off, ends the loops and closes the store. A failed disk is waited for only briefly.
func (r *running) shutDown(cause error, endLoops func()) error {
	store := r.member.heldStore()
	var failed <-chan struct{}
	if store != nil {
		failed = store.Failed()
		defer time.AfterFunc(fullDiskPatience, store.abortWaits).Stop()
	}
	stopped := make(chan error, 1)
	go func() {
		if store != nil {
			store.publishLast(false)
		}
		r.stepAside()
		r.stopServers()
		endLoops()
		r.loops.Wait()
		stopped <- r.member.Close()
	}()
	var err error
	select {
	case err = <-stopped:
	case <-failed:
		select {
		case err = <-stopped:
		case <-time.After(failedClosePatience):
			err = store.failure
		}
	}
	switch {
	case cause == nil && errors.Is(err, state.ErrDamaged):
		r.options.Logger.Warn("the index will be rebuilt on the next start", "error", err)
		return nil
	case errors.Is(cause, err):
		return cause // closing a failed store repeats its failure
	}
	return errors.Join(cause, err)
}
