//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

var tenfoldTable = table{"A usual size, and ten times it", []string{
	"Of", "Size", "Built in, s", "Broker CPU, s", "Peak anonymous memory, MiB", "Restart after SIGKILL, s",
}}

// growth builds a store of some size, and returns what checks it after a restart.
type growth func(s *station, ctx context.Context, size int64) (check func() error, err error)

var growths = []struct {
	name  string
	usual int64
	build growth
}{
	{"Queues, with 2 messages each", 20_000, (*station).growQueues},
	{"Backlog, built and drained", 150_000, (*station).growBacklog},
	{"Pending timers", 150_000, (*station).growTimers},
	{"Leases", 100_000, (*station).growLeases},
	{fmt.Sprintf("Groups, with %d positions each", queues), 5_000, (*station).growGroups},
	{nameObjects, 1_000, (*station).growObjects},
}

// growTenfold gives each size a fresh store. A ratio of 10 is a cost in step with the work.
func (g *growthSuite) growTenfold(ctx context.Context) (rows [][]string, err error) {
	for _, kind := range growths {
		b := g.varve
		if kind.name == nameObjects {
			b = withSmallObjects(b)
		}
		var costs [2][]float64
		sizes := []int64{g.opts.shrunk(kind.usual), 10 * g.opts.shrunk(kind.usual)}
		for i, size := range sizes {
			name := fmt.Sprintf("%s, %d", kind.name, size)
			if err := g.with(ctx, b, func(s *station) (err error) {
				costs[i], err = s.grow(ctx, name, size, kind.build)
				return err
			}); err != nil {
				return rows, fmt.Errorf("%s: %w", name, err)
			}
			log.Printf("  %s: %.3g", name, costs[i])
		}
		usual, large, ratios := []string{kind.name, formatCount(sizes[0])}, []string{"", formatCount(sizes[1])}, []string{"", "Ratio"}
		for i := range costs[0] {
			usual, large = append(usual, formatNumber(costs[0][i])), append(large, formatNumber(costs[1][i]))
			ratios = append(ratios, formatRatio(costs[1][i], costs[0][i]))
		}
		rows = slices.Concat(rows, [][]string{usual, large, ratios})
	}
	return rows, nil
}

// grow returns the figures of one row.
func (s *station) grow(ctx context.Context, name string, size int64, build growth) ([]float64, error) {
	var check func() error
	built, err := s.record(ctx, name, func() (err error) {
		check, err = build(s, ctx, size)
		return err
	})
	if err != nil {
		return nil, err
	}
	restart, _, err := s.restart(ctx, name+", restart", nil, func(context.Context) error { return nil })
	if err != nil {
		return nil, err
	}
	return []float64{built.elapsed.Seconds(), built.cpu.Seconds(), float64(built.peakAnon) / mebibyte, restart.Seconds()}, check()
}

func (s *station) growQueues(ctx context.Context, size int64) (func() error, error) {
	spread, err := newSpread(ctx, 0, size)
	if err == nil {
		_, err = unrefused(spread.Send(ctx, keyedSends(bulkInFlight, 2*size)))
	}
	return func() error { return spread.Check(ctx) }, err
}

func (s *station) newBulkLoad(ctx context.Context, bodyBytes int, count int64) (loadgen.SendOptions, error) {
	load, err := s.newLoad(ctx, bodyBytes, count)
	load.InFlight = bulkInFlight
	return load, err
}

func (s *station) growBacklog(ctx context.Context, size int64) (func() error, error) {
	load, err := s.newBulkLoad(ctx, bodyBytes, size)
	if load.Keyed = true; err == nil {
		err = errors.Join(fill(ctx, load), s.audit(ctx, "The backlog", load.Topic, size))
	}
	return func() error { return checkStored(ctx, 0, load.Topic, tally{acknowledged: size}) }, err
}

func (s *station) growTimers(ctx context.Context, size int64) (func() error, error) {
	load, err := s.newBulkLoad(ctx, smallBodyBytes, size)
	if load.Due = scatteredOverADay(time.Now().Add(time.Hour)); err == nil {
		_, err = unrefused(loadgen.Send(ctx, load))
	}
	return func() error { return checkHeld(ctx, size, 0) }, err
}

func (s *station) growLeases(ctx context.Context, size int64) (func() error, error) {
	load, err := s.newBulkLoad(ctx, smallBodyBytes, size)
	if err == nil {
		err = fill(ctx, load)
	}
	if err == nil {
		_, err = s.pop(ctx, "Leases", load, 0, longInvisibility)
	}
	return func() error { return checkHeld(ctx, 0, size) }, err
}

func (s *station) growGroups(ctx context.Context, size int64) (func() error, error) {
	load, err := s.newLoad(ctx, smallBodyBytes, queues)
	positions := loadgen.Positions{Broker: address, Topic: load.Topic, Queues: queues, Groups: int(size)}
	if err == nil {
		err = errors.Join(fill(ctx, load), positions.Commit(ctx))
	}
	return func() error { return positions.Check(ctx) }, err
}
