package broker

import (
	"slices"
	"sync/atomic"
)

// LatenessBounds are the upper bounds, in milliseconds, of all but the last of Tally.Lateness.
var LatenessBounds = [...]int64{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000, 60_000}

// Tally counts what this node has decided since it started.
type Tally struct {
	Released, Recalled, Checks, Abandoned, Redelivered int64
	// Lateness counts the released timers by how long after their due time that was decided.
	Lateness       [len(LatenessBounds) + 1]int64
	LatenessMillis int64 // in all
}

type tally struct {
	recalled, checks, abandoned, redelivered atomic.Int64
	lateness                                 [len(LatenessBounds) + 1]atomic.Int64
	latenessMillis                           atomic.Int64
}

func (t *tally) released(lateMillis int64) {
	bucket, _ := slices.BinarySearch(LatenessBounds[:], lateMillis)
	t.lateness[bucket].Add(1)
	t.latenessMillis.Add(lateMillis)
}

// Tally returns the counts.
func (b *Broker) Tally() Tally {
	t := &b.tally
	counts := Tally{
		Recalled: t.recalled.Load(), LatenessMillis: t.latenessMillis.Load(),
		Checks: t.checks.Load(), Abandoned: t.abandoned.Load(), Redelivered: t.redelivered.Load(),
	}
	for i := range t.lateness {
		counts.Lateness[i] = t.lateness[i].Load()
		counts.Released += counts.Lateness[i]
	}
	return counts
}
