//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	restartQueues = 200_000
	restartKills  = 4
	// sendsBetweenKills take about three quarters of the log between two saves, so that the kills fall all over that span.
	sendsBetweenKills = 160_000
)

var restartTable = table{fmt.Sprintf("From the start of the process until a send and a read succeed, after each of %d kills", restartKills), []string{
	"The store is", "Queues", "Log, GiB", "Messages", "First send and read, s", "Peak anonymous memory, MiB",
}}

// fillLog makes sends until the log has so many bytes, and returns them.
func fillLog(ctx context.Context, bytes int64, send func(count int64) error) (int64, error) {
	const storedBytesMax = bodyBytes + 256
	for {
		status, err := readStatus(ctx)
		stored := status.Log.End - status.Log.Start
		if err != nil || stored >= bytes {
			return stored, err
		}
		if err := send((bytes-stored)/storedBytesMax + bulkInFlight); err != nil {
			return 0, err
		}
	}
}

// restartLargeStore kills a broker that has many queues and a long log, straight after its last send.
func (g *growthSuite) restartLargeStore(ctx context.Context) (rows [][]string, err error) {
	err = g.with(ctx, g.varve, func(s *station) error {
		spread, err := newSpread(ctx, 0, g.opts.shrunk(restartQueues))
		if err != nil {
			return err
		}
		send := func(count int64) error {
			_, err := unrefused(spread.Send(ctx, keyedSends(bulkInFlight, count)))
			return err
		}
		var logBytes int64
		built, err := s.record(ctx, "A large store", func() (err error) {
			logBytes, err = fillLog(ctx, g.opts.shrunk(bigLogBytes), send)
			return err
		})
		if err != nil {
			return err
		}
		row := func(name, times string, peak int64) []string {
			return []string{name, formatCount(int64(spread.Queues())), formatNumber(float64(logBytes) / gibibyte), formatCount(spread.Sent()), times, formatMebibytes(peak)}
		}
		rows = append(rows, row(fmt.Sprintf("Being built, at %s messages/s", formatNumber(float64(spread.Sent())/built.elapsed.Seconds())), "", built.peakAnon))
		kinds := []struct {
			name    string
			between func() error
			seconds []float64
			peak    int64
		}{{name: "In the page cache"}, {name: "On the disk only", between: s.dropStoreFromPageCache}}
		for kill := range restartKills {
			if kill > 0 {
				if err := send(g.opts.shrunk(sendsBetweenKills)); err != nil {
					return err
				}
			}
			for i := range kinds {
				k := &kinds[i]
				took, used, err := s.restart(ctx, "Restart, "+k.name, k.between, func(ctx context.Context) error { return sendAndRead(ctx, spread) })
				if err != nil {
					return err
				}
				k.seconds, k.peak = append(k.seconds, took.Seconds()), max(k.peak, used.peakAnon)
			}
		}
		for _, k := range kinds {
			rows = append(rows, row(k.name, formatMedian(k.seconds, true), k.peak))
		}
		return spread.Check(ctx)
	})
	return rows, err
}

// sendAndRead makes one send, and reads it, the one before it and the first of all.
func sendAndRead(ctx context.Context, spread *loadgen.Spread) error {
	if _, err := unrefused(spread.Send(ctx, keyedSends(1, 1))); err != nil {
		return err
	}
	return errors.Join(spread.ReadBack(ctx, spread.Sent()-1), spread.ReadBack(ctx, spread.Sent()-2), spread.ReadBack(ctx, 0))
}

func (s *station) dropStoreFromPageCache() error {
	return filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(dropFromPageCache(f, 0), f.Close())
	})
}
