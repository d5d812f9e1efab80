//go:build linux

package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/loadgen"
)

const (
	queuesPerTopic = 16
	bigLogBytes    = 10 << 30
)

// growthSuite is what the parts of the growth suite share.
type growthSuite struct {
	opts  options
	work  workspace
	varve varve
}

var growthParts = map[string]suitePart[*growthSuite]{
	"queues":      {&queuesTable, (*growthSuite).compareQueueCounts},
	"connections": {&connectionsTable, (*growthSuite).holdIdlePulls},
	"limit":       {&limitTable, (*growthSuite).outgrowMemory},
	"restart":     {&restartTable, (*growthSuite).restartLargeStore},
	"tenfold":     {&tenfoldTable, (*growthSuite).growTenfold},
}

// runGrowth measures what a lone Varve pays for many queues and connections, a large log and little memory.
func runGrowth(ctx context.Context, opts options, work workspace) error {
	g := &growthSuite{opts: opts, work: work, varve: newVarve(ctx, opts, work, lone)}
	if err := writeSetup(os.Stdout, work, []broker{g.varve}, fmt.Sprintf(
		"Load: single %d-byte sends with keys, over one connection. Many queues are topics of %d, which take sends in a scattered order", bodyBytes, queuesPerTopic)); err != nil {
		return err
	}
	return runParts(ctx, g, growthParts, opts.parts)
}

func (g *growthSuite) with(ctx context.Context, b broker, use func(*station) error) error {
	return withStation(ctx, g.opts, g.work, b, 0, use)
}

func newSpread(ctx context.Context, node int, queues int64) (*loadgen.Spread, error) {
	return loadgen.CreateSpread(ctx, brokerAddress(node), "spread-", int(max(queues/queuesPerTopic, 1)), queuesPerTopic)
}

func keyedSends(inFlight int, count int64) loadgen.SendOptions {
	return loadgen.SendOptions{BodyBytes: bodyBytes, Keyed: true, InFlight: inFlight, Count: count}
}

func formatRatio(a, b float64) string { return fmt.Sprintf("**%.2f**", a/b) }

func readStatus(ctx context.Context) (status admin.Status, err error) {
	err = askAdmin(ctx, 0, "/api/v1/status", &status)
	return status, err
}

// restart kills the broker, and times a new one from its start until probe first succeeds. between may be nil.
func (s *station) restart(ctx context.Context, name string, between func() error, probe func(context.Context) error) (took time.Duration, used usage, err error) {
	if s.remove(s.find(nodeName(0))); between != nil {
		if err := between(); err != nil {
			return 0, used, err
		}
	}
	start := time.Now()
	if err := s.broker.startNode(s.deployment, 0); err != nil {
		return 0, used, err
	}
	used, err = s.record(ctx, name, func() error {
		if err := s.awaitReady(ctx); err != nil {
			return err
		}
		defer func() { took = time.Since(start) }()
		return probe(ctx)
	})
	return took, used, err
}
