package replica

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/metrics"
)

const (
	// QuickSync is the lag below which one more sync costs less than waiting for another batch does.
	QuickSync = time.Millisecond
	// A write of this size takes as long as a quick sync, so the next one is made while it is synced.
	overlapBytesMin = 192 << 10
)

// An entry passes three stages: write, sync, apply. Each has a goroutine, so under load one batch is
// applied and answered while the next is synced. But a wake-up costs more than most steps do, so a stage
// with nothing else to do runs the next one itself. Raft has no goroutine: whoever has news for it steps it.
type pipeline struct {
	writer, syncer, applier stage

	fail    func(error)
	halted  atomic.Bool
	closing chan struct{}
	running sync.WaitGroup
	syncs   *metrics.Histogram

	// Guarded by Replica.mu.
	syncLag   time.Duration
	syncEnded time.Time

	// Each of these belongs to one stage.
	appending []commitlog.Entry
	applying  []commitlog.Entry
	applyPos  commitlog.Pos
}

type stage struct {
	busy   chan struct{} // full while its step runs; a wait for a mutex would stop the clock of a synctest bubble
	wakeUp chan struct{}
}

func (s *stage) wake() {
	select {
	case s.wakeUp <- struct{}{}:
	default:
	}
}

func (p *pipeline) init(fail func(error)) {
	p.fail, p.closing, p.syncs = fail, make(chan struct{}), metrics.NewHistogram(metrics.LatencyBounds)
	for _, s := range []*stage{&p.writer, &p.syncer, &p.applier} {
		s.busy, s.wakeUp = make(chan struct{}, 1), make(chan struct{}, 1)
	}
}

// Syncs returns the nanoseconds that each sync of the log has taken.
func (p *pipeline) Syncs() metrics.Distribution { return p.syncs.Read() }

// Wake says that the machine has something to propose. It never blocks.
func (p *pipeline) Wake() { p.writer.wake() }

func (r *Replica) start() {
	for s, turn := range map[*stage]func(){&r.writer: r.writeTurn, &r.syncer: r.syncTurn, &r.applier: r.applyTurn} {
		r.running.Go(func() { repeat(s.wakeUp, r.closing, turn) })
	}
	r.running.Go(func() {
		ticker := time.NewTicker(TickInterval)
		defer ticker.Stop()
		repeat(ticker.C, r.closing, r.Tick)
	})
}

func repeat[T any](on <-chan T, until <-chan struct{}, turn func()) {
	for {
		select {
		case <-on:
			turn()
		case <-until:
			return
		}
	}
}

func (p *pipeline) stop() {
	close(p.closing)
	p.running.Wait()
}

// Step names a stage of the pipeline.
type Step int

// The steps that Work takes.
const (
	Write Step = iota
	Sync
	Apply
)

// Work takes one step of a Manual replica. Any order of steps is one that its goroutines could have taken.
func (r *Replica) Work(step Step) {
	switch step {
	case Write:
		r.run(&r.writer, r.write)
	case Sync:
		r.run(&r.syncer, r.sync)
	case Apply:
		r.run(&r.applier, r.apply)
	}
}

// Due reports whether a step has anything to do.
func (r *Replica) Due(step Step) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.halted.Load():
		return false
	case step == Write:
		return len(r.toWrite) > 0 || r.lead != nil && r.mayPropose() && r.machine.Waiting()
	case step == Sync:
		return len(r.toSync) > 0
	}
	return len(r.toApply) > 0 || r.unsettled()
}

// run takes one step of a stage. A failed sync is never retried: the kernel may have dropped the dirty
// pages, and would call the next one a success.
func (p *pipeline) run(s *stage, step func() error) {
	s.busy <- struct{}{}
	defer func() { <-s.busy }()
	if p.halted.Load() {
		return
	}
	if err := step(); err != nil {
		p.halt(err)
	}
}

func (p *pipeline) halt(err error) {
	if !p.halted.Swap(true) {
		p.fail(err)
	}
}

func (r *Replica) writeTurn() {
	r.mu.Lock()
	lag, ended := r.syncLag, r.syncEnded
	r.mu.Unlock()
	if !r.overlaps {
		r.machine.Gather(lag, ended)
	}
	before := r.log.End().Pos
	r.run(&r.writer, r.write)
	if r.overlaps || lag < QuickSync && r.log.End().Pos-before >= overlapBytesMin {
		r.syncer.wake()
	} else {
		r.syncTurn()
	}
}

func (r *Replica) syncTurn() {
	r.run(&r.syncer, r.sync)
	r.mu.Lock()
	write, apply := len(r.toWrite) > 0, len(r.toApply) > 0 || r.unsettled()
	r.mu.Unlock()
	if write {
		r.writer.wake()
	}
	if apply && (write || r.machine.Waiting()) {
		r.applier.wake()
	} else if apply {
		r.applyTurn()
	}
}

func (r *Replica) applyTurn() { r.run(&r.applier, r.apply) }
