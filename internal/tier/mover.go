// Package tier moves history along: from the hot log to cold objects, on to the tier, and out when it is no longer
// owed. Every step reads, writes an object, and only then changes a catalog, so a crash anywhere leaves only litter.
package tier

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	// blockBytesMax keeps the read of one message cheap. Larger blocks compress little better.
	blockBytesMax = 256 << 10
	// defaultObjectBytes is large enough for requests to cost little, and small enough to build in memory.
	defaultObjectBytes = 32 << 20
)

// Parts are what a mover is made from.
type Parts struct {
	Config config.Config
	Log    *commitlog.Log
	State  *state.Store
	Reader *reader.Reader
	Sealed *reader.Sealed
	Broker *broker.Broker
	Space  *broker.Space
	Meter  *Meter // may be nil
	// Home is this store's directory in the tier.
	Home   string
	Group  uint64
	Epoch  uint64
	Now    func() time.Time
	Logger *slog.Logger
	// Go, if not nil, starts a goroutine that the store waits for when it closes. Without it, each step does all its work itself.
	Go func(func())
	// ObjectBytes, if not 0, is the size at which an object is full.
	ObjectBytes int
}

// Mover takes the steps. Those of the cold layer are for one goroutine at a time, and so are those of the tier.
// A step that fails has lost nothing, and may be taken again.
type Mover struct {
	Parts
	stores [2]blob.Store
	limits object.Limits

	sealing  sealing
	uploads  uploads
	rests    [2]rest
	cramped  atomic.Pointer[cramped]
	shapes   [2]map[state.ObjectID]shape // what the last look for merges saw
	building [2]turn                     // held from an object's first byte until a catalog has all its blocks
	unsound  sync.Map                    // the *reader.ObjectError of each object that waits for a repair, by its id
	filling  atomic.Bool                 // peers may yet supply what is in no layer

	readBacks readBacks
	scrub     tierScrub

	lastPackers [2]*Packer // guarded by building

	place     place
	manifests manifests
	troubles  sync.Map // the Trouble of each job that fails

	// What Reconcile met, for the Filler.
	unreadable  []blob.Info
	lostAtStart string

	mu      sync.Mutex
	damaged map[state.QueueKey]time.Time // since when a message of each could not be read
	wanted  []state.Span                 // what that has held up, until the peers are asked for it
}

// New returns a mover. Call Reconcile before anything reads the cold layer.
func New(p Parts) *Mover {
	if p.Meter == nil {
		p.Meter = new(Meter)
	}
	t := p.Config.Tier
	m := &Mover{Parts: p, stores: p.Sealed.Stores, damaged: map[state.QueueKey]time.Time{}, limits: object.Limits{
		BlockMessages: min(t.BlockMessages, t.HeldMessagesMax), BlockBytes: int(min(t.BlockBytes, blockBytesMax)), ObjectBytes: defaultObjectBytes,
	}}
	m.building = [2]turn{make(turn, 1), make(turn, 1)}
	if p.ObjectBytes > 0 {
		m.limits.ObjectBytes = p.ObjectBytes
	}
	return m
}

// Tiered reports whether there is a tier.
func (m *Mover) Tiered() bool { return m.stores[state.Tier] != nil }

// TendCold seals what is due, merges, and deletes what the cold layer need not keep. more says that work is left.
func (m *Mover) TendCold(ctx context.Context) (more bool, err error) {
	m.dropIdlePackers()
	return m.unlessResting(state.Cold, 0, func() (bool, error) { return m.tendCold(ctx) })
}

func (m *Mover) tendCold(ctx context.Context) (more bool, err error) {
	// Space is freed before any is taken.
	err = errors.Join(m.Evict(ctx), m.collectCold(ctx))
	sealed, sealErr := m.Seal(ctx)
	merged, mergeErr := m.Merge(ctx, state.Cold)
	return sealed || merged, errors.Join(err, m.awaitRoom(sealErr), m.awaitRoom(mergeErr), m.collectCold(ctx))
}

// TendTier merges, and deletes what the tier need not keep, if this node leads. more says that work is left.
// An object that died at or after entry horizon stays, because a manifest may name it.
func (m *Mover) TendTier(ctx context.Context, horizon uint64) (more bool, err error) {
	if !m.Tiered() || !m.Broker.Serving() {
		return false, nil
	}
	return m.unlessResting(state.Tier, horizon, func() (bool, error) { return m.tendTier(ctx, horizon) })
}

func (m *Mover) tendTier(ctx context.Context, horizon uint64) (more bool, err error) {
	merged, err := m.Merge(ctx, state.Tier)
	collected, collectErr := m.collectTier(ctx, horizon)
	return merged || collected, errors.Join(err, collectErr)
}

// call bounds one request to a layer's store.
func (m *Mover) call(ctx context.Context, l state.Layer, request func(context.Context, blob.Store) error) error {
	if l == state.Cold {
		return request(context.WithoutCancel(ctx), m.stores[l])
	}
	ctx, cancel := context.WithTimeout(ctx, m.Config.Tier.Timeout)
	defer cancel()
	return request(ctx, m.stores[l])
}
