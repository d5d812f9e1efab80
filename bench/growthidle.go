//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"syscall"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	idleConnections = 10_000
	// idleHold is how long the Java client lets a pull be held.
	idleHold = 15 * time.Second
	// filesBesideClients covers what a broker keeps back from the two files that it allows each client.
	filesBesideClients = 1024
)

var connectionsTable = table{"Idle connections, each with a held pull", []string{
	"Connections", "Anonymous memory, MiB", "KiB a connection", "CPU while all are held, % of a core", "With each pull renewed once in the hold", "All woken in, s",
}}

// affordableClients raises this process's limit on open files, which the broker inherits, and returns how many of wanted then fit.
func affordableClients(wanted int64) (int64, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, err
	}
	needed := uint64(2*wanted + filesBesideClients)
	if limit.Max >= needed {
		return wanted, nil
	}
	err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: needed, Max: needed})
	if err == nil {
		return wanted, nil
	}
	log.Printf("  making fewer connections, because the limit of %d open files cannot be raised: %v", limit.Max, err)
	return (int64(limit.Max) - filesBesideClients) / 2, nil
}

// holdIdlePulls watches a broker without clients, and then with consumers that have nothing to read.
func (g *growthSuite) holdIdlePulls(ctx context.Context) (rows [][]string, err error) {
	count, err := affordableClients(g.opts.shrunk(idleConnections))
	if err != nil {
		return nil, err
	}
	hold := max(idleHold/time.Duration(g.opts.shrink), 3*time.Second)
	err = g.with(ctx, g.varve, func(s *station) error {
		watch := func(name string, d time.Duration) (usage, error) {
			return s.record(ctx, name, func() error { return sleep(ctx, d) })
		}
		load, err := s.newLoad(ctx, smallBodyBytes, queues)
		alone, aloneErr := watch("No connections", hold/10)
		if err := errors.Join(err, aloneErr); err != nil {
			return err
		}
		ctx, fail := context.WithCancelCause(ctx)
		defer fail(nil)
		var woken, renewed int64
		done := make(chan error, 1)
		go func() {
			var err error
			if woken, renewed, err = loadgen.Idle(ctx, loadgen.IdleOptions{Broker: address, Topic: load.Topic, Queues: queues, Connections: int(count), Hold: hold}); err != nil {
				fail(err)
			}
			done <- err
		}()
		if err := errors.Join(s.awaitHeld(ctx, count), sleep(ctx, hold/10)); err != nil {
			return err
		}
		held, heldErr := watch("Held pulls", hold/5)
		rest, restErr := watch("Renewed pulls", hold-hold/5)
		if err := errors.Join(heldErr, restErr, s.awaitHeld(ctx, count)); err != nil {
			return err
		}
		start := time.Now()
		if err := fill(ctx, load); err != nil {
			return err
		} else if err := <-done; err != nil {
			return err
		} else if woken != count || renewed < count {
			return fmt.Errorf("of %d pulls, %d were renewed and %d got their message", count, renewed, woken)
		}
		peak := max(held.peakAnon, rest.peakAnon)
		rows = [][]string{{"0", formatMebibytes(alone.peakAnon), "", formatShare(alone.cpu, alone.elapsed), "", ""}, {
			formatCount(count), formatMebibytes(peak), formatNumber(float64(peak-alone.peakAnon) / 1024 / float64(count)),
			formatShare(held.cpu, held.elapsed), formatShare(held.cpu+rest.cpu, held.elapsed+rest.elapsed), formatNumber(time.Since(start).Seconds()),
		}}
		return nil
	})
	return rows, err
}

func formatShare(cpu, elapsed time.Duration) string {
	return formatNumber(100 * cpu.Seconds() / elapsed.Seconds())
}

func (s *station) awaitHeld(ctx context.Context, pulls int64) error {
	return s.await(ctx, func(ctx context.Context) error {
		status, err := readStatus(ctx)
		if err == nil && int64(status.HeldPulls) != pulls {
			err = fmt.Errorf("%d pulls are held in place of %d", status.HeldPulls, pulls)
		}
		return err
	})
}
