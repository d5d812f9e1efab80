package node_test

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/replica"
)

// stall holds up the syncs of the log, and counts them.
type stall struct {
	syncs  atomic.Int64
	resume func()
}

func isLogSync(op simdisk.Op) bool {
	return op.Kind == simdisk.OpSync && strings.HasSuffix(op.Path, ".seg")
}

func (r *rig) stallSyncs() *stall {
	resumed := make(chan struct{})
	s := &stall{resume: sync.OnceFunc(func() { close(resumed) })}
	r.t.Cleanup(s.resume)
	r.sim.SetHook(func(op simdisk.Op) error {
		if isLogSync(op) {
			s.syncs.Add(1)
			<-resumed
		}
		return nil
	})
	return s
}

// producer sends without waiting, as a connection does.
type producer struct {
	writer        *broker.Writer
	acked, failed atomic.Int64
	lastAddress   atomic.Int64
}

func (r *rig) newProducer() *producer {
	p := new(producer)
	p.writer = r.Broker.NewWriter(p)
	return p
}

func (p *producer) Reply(_ uint64, receipt broker.Receipt, err error) {
	if err != nil {
		p.failed.Add(1)
		return
	}
	p.lastAddress.Store(int64(receipt.Address))
	p.acked.Add(1)
}

func (*producer) Flush() {}

func (p *producer) send(s *broker.Send) error {
	defer p.writer.Flush()
	return p.writer.Send(s, 0)
}

func (r *rig) awaitAcks(p *producer, count int) {
	r.t.Helper()
	r.eventually("every send is answered", func() bool { return p.acked.Load()+p.failed.Load() >= int64(count) })
	r.equal("acknowledged", p.acked.Load(), int64(count))
}

func TestNothingIsDeliveredBeforeItsSync(t *testing.T) {
	inBothFlushModes(t, func(r *rig) {
		r.send(orders, "durable")
		r.ok(r.Broker.CommitAndWait("billing", orders, 0))
		want, stall, p := r.readAll(orders), r.stallSyncs(), r.newProducer()
		r.ok(p.send(newSend(orders, []byte("in the page cache"))))
		r.eventually("its sync begins", func() bool { return stall.syncs.Load() > 0 })
		committer := r.newProducer()
		r.ok(committer.writer.Commit("billing", orders, 1, 0))
		committer.writer.Flush()

		if r.config.Flush == config.AsyncFlush {
			r.awaitAcks(p, 1)
		} else {
			r.equal("sends answered", p.acked.Load(), int64(0))
		}
		r.equal("delivered", r.readAll(orders), want)
		r.equal("commits answered", committer.acked.Load(), int64(0))

		stall.resume()
		r.awaitAcks(p, 1)
		r.awaitAcks(committer, 1)
		r.equal("delivered after the sync", len(r.readAll(orders)), 2)
	})
}

func TestAddressLostWithAnUnsyncedTailIsNeverGivenAgain(t *testing.T) {
	r := start(t, func(r *rig) { r.config.Flush = config.AsyncFlush })
	r.send(orders, "durable")
	r.bounds(orders) // waits for the sync
	before := r.sim.AfterKill()
	r.send(orders, "lost")
	lost := r.send(second, "lost, with a new extent").Address
	r.crash(before)
	r.ok(r.open())
	for _, q := range []broker.Queue{orders, second} {
		if address := r.send(q, "new").Address; address <= lost {
			t.Errorf("address %d was given after %d", address, lost)
		}
	}
}

func TestSendsWaitOutAStalledSyncAndShareTheNext(t *testing.T) {
	inBothFlushModes(t, func(r *rig) {
		r.stop()
		r.config.SegmentBytes = 8 << 20 // starting a segment costs syncs of its own
		r.ok(r.open())
		r.fill(second, 500, 1000)
		r.ok(r.Broker.CommitAndWait("billing", second, 0))
		backlog, stall, p := r.readAll(second), r.stallSyncs(), r.newProducer()

		const count = 2000
		for i := range count {
			r.ok(p.send(newSend(orders, []byte("waiting"))))
			if i%500 == 0 {
				r.eventually("a sync is stalled", func() bool { return stall.syncs.Load() > 0 })
				r.equal("old backlog", r.readAll(second), backlog)
			}
		}
		if r.config.Flush == config.AsyncFlush {
			r.awaitAcks(p, count)
		}
		stall.resume()
		r.awaitAcks(p, count)
		r.equal("bounds", r.bounds(orders), [2]int64{0, count})
		if syncs := stall.syncs.Load(); syncs > 3 {
			r.t.Errorf("%d syncs for %d sends in flight", syncs, count)
		}
		r.equal("last address", r.readAll(orders)[count-1].address, message.Address(p.lastAddress.Load()))
	})
}

func TestFullBacklogRefusesSendsAsBusyAndStoresNoneOfThem(t *testing.T) {
	t.Parallel() // the refusal comes only after two seconds
	r := start(t, func(r *rig) { r.config.SegmentBytes = 64 << 20 })
	r.send(orders, "a")
	r.ok(r.Broker.CommitAndWait("billing", orders, 0))
	stall, p, large := r.stallSyncs(), r.newProducer(), newSend(orders, make([]byte, 1<<20))
	accepted, err := 0, p.send(large)
	for ; err == nil && accepted < 64; err = p.send(large) {
		accepted++
	}
	r.refused(err, broker.Busy, "nothing was stored", "retry")
	r.equal("MiB accepted", accepted, 32)
	r.refused(p.send(newSend(broker.Queue{Topic: "fresh"}, nil)), broker.Busy)
	r.ok(p.writer.Commit("billing", orders, 1, 0)) // positions have room of their own
	r.equal("read meanwhile", len(r.readAll(orders)), 1)

	stall.resume()
	r.awaitAcks(p, accepted+1)
	r.equal("offset of the retry", r.send(orders, "retry").Offset, int64(1+accepted))
	r.equal("topics", len(r.Broker.Topics()), 1)
}

func TestFailedSyncIsNeverTriedAgainOrAcknowledged(t *testing.T) {
	r := start(t)
	r.send(orders, "a")
	want := r.readAll(orders)
	var syncs atomic.Int64
	r.sim.SetHook(func(op simdisk.Op) error {
		if isLogSync(op) && syncs.Add(1) == 1 {
			return syscall.EIO
		}
		return nil
	})
	for range 2 {
		r.refused(errOf(r.Broker.SendAndWait(newSend(orders, nil))), broker.Internal, "may or may not be stored")
	}
	r.equal("delivered", r.readAll(orders), want)
	err := r.Close()
	r.Store = nil
	r.equal("Close returns the cause", errors.Is(err, syscall.EIO), true)
	r.equal("syncs", syncs.Load(), int64(1))
	r.crash(r.sim.AfterPowerLoss())
	r.ok(r.open())
	r.equal("kept", r.readAll(orders)[:1], want)
}

// An entry allocates, and with the store's own goroutines the number of entries would depend on the disk's speed.
// So the test takes every step itself, and each round is one entry.
func TestSendAllocatesAlmostNothing(t *testing.T) {
	r := newRig(t)
	onRealDisk(r)
	r.config.SegmentBytes = 64 << 20
	options := r.options()
	options.Manual = true
	var err error
	r.Store, err = node.OpenStore(t.Context(), options)
	r.ok(err)
	workUntil := func(done func() bool) {
		for steps := 0; !done(); steps++ {
			r.equal("within 100 steps", steps < 100, true)
			r.Replica().Work([]replica.Step{replica.Write, replica.Sync, replica.Apply}[steps%3])
		}
	}
	workUntil(r.Broker.Serving)
	const rounds, each = 10, 2000
	p, s := r.newProducer(), newSend(orders, make([]byte, 500))
	s.Properties = message.AppendProperty(nil, message.PropertyTags, "paid")
	var before, after runtime.MemStats
	for round := range 1 + rounds {
		if round == 1 { // the first grows the buffers
			runtime.ReadMemStats(&before)
		}
		for range each {
			if err := p.writer.Send(s, 0); err != nil {
				t.Fatal(err)
			}
		}
		workUntil(func() bool { return p.acked.Load() == int64((round+1)*each) })
	}
	runtime.ReadMemStats(&after)
	perSend := float64(after.Mallocs-before.Mallocs) / (rounds * each)
	if t.Logf("%.3f allocations a send", perSend); perSend > 0.2 {
		t.Error("want at most 0.2, from accepting it to answering it")
	}
	if bytes := (after.TotalAlloc - before.TotalAlloc) / (rounds * each); bytes >= uint64(len(s.Body)) {
		t.Errorf("%d bytes are allocated for a send, as if its entry were copied", bytes)
	}
}
