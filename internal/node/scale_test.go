package node_test

import (
	"context"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/loadgen"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/wire"
)

func TestARestartReplaysFewRecordsHoweverSmallTheyAre(t *testing.T) {
	t.Parallel()
	const batches, each = 8, 1 << 15 // in a tenth of the bytes that would start a save
	r := start(t, func(r *rig) { r.config.SegmentBytes = 8 << 20 })
	s, item := newSend(broker.Queue{Topic: "tiny"}, nil), message.BatchItem{Body: []byte{1}}
	for range each {
		s.Body, s.Batch = item.Append(s.Body), true
	}
	for range batches {
		r.ok(errOf(r.Broker.SendAndWait(s)))
	}
	r.eventually("the state is saved", func() bool { return r.State().Progress().UnsavedBytes < commitlog.Pos(len(s.Body)) })
	r.ok(r.Release()) // which waits for the save to end
	r.crash(r.sim.AfterPowerLoss())
	r.ok(r.open())
	if replayed := r.State().Changes(); replayed >= each {
		t.Errorf("the restart replayed %d records", replayed)
	}
}

func (r *rig) serve() node.Addresses {
	at, _, err := r.run(r.options())
	r.ok(err)
	return at
}

func (r *rig) awaitHeld(at node.Addresses, pulls int) {
	api, err := admin.NewClient(at.Admin)
	r.ok(err)
	defer api.Close()
	r.eventually("the pulls are held", func() bool {
		status, err := api.Status(r.t.Context())
		return err == nil && status.HeldPulls == pulls
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It counts for the whole process, so it must not run in parallel.
func TestAnIdleConnectionWithAHeldPullKeepsOneGoroutineAndLittleMemory(t *testing.T) {
	const connections, bytesMax = 200, 14 << 10
	r := newRig(t)
	at := r.serve()
	r.ok(loadgen.CreateTopic(t.Context(), at.Broker, "quiet", 1))
	pull := wire.Request{Code: wire.CodePull, Fields: map[string]string{
		"consumerGroup": "billing", "topic": "quiet", "queueId": "0", "queueOffset": "0", "maxMsgNums": "32",
		"sysFlag": "6", "suspendTimeoutMillis": "60000", "subscription": "*",
	}}.Append(nil, 1, 0)
	var heap, goroutines int
	for i := range 1 + connections {
		conn, err := net.Dial("tcp", at.Broker)
		r.ok(err)
		defer conn.Close()
		if r.ok(errOf(conn.Write(pull))); i == 0 {
			r.awaitHeld(at, 1)
			heap, goroutines = liveHeap(), runtime.NumGoroutine()
		}
	}
	r.awaitHeld(at, 1+connections)
	r.eventually("each has one goroutine", func() bool { return runtime.NumGoroutine()-goroutines < connections*11/10 })
	if each := (liveHeap() - heap) / connections; each > bytesMax {
		t.Errorf("a connection keeps %d bytes, both of its ends together", each)
	}
}

func TestTheLoadsForGrowthFindWhatTheyStoredAndNothingElse(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t), t.Context()
	at := r.serve()
	fails := func(what string, err error) { r.equal(what+" fails", err != nil, true) }
	spread, err := loadgen.CreateSpread(ctx, at.Broker, "t", 5, 4)
	r.ok(err)
	for _, count := range []int64{7, 40} {
		r.ok(errOf(spread.Send(ctx, loadgen.SendOptions{BodyBytes: 64, InFlight: 8, Count: count})))
		r.ok(spread.Check(ctx))
		r.ok(spread.ReadBack(ctx, spread.Sent()-1))
	}
	r.ok(errOf(loadgen.Send(ctx, loadgen.SendOptions{Broker: at.Broker, Topic: "t3", Queues: 1, BodyBytes: 64, InFlight: 1, Count: 1})))
	fails("a check after a stray send", spread.Check(ctx))
	fails("a read of what was not sent", spread.ReadBack(ctx, spread.Sent()))

	positions := loadgen.Positions{Broker: at.Broker, Topic: "t0", Queues: 4, Groups: 3}
	r.ok(positions.Commit(ctx))
	r.ok(positions.Check(ctx))
	positions.Groups++
	fails("a check of another group", positions.Check(ctx))

	r.ok(loadgen.CreateTopic(ctx, at.Broker, "quiet", 2))
	go func(ctx context.Context) { // a failure leaves the pulls unanswered
		_, _ = loadgen.Send(ctx, loadgen.SendOptions{Broker: at.Broker, Topic: "quiet", Queues: 2, BodyBytes: 1000, InFlight: 1, Count: 2})
	}(ctx)
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	woken, _, err := loadgen.Idle(ctx, loadgen.IdleOptions{Broker: at.Broker, Topic: "quiet", Queues: 2, Connections: 5, Hold: time.Second})
	r.ok(err)
	r.equal("pulls woken", woken, int64(5))
}
