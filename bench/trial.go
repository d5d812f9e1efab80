//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	bodyBytes = 1024
	queues    = 8 // what mqadmin gives a new topic

	// A warm-up cycle is a short round. The JIT has settled when its threads have
	// taken less than settledJITShare of a core for settledCycles in a row.
	warmupPhaseMessages = 40_000
	settledJITShare     = 0.03
	settledCycles       = 3

	// A leader refuses a send when a follower stalls. A few are reported; more end the run.
	replicatedRefusedShareMax = 0.01
)

// phase is one kind of load. A round runs the chosen ones, in order, on a topic of its own.
type phase struct {
	key      string // in -phases
	name     string
	inFlight int           // sends; 0 pulls what the round has stored
	warmup   time.Duration // its length in a warm-up cycle; the JIT learns from calls, not from waiting
}

var allPhases = []phase{
	{"send-1", "Send, 1 in flight", 1, 250 * time.Millisecond},
	{"send-256", "Send, 256 in flight", 256, 1500 * time.Millisecond},
	{"pull", "Pull, 32 a request", 0, 500 * time.Millisecond},
}

// sample is one measurement of one phase.
type sample struct {
	phase string
	loadgen.Result
	usage
}

// trial is everything measured in one life of one broker.
type trial struct {
	broker string
	ready  time.Duration
	// Idle before any load, and after all of it. Idle CPU is taken from the second:
	// RocketMQ 5.5.0 spins one thread for its first ten seconds.
	fresh, rested usage
	warmup        warmup
	rounds        [][]sample // by round, then by phase
	stored        int64
}

type warmup struct {
	cycles    int
	compiling bool // the JIT had not settled by the end
}

// roundLimits bound each phase of a round.
type roundLimits struct {
	duration time.Duration // 0 in a warm-up, where each phase has its own
	settle   time.Duration
	messages int64
}

// driver puts load on a deployment.
type driver struct {
	*deployment
	broker broker
	opts   options
	leader int              // the node that takes the load
	sent   map[string]tally // by topic
}

// runTrial measures b on a fresh store. With warmupCycles 0 it warms up until the JIT has settled.
func runTrial(ctx context.Context, opts options, work workspace, b broker, syncDelay time.Duration, warmupCycles int) (t trial, err error) {
	log.Printf("%s, %s: starting", b.name(), describeSyncs(syncDelay))
	if err := work.awaitCalm(ctx, opts); err != nil {
		return t, err
	}
	err = work.deploy(ctx, syncDelay, func(deployed *deployment) (err error) {
		d := driver{deployment: deployed, broker: b, opts: opts, sent: map[string]tally{}}
		t, err = d.measure(ctx, warmupCycles)
		return err
	})
	return t, err
}

func (d *driver) measure(ctx context.Context, warmupCycles int) (t trial, err error) {
	opts := d.opts
	t.broker = d.broker.name()
	if t.ready, err = d.bringUp(ctx); err != nil {
		return t, err
	}
	if t.fresh, err = d.rest(ctx); err != nil {
		return t, err
	}
	if t.warmup, err = d.warmUp(ctx, warmupCycles, opts.warmup*time.Duration(d.broker.layout().nodes)); err != nil {
		return t, fmt.Errorf("warm-up: %w", err)
	}
	// What the warm-up left to do is not the first phase's cost.
	if err := sleep(ctx, opts.settle); err != nil {
		return t, err
	}
	for round := 1; round <= opts.rounds; round++ {
		samples, err := d.runRound(ctx, roundLimits{opts.duration, opts.settle, opts.maxMessages})
		if err != nil {
			return t, fmt.Errorf("round %d: %w", round, err)
		}
		for _, s := range samples {
			log.Printf("  round %d, %-20s %8.0f/s, p50 %v, %.2f µs of CPU a message, %.0f%% of it JIT",
				round, s.phase+":", s.Rate, s.P50.Round(time.Microsecond), s.perMessage(s.cpu), 100*s.jit.Seconds()/s.cpu.Seconds())
		}
		t.rounds = append(t.rounds, samples)
	}
	for _, count := range d.sent {
		t.stored += count.acknowledged
	}
	if t.rested, err = d.rest(ctx); err != nil {
		return t, err
	}
	return t, d.checkReplication(ctx)
}

func (d *driver) rest(ctx context.Context) (usage, error) {
	return d.meter(func() error { return sleep(ctx, d.opts.idle) })
}

// bringUp returns the time from exec until a new producer would find the broker, with all its replicas.
func (d *driver) bringUp(ctx context.Context) (time.Duration, error) {
	start := time.Now()
	if err := d.broker.launch(ctx, d.deployment); err != nil {
		return 0, err
	}
	err := d.await(ctx, func(ctx context.Context) (err error) {
		d.leader, err = d.broker.findLeader(ctx)
		return err
	})
	ready := time.Since(start)
	if err == nil {
		log.Printf("  %s leads, as process %d", nodeName(d.leader), d.find(nodeName(d.leader)).cmd.Process.Pid)
	}
	return ready, err
}

// warmUp runs the given number of cycles or, if that is 0, until the JIT has settled or limit has passed.
func (d *driver) warmUp(ctx context.Context, cycles int, limit time.Duration) (warmup, error) {
	var w warmup
	start, quiet := time.Now(), 0
	for w.cycles < cycles || cycles == 0 && quiet < settledCycles && time.Since(start) < limit {
		samples, err := d.runRound(ctx, roundLimits{messages: warmupPhaseMessages})
		if err != nil {
			return w, err
		}
		var jit, elapsed time.Duration
		for _, s := range samples {
			jit, elapsed = jit+s.jit, elapsed+s.elapsed
		}
		share := jit.Seconds() / elapsed.Seconds()
		if quiet++; share >= settledJITShare {
			quiet = 0
		}
		w = warmup{cycles: w.cycles + 1, compiling: quiet < min(w.cycles+1, settledCycles)}
		log.Printf("  warm-up %d: JIT took %.0f%% of a core", w.cycles, 100*share)
	}
	return w, nil
}

func (d *driver) runRound(ctx context.Context, limits roundLimits) ([]sample, error) {
	topic := fmt.Sprintf("bench-%03d", len(d.sent)+1)
	create := loadgen.CreateTopic
	if d.opts.suite == suiteGRPC {
		create = createGRPCTopic
	}
	if err := create(ctx, brokerAddress(d.leader), topic, queues); err != nil {
		return nil, err
	}
	var samples []sample
	var syncWait time.Duration
	if d.broker.waitsForSync() {
		syncWait = d.syncDelay
	}
	var refusedShareMax float64
	if d.broker.layout() != lone {
		refusedShareMax = replicatedRefusedShareMax
	}
	for _, p := range d.opts.phases {
		s, err := d.runPhase(ctx, p, topic, limits)
		if s.Failed() > 0 {
			log.Printf("  %s: refused: %v", p.name, s.Failures)
		}
		// A cold DLedger group times out sends for a while.
		if warming := limits.duration == 0; err == nil && (!warming || refusedShareMax == 0) {
			err = s.check(p, syncWait, refusedShareMax)
		}
		if err == nil && p.inFlight > 0 {
			d.sent[topic] = tally{d.sent[topic].acknowledged + s.Messages, d.sent[topic].refused + s.Failed()}
			err = checkStored(ctx, d.leader, topic, d.sent[topic])
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		samples = append(samples, s)
	}
	return samples, nil
}

func (d *driver) runPhase(ctx context.Context, p phase, topic string, limits roundLimits) (s sample, err error) {
	s.phase = p.name
	duration := cmp.Or(limits.duration, p.warmup)
	s.usage, err = d.meter(func() (err error) {
		if d.opts.suite == suiteGRPC {
			s.Result, err = d.runGRPCPhase(ctx, p, topic, limits.messages, duration)
		} else if p.inFlight > 0 {
			s.Result, err = loadgen.Send(ctx, loadgen.SendOptions{
				Broker: brokerAddress(d.leader), Topic: topic, Queues: queues, BodyBytes: bodyBytes,
				InFlight: p.inFlight, Connections: d.opts.connections, Count: limits.messages, Duration: duration,
			})
		} else {
			s.Result, err = loadgen.Pull(ctx, loadgen.PullOptions{
				Broker: brokerAddress(d.leader), Topic: topic, Queues: queues,
				Connections: d.opts.connections, Duration: duration, Repeat: true,
			})
		}
		if err != nil {
			return err
		}
		return sleep(ctx, limits.settle)
	})
	return s, err
}

// perMessage spreads cpu over the sample's messages, in microseconds.
func (s sample) perMessage(cpu time.Duration) float64 {
	return cpu.Seconds() * 1e6 / float64(s.Messages)
}
