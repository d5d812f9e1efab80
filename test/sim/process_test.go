//go:build !race

package sim

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/replica"
)

var errEnded = errors.New("the process has ended")

var stepNames = [...]string{replica.Write: "write", replica.Sync: "sync", replica.Apply: "apply"}

// process is one life of a node. It does by events what a node's goroutines do.
type process struct {
	*machine
	member *node.Member
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup // that use the member, and must end before it is closed

	ended, crashed, diskFailed bool
	stepping, scrubbing        bool
	scheduled                  [len(stepNames)]bool

	// As last observed.
	store      *node.Store
	status     replica.Status
	book       *book
	scanned    uint64
	moveRandom *rand.Rand // its own, since a woken move draws from it while the event that woke it goes on
	moveTicket ticket

	unproposed []*send
	replies    []reply

	features    *featureHost
	commitsOpen int
	restless    bool // see oneAtATime
	scheduling  bool // RunDue is about to read the clock
}

func (m *machine) start() {
	p := &process{machine: m}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	o := node.Options{Config: m.config, FS: &quietFS{Disk: m.disk, process: p}, Network: p, Now: p.brokersClock, Manual: true}
	if o.Config.Peers = m.peers; m.peers != nil {
		o.Config.ReplicaName = m.name
	}
	if m.bug == earlyAnswer {
		o.Config.Ack = config.AckLeader
	}
	o.Config.KeyIndex = m.bug != noKeyIndex
	if m.layers != nil {
		o.OpenTier, o.ObjectBytes = p.openTier, m.layers.objectBytes
	}
	if o.OpenArchive = p.openArchive; m.moves() {
		p.moveRandom, p.moveTicket = rand.New(rand.NewPCG(m.random.Uint64(), 0)), m.ticket()
	}
	if m.logs {
		o.Logger = slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: withoutTime}))
	}
	m.note("%v: starts", m)
	was := m.identityOnDisk()
	m.process = p
	m.disk.SetHook(p.beforeDiskOperation)
	if !m.calm && m.trap == nil && m.chance(0.1) {
		m.arm(40)
	}
	var err error
	p.tasks.Add(1) // a process that ends while it opens is closed after that
	p.member, err = node.OpenMember(p.ctx, o)
	if p.tasks.Done(); p.exitOn(err) {
		return
	}
	// A compaction may meet a flipped bit in state/ at once. The member then waits for nothing, and rebuilds it.
	if was.Group != 0 && was.Stage == replica.Whole && m.harm == nil && p.member.Store() == nil && p.member.Status().Waiting != "" {
		m.fail(forgot, "%v cannot open a store that nothing has damaged: %s", m, p.member.Status().Waiting)
	}
	p.settle()

	// No two clocks run at quite the same rate.
	rate := m.between(replica.TickInterval*9/10, replica.TickInterval*11/10)
	p.every(rate, rate, p.tick)
	p.every(node.TendInterval, 4*node.TendInterval, p.tend)
	p.every(node.TendInterval, 2*node.TendInterval, p.scrub)
	p.every(200*ms, 800*ms, p.withStore(p.mark))
	p.every(second, 4*second, p.withStore(p.tidy))
	if p.layers != nil {
		p.every(10*ms, 150*ms, p.moveHistory)
	}
	if p.archive != nil {
		p.every(50*ms, 500*ms, p.stepArchive)
	}
	if p.history != nil {
		p.every(20*ms, 200*ms, p.runDue)
	}
}

func (m *machine) clock() time.Time {
	now := time.Now().Add(m.skew)
	if now.After(m.ledger.latestClock) {
		m.ledger.latestClock = now
	}
	return now
}

func (p *process) brokersClock() time.Time {
	now, scheduling := p.clock(), p.scheduling
	if p.scheduling = false; scheduling && p.bug == fastSchedule {
		return now.Add(100 * ms)
	}
	return now
}

func withoutTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

// Write takes a line of the node's log.
func (p *process) Write(line []byte) (int, error) {
	if !p.ended {
		p.note("%v: log: %s", p, line[:len(line)-1])
	}
	return len(line), nil
}

// exitOn ends the process on an error, as the real one ends, and reports whether it has ended.
func (p *process) exitOn(err error) bool {
	if err != nil && !p.ended {
		if !p.diskFailed {
			p.fail(exited, "%v: %v", p, err)
		}
		p.note("%v: exits", p)
		if p.diskFailed && p.harm != nil { // a repair that only the page cache has would pass for one that holds
			p.end(powerLost)
		} else {
			p.end(killed)
		}
	}
	return p.ended
}

func (p *process) close() {
	defer p.catchPanic()
	defer func() { p.closing-- }()
	if p.layers != nil && p.scrubbing && p.member.Store() != nil {
		p.member.Store().Broker.Fail(errEnded) // a repair of the tier may wait for an entry, and nobody takes the steps any more
	}
	p.block(func() { p.cancel(); p.tasks.Wait() })
	var err error
	if p.member != nil {
		err = p.member.Close()
	}
	if !p.crashed {
		if p.stopping = false; err != nil && !p.diskFailed && p.harm == nil && !p.indexDamage && !errors.Is(err, errEnded) &&
			!errors.As(err, new(*replica.BehindError)) {
			p.fail(exited, "closing %v: %v", p, err)
		}
	}
}

// awake waits out a start or a pause, and reports whether the process still runs.
func (p *process) awake() bool {
	for !p.ended && !p.over && p.member == nil { // Pebble sleeps between its tries at a damaged table
		p.sleep(100 * ms)
	}
	for !p.ended && p.now() < p.pausedUntil {
		p.sleep(min(p.pausedUntil-p.now(), 500*ms))
	}
	return !p.ended && !p.over
}

// soon runs an event of this process, and then looks at what it did.
func (p *process) soon(delay time.Duration, event func()) {
	p.after(delay, func() {
		if p.awake() {
			event()
			p.settle()
		}
	})
}

func (p *process) every(low, high time.Duration, event func()) {
	p.after(p.between(0, low), func() {
		for ; p.awake(); p.sleep(p.between(low, high)) {
			event()
			p.settle()
		}
	})
}

// task runs a call on the member that may wait for the network, and that ending the process interrupts.
func (p *process) task(call func(context.Context) error) (err error) {
	p.tasks.Add(1)
	p.block(func() {
		defer p.tasks.Done()
		err = call(p.ctx)
	})
	return err
}

// request runs a call on the broker that waits for the log. It has no outcome if the process ends meanwhile.
func (p *process) request(call func() error) (err error) {
	p.soon(0, func() {}) // to notice what it proposes
	if p.block(func() { err = call() }); p.ended {
		return errEnded
	}
	return err
}

func (p *process) withStore(event func(*node.Store)) func() {
	return func() {
		if store := p.member.Store(); store != nil && p.now() >= p.stalledUntil {
			event(store)
		}
	}
}

func (p *process) tick() {
	if store := p.member.Store(); store != nil {
		store.Replica().Tick()
	}
}

func (p *process) tend() { p.exitOn(p.task(p.member.Tend)) }

func (p *process) scrub() {
	lacking := p.storeWithGaps()
	p.scrubbing = true
	_ = p.task(func(ctx context.Context) error { p.member.Scrub(ctx); return nil })
	if p.scrubbing = false; p.ended {
		return
	}
	if store := p.member.Store(); store != nil && store == lacking && store.SealedHealth().Whole && store.SealedHealth().Missing == 0 {
		p.count("layers: fills of sealed history", p)
	}
	if mismatch := p.member.Status().Health.Mismatch; mismatch != "" {
		p.fail(diverged, "%v reports: %s", p, mismatch)
	}
}

// Upkeep that fails has failed the store, which Tend finds.
func (p *process) mark(store *node.Store) {
	if synced := store.Log().Synced(); store.Mark() == nil && !p.ended {
		p.marked = synced.Pos
	}
}

func (p *process) tidy(store *node.Store) {
	switch store.MeasureSpace(); p.random.IntN(6) {
	case 0:
		_ = store.Save()
	case 1:
		_ = store.Checkpoint()
	default:
		p.oneAtATime(func() { _ = p.request(store.Broker.Expire) })
		if start := store.Log().Start(); p.awake() && p.member.Store() == store && store.Release() == nil && store.Log().Start() != start {
			p.count("releases of segments", p)
		}
	}
}

// settle checks what an event has done, and schedules the steps that it has made due.
func (p *process) settle() {
	if p.ended || p.over {
		return
	}
	if synctest.Wait(); p.ended { // for callers that the event has woken, which may spring a trap
		return
	}
	p.observe()
	p.takeReplies()
	if p.store == nil {
		return
	}
	for step := range replica.Step(len(stepNames)) {
		if !p.scheduled[step] && p.store.Replica().Due(step) {
			p.schedule(step)
		}
	}
}

func (p *process) schedule(step replica.Step) {
	delay := p.between(0, 2*ms)
	if p.chance(0.05) {
		delay = p.between(0, 80*ms)
	}
	if step != replica.Apply {
		delay += max(0, p.stalledUntil-p.now())
	}
	p.scheduled[step] = true
	p.soon(delay, func() {
		p.scheduled[step] = false
		if store := p.member.Store(); store != nil && store == p.store {
			p.work(step)
		}
	})
}

func (p *process) work(step replica.Step) {
	r, log := p.store.Replica(), p.store.Log()
	end, before := log.End(), r.Status()
	p.stepping = true
	if r.Work(step); p.moves() {
		synctest.Wait() // for a move that it has woken
	}
	if p.stepping = false; p.ended {
		return
	}
	after := r.Status()
	p.note("%v: %s; last %d, synced %d, applied %d", p, stepNames[step], after.Last, log.Synced().Index, after.Applied)
	if step != replica.Write {
		return
	}
	if term, err := log.Term(end.Index); log.End().Index < end.Index || err == nil && term != end.Term {
		p.count("truncations", p)
		p.marked = 0
	}
	if after.Last > before.Last { // all that waited has become one entry
		for _, sent := range p.unproposed {
			sent.entry = entryID{p.book, after.Term, after.Last}
		}
		p.unproposed = nil
	}
}

func (p *process) serving() bool { return p.status.Leading && p.store.Broker.Serving() }
