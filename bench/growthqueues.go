//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const manyQueues = 100_000

var queuesTable = table{fmt.Sprintf("Sends to few queues and to many, %d in flight", inFlight), []string{
	"Queues", "Messages/s", "Over all rounds", "Broker CPU, µs/message", "p99, ms", "Peak anonymous memory, MiB",
}}

// spreadRun is one of the two brokers of compareQueueCounts. It is paused outside its own rounds, which so bear all its background work.
type spreadRun struct {
	*station
	spread *loadgen.Spread
	rounds []sample
}

// compareQueueCounts has two brokers take turns.
func (g *growthSuite) compareQueueCounts(ctx context.Context) (rows [][]string, err error) {
	err = g.work.deploy(ctx, 0, func(first *deployment) error {
		return g.work.deploy(ctx, 0, func(second *deployment) error {
			few, err := g.startSpread(ctx, first, 0, queuesPerTopic)
			if err != nil {
				return err
			}
			many, err := g.startSpread(ctx, second, 1, g.opts.shrunk(manyQueues))
			for i := 0; i < g.opts.rounds && err == nil; i++ {
				err = errors.Join(few.round(ctx), many.round(ctx))
			}
			if err == nil {
				err = errors.Join(few.check(ctx), many.check(ctx))
				rows = [][]string{few.row(), many.row(), {
					"Many / few", formatRatio(median(many.rates()), median(few.rates())),
					formatRatio(many.total().rate(), few.total().rate()), formatRatio(many.total().cpuMicros(), few.total().cpuMicros()), "", "",
				}}
			}
			return err
		})
	})
	return rows, err
}

// startSpread also warms the broker up, with as many sends as give each of the many queues two messages.
func (g *growthSuite) startSpread(ctx context.Context, d *deployment, node int, queues int64) (r *spreadRun, err error) {
	r = &spreadRun{station: &station{deployment: d, broker: g.varve, opts: g.opts}}
	if err := g.varve.startNode(d, node); err != nil {
		return nil, err
	}
	if err := d.await(ctx, func(ctx context.Context) error { return loadgen.CreateGroup(ctx, brokerAddress(node)) }); err != nil {
		return nil, err
	}
	if r.spread, err = newSpread(ctx, node, queues); err != nil {
		return nil, err
	}
	return r, r.resume(func() error {
		warm, err := unrefused(r.spread.Send(ctx, keyedSends(inFlight, 2*g.opts.shrunk(manyQueues))))
		log.Printf("  %d queues warmed up at %.0f messages/s", queues, warm.Rate)
		return err
	})
}

func (r *spreadRun) resume(work func() error) error {
	broker := r.processes[0]
	if err := broker.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	return errors.Join(work(), broker.pause())
}

func (r *spreadRun) round(ctx context.Context) error {
	load := keyedSends(inFlight, 0)
	load.Duration = r.opts.duration / time.Duration(r.opts.shrink)
	return r.resume(func() (err error) {
		var s sample
		s.usage, err = r.record(ctx, fmt.Sprintf("Sends to %d queues", r.spread.Queues()), func() (err error) {
			s.Result, err = unrefused(r.spread.Send(ctx, load))
			return err
		})
		r.rounds = append(r.rounds, s)
		return err
	})
}

func (r *spreadRun) check(ctx context.Context) error {
	return r.resume(func() error { return r.spread.Check(ctx) })
}

func (r *spreadRun) rates() []float64 {
	return each(r.rounds, func(s sample) float64 { return s.Rate })
}

// total shows what a median would hide: work that comes only every few rounds.
func (r *spreadRun) total() (f figure) {
	for _, s := range r.rounds {
		f.messages, f.span, f.cpu = f.messages+s.Messages, f.span+s.Elapsed, f.cpu+s.cpu
	}
	return f
}

func (r *spreadRun) row() []string {
	return []string{
		formatCount(int64(r.spread.Queues())), formatMedian(r.rates(), true), formatNumber(r.total().rate()), formatNumber(r.total().cpuMicros()),
		formatMedian(each(r.rounds, func(s sample) float64 { return s.P99.Seconds() * 1e3 }), false),
		formatMebibytes(int64(slices.Max(each(r.rounds, func(s sample) float64 { return float64(s.peakAnon) })))),
	}
}
