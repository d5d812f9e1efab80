//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	inFlight       = 256
	smallBodyBytes = 64

	// patience is how long a broker may deliver nothing before the rest counts as missing.
	patience = 20 * time.Second

	// A broker is quiet once it has taken less than quietShare of a core, its JIT aside, for quietWindow.
	quietShare   = 0.5
	quietWindow  = 250 * time.Millisecond
	quietTimeout = 5 * time.Second
)

// address is where a lone broker listens.
var address = brokerAddress(0)

// station is one life of a lone broker, under the loads of the features and scale suites.
type station struct {
	*deployment
	broker  broker
	opts    options
	warming bool // loads overlap, so nothing waits for quiet or is profiled
	topics  atomic.Int64

	mu     sync.Mutex
	faults map[string]loadgen.Faults // RocketMQ's, by load
}

// figure is one measurement of one load.
type figure struct {
	messages int64
	lost     int64         // those among them that never arrived
	span     time.Duration // the time that the others took
	usage
	disturbed bool // the broker was still busy with earlier work when it began
}

func (f figure) rate() float64      { return float64(f.messages-f.lost) / f.span.Seconds() }
func (f figure) cpuMicros() float64 { return f.cpu.Seconds() * 1e6 / float64(f.messages) }

func (s *station) isVarve() bool {
	_, is := s.broker.(varve)
	return is
}

// withStation gives use a broker that is ready, on a fresh store.
func withStation(ctx context.Context, opts options, work workspace, b broker, syncDelay time.Duration, use func(*station) error) error {
	if err := work.awaitCalm(ctx, opts); err != nil {
		return err
	}
	return work.deploy(ctx, syncDelay, func(d *deployment) error {
		s := &station{deployment: d, broker: b, opts: opts, faults: map[string]loadgen.Faults{}}
		if err := b.launch(ctx, d); err != nil {
			return err
		}
		if err := s.awaitReady(ctx); err != nil {
			return err
		}
		return use(s)
	})
}

// awaitReady returns once the broker has a route and has taken a write.
func (s *station) awaitReady(ctx context.Context) error {
	return s.await(ctx, func(ctx context.Context) error {
		if _, err := s.broker.findLeader(ctx); err != nil {
			return err
		}
		return loadgen.CreateGroup(ctx, address)
	})
}

// newLoad creates a topic, and returns the sends that fill it.
func (s *station) newLoad(ctx context.Context, bodyBytes int, count int64) (loadgen.SendOptions, error) {
	topic := fmt.Sprintf("bench-%03d", s.topics.Add(1))
	load := loadgen.SendOptions{Broker: address, Topic: topic, Queues: queues, BodyBytes: bodyBytes, InFlight: inFlight, Count: count}
	return load, loadgen.CreateTopic(ctx, address, topic, queues)
}

// step meters work, and what the broker goes on doing because of it.
func (s *station) step(ctx context.Context, name string, work func() error) (usage, error) {
	return s.record(ctx, name, func() error {
		if err := work(); err != nil {
			return err
		}
		return s.awaitQuiet(ctx)
	})
}

// record meters work alone, and profiles it if asked to.
func (s *station) record(ctx context.Context, name string, work func() error) (usage, error) {
	stopProfile, err := s.startProfile(ctx, name)
	if err != nil {
		return usage{}, err
	}
	used, err := s.meter(work)
	if err = errors.Join(err, stopProfile()); err != nil {
		return used, fmt.Errorf("%s: %w", name, err)
	}
	return used, nil
}

func (s *station) awaitQuiet(ctx context.Context) error {
	for start := time.Now(); !s.warming && time.Since(start) < quietTimeout; {
		if quiet, err := s.isQuiet(ctx); quiet || err != nil {
			return err
		}
	}
	return nil
}

func (s *station) isQuiet(ctx context.Context) (bool, error) {
	used, err := s.meter(func() error { return sleep(ctx, quietWindow) })
	return (used.cpu - used.jit).Seconds() < quietShare*used.elapsed.Seconds(), err
}

// unrefused makes any refusal an error.
func unrefused(result loadgen.Result, err error) (loadgen.Result, error) {
	if err == nil && result.Failed() > 0 {
		err = fmt.Errorf("the broker refused requests: %v", result.Failures)
	}
	return result, err
}

// fill makes plain sends, and checks that they are stored.
func fill(ctx context.Context, load loadgen.SendOptions) error {
	sent, err := unrefused(loadgen.Send(ctx, load))
	if err != nil {
		return err
	}
	return checkStored(ctx, 0, load.Topic, tally{acknowledged: load.First + sent.Messages})
}

// audit reads a topic back, which should hold count messages, each once and stored no earlier than it was due.
func (s *station) audit(ctx context.Context, name, topic string, count int64) error {
	ledger, err := loadgen.NewLedger(0, count)
	if err != nil {
		return err
	}
	if _, err := unrefused(loadgen.Pull(ctx, loadgen.PullOptions{Broker: address, Topic: topic, Queues: queues, Visit: ledger.NoteStored})); err != nil {
		return err
	}
	return s.judge(name, count, ledger.Faults())
}

// judge ends the run at any fault of Varve's. RocketMQ's are reported, unless they leave nothing to measure.
func (s *station) judge(name string, count int64, found loadgen.Faults) error {
	if found == (loadgen.Faults{}) {
		return nil
	}
	problem := fmt.Errorf("%s: of %d messages, %v", name, count, found)
	if s.isVarve() || found.Unknown > 0 || found.Missing > count/2 && !s.warming {
		return problem
	}
	log.Printf("  %v", problem)
	if !s.warming {
		s.mu.Lock()
		defer s.mu.Unlock()
		sum := s.faults[name]
		s.faults[name] = loadgen.Faults{Missing: sum.Missing + found.Missing, Repeated: sum.Repeated + found.Repeated, Early: sum.Early + found.Early}
	}
	return nil
}
