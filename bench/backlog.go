//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	pendingTimers   = 10_000_000
	unackedMessages = 1_000_000
	// probeDelay is when a message that is set just before a kill falls due. The broker stays dead until then.
	probeDelay = 2 * time.Second
)

var backlogTable = table{"Large backlogs, and a restart after SIGKILL", []string{
	"Backlog", "Messages", "Built at, messages/s", "Peak anonymous memory, MiB", "Peak resident memory, MiB",
	"Ready, s", "First delivery, s", "Peak anonymous memory of the restart, MiB",
}}

func scatteredOverADay(first time.Time) func(serial int64) time.Time {
	const stride = 48_271_003 * time.Millisecond // shares no factor with the milliseconds of a day
	return func(serial int64) time.Time {
		return first.Add(time.Duration(serial*stride.Milliseconds()%(24*time.Hour).Milliseconds()) * time.Millisecond)
	}
}

// holdTimers parks timers that are due in no order over the next day.
func (s *station) holdTimers(ctx context.Context) ([][]string, error) {
	load, err := s.newLoad(ctx, smallBodyBytes, s.opts.shrunk(pendingTimers))
	if err != nil {
		return nil, err
	}
	load.InFlight, load.Due = bulkInFlight, scatteredOverADay(time.Now().Add(time.Hour))
	var built figure
	built.usage, err = s.record(ctx, "Pending timers", func() error {
		sent, err := unrefused(loadgen.Send(ctx, load))
		built.messages, built.span = sent.Messages, sent.Elapsed
		return err
	})
	if err != nil {
		return nil, err
	}
	due := time.Now().Add(probeDelay)
	probe := load
	probe.Count, probe.Due = 1, func(int64) time.Time { return due }
	if _, err := unrefused(loadgen.Send(ctx, probe)); err != nil {
		return nil, err
	}
	row, err := s.crash(ctx, "Pending timers", built, due, func() error {
		_, err := loadgen.AwaitStored(ctx, address, load.Topic, queues, 1, patience)
		return err
	})
	if err != nil {
		return nil, err
	}
	return row, errors.Join(s.audit(ctx, "After the restart", load.Topic, 1), checkHeld(ctx, load.Count, 0))
}

// holdLeases pops messages and acknowledges none.
func (s *station) holdLeases(ctx context.Context) ([][]string, error) {
	const name = "Unacknowledged messages"
	load, err := s.newLoad(ctx, smallBodyBytes, s.opts.shrunk(unackedMessages))
	if err != nil {
		return nil, err
	}
	var built figure
	built.usage, err = s.record(ctx, name, func() error {
		if err := fill(ctx, load); err != nil {
			return err
		}
		popped, err := s.pop(ctx, name, load, 0, longInvisibility)
		built.messages, built.span = popped.Messages, popped.Elapsed
		return err
	})
	if err != nil {
		return nil, err
	}
	probe := load
	probe.First, probe.Count = load.Count, 1
	if err := fill(ctx, probe); err != nil {
		return nil, err
	}
	if _, err := s.pop(ctx, name, probe, 0, probeDelay); err != nil {
		return nil, err
	}
	row, err := s.crash(ctx, name, built, time.Now().Add(probeDelay), func() error {
		_, err := s.pop(ctx, "After the restart", probe, 0, longInvisibility)
		return err
	})
	if err != nil {
		return nil, err
	}
	more, err := unrefused(loadgen.Pop(ctx, loadgen.PopOptions{
		Broker: address, Topic: load.Topic, Count: 1, Pops: 1, Invisible: longInvisibility, Patience: time.Second,
	}))
	if err == nil && more.Messages > 0 {
		err = errors.New("after the restart, a message came back while it should be invisible")
	}
	return row, errors.Join(err, checkHeld(ctx, 0, load.Count+probe.Count))
}

// crash kills the broker, starts it again at due, and times it until it is ready and until deliver returns.
func (s *station) crash(ctx context.Context, name string, built figure, due time.Time, deliver func() error) ([][]string, error) {
	resident := s.peakResidentBytes()
	if time.Now().After(due) {
		return nil, errors.New("the probe fell due before the kill: is the machine busy?")
	}
	s.remove(s.find(nodeName(0)))
	if err := sleep(ctx, time.Until(due)); err != nil {
		return nil, err
	}
	start := time.Now()
	if err := s.broker.startNode(s.deployment, 0); err != nil {
		return nil, err
	}
	var ready, delivered time.Duration
	restart, err := s.step(ctx, name+", restart", func() error {
		if err := s.awaitReady(ctx); err != nil {
			return err
		}
		ready = time.Since(start)
		err := deliver()
		delivered = time.Since(start)
		return err
	})
	return [][]string{{
		name, formatCount(built.messages), formatNumber(built.rate()), formatMebibytes(built.peakAnon), formatMebibytes(resident),
		formatNumber(ready.Seconds()), formatNumber(delivered.Seconds()), formatMebibytes(restart.peakAnon),
	}}, err
}

// checkHeld asks Varve how many timers wait, and how many popped messages are not acknowledged.
func checkHeld(ctx context.Context, timers, unacked int64) error {
	status, err := readStatus(ctx)
	if err != nil {
		return err
	}
	if status.Timers != timers || status.InFlight != unacked {
		return fmt.Errorf("%d timers wait and %d messages are unacknowledged, in place of %d and %d", status.Timers, status.InFlight, timers, unacked)
	}
	return nil
}
