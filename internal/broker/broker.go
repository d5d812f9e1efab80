// Package broker says what each request means, whatever protocol it came by. Writes go through the one
// sequencer into the log, and are answered once applied; reads see only what is applied.
package broker

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/metrics"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

// Queue names one queue of a topic.
type Queue struct {
	Topic string
	ID    int32
}

// Parts are what a broker is made from.
type Parts struct {
	Config  config.Config
	Log     *commitlog.Log
	State   *state.Store
	Replica *replica.Replica
	Reader  *reader.Reader
	Space   *Space
	Now     func() time.Time
	Logger  *slog.Logger
	// LogLevel, if not nil, follows the setting in force.
	LogLevel *slog.LevelVar
	// Findings is what recovery has already reported, for Status to show.
	Findings []string
	Epoch    uint64
	// Changed is told when Serving changes, and must not block.
	Changed func()
}

// Broker is safe for concurrent use.
type Broker struct {
	config  config.Config // as the node started: read a key that can change online from Config
	log     *commitlog.Log
	state   *state.Store
	replica *replica.Replica
	reader  *reader.Reader
	space   *Space
	now     func() time.Time
	logger  *slog.Logger
	epoch   uint64
	changed func()

	settings liveSettings
	gate     *auth.Gate
	seq      *sequencer
	held     heldPulls
	members  members
	filters  filterCache

	alarms       alarms
	rounds       chan struct{} // full while a round is decided; guards roundSerial
	roundSerial  int64         // the last batch with a round's records
	expiring     chan struct{} // full while messages are expired; guards parkedSweeps
	parkedSweeps map[state.QueueKey]int64
	holds        []Hold
	producers    producers
	halves       halfClaims
	pops         waitingPops
	popsAtWork   chan struct{}
	popTurn      atomic.Uint32
	tally        tally
	meter        *metrics.Meter
	counting     bool // enableRequestMetrics
	sampler      sampler

	findingsMu sync.Mutex
	findings   []string
}

// Start starts the replica. The broker takes writes whenever that leads; see Serving.
func Start(p Parts) *Broker {
	b := &Broker{
		config: p.Config, log: p.Log, state: p.State, replica: p.Replica, reader: p.Reader, space: p.Space, epoch: p.Epoch, changed: p.Changed,
		now: p.Now, logger: p.Logger, findings: p.Findings[:min(len(p.Findings), findingsMax)],
	}
	b.held.init(p.Config.HeldPullsMax)
	b.gate = auth.NewGate(p.Config.Auth, p.Config.ClusterName, p.State)
	b.members.init(p.Config.Memory.Fit(membersBytesMax))
	b.pops.init(p.Config.HeldPullsMax)
	b.alarms.init()
	b.expiring, b.parkedSweeps = make(chan struct{}, 1), map[state.QueueKey]int64{}
	b.rounds, b.popsAtWork = make(chan struct{}, 1), make(chan struct{}, popsAtWorkMax)
	b.seq = &sequencer{wake: p.Replica.Wake, async: p.Config.Flush == config.AsyncFlush, leaderAck: p.Config.Ack == config.AckLeader}
	b.settings.logLevel = p.LogLevel
	b.inForce()
	b.meter, b.counting = metrics.NewMeter(p.Config.Metrics.SeriesMax, time.Now()), p.Config.Metrics.Requests
	b.seq.sends = b.meter.Sends
	p.Replica.Start(machine{b.seq, b})
	return b
}

// Serving reports whether this node leads its group and takes writes.
func (b *Broker) Serving() bool { return b.seq.serving.Load() }

// Drain answers every held pull and waiting pop and holds no more, so that connections can finish.
func (b *Broker) Drain() {
	b.held.drain()
	b.pops.drain()
}

// Stop refuses new writes, and returns once those already accepted are answered.
func (b *Broker) Stop() error {
	b.Drain()
	b.seq.stop(errStopping)
	return b.seq.settle()
}

// Fail answers every write in flight with an error: the store has failed, and they may or may not be in it.
func (b *Broker) Fail(cause error) {
	failure := refuse(Internal, "the store failed, so this write may or may not be stored: %v", cause)
	b.seq.stop(failure)
	b.seq.abandon(failure, failure)
	b.Drain()
}
