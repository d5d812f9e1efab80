//go:build linux

package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"
)

const (
	calmTime      = 3 * time.Second
	calmWaitMax   = time.Minute
	shortestStall = 40 * time.Millisecond
)

// awaitCalm waits until the disk has gone for a while without a stall, so that no broker pays for the one before it.
// A file system trims what was deleted, and a virtual machine hands freed memory back to its host, in bursts that
// each hold up every sync.
func (w workspace) awaitCalm(ctx context.Context, opts options) (err error) {
	probe, err := os.CreateTemp(string(w), "probe-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, probe.Close(), os.Remove(probe.Name())) }()
	began := time.Now()
	for stalled := began; time.Since(stalled) < min(calmTime, 2*opts.duration)/time.Duration(opts.shrink); {
		if time.Since(began) > calmWaitMax/time.Duration(opts.shrink) {
			log.Print("  the disk still stalls with no broker running, so the slowest times may be its own")
			return nil
		}
		asked := time.Now()
		_, err := probe.WriteAt([]byte{1}, 0)
		if err := errors.Join(err, probe.Sync(), sleep(ctx, pollInterval)); err != nil {
			return err
		} else if time.Since(asked) >= shortestStall {
			stalled = time.Now()
		}
	}
	return nil
}
