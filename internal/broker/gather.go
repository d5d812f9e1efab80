package broker

import (
	"time"

	"github.com/varvemq/varve/internal/replica"
)

// Producers that wait for their replies fall into two groups: while one group's batch is synced, the
// other's is accepted. Every send then waits for two syncs. On a slow disk it pays to hold the next entry
// back until the group just answered has come round again, so that one sync takes them all.
//
// That only works if they do come round, so a wait that falls short is not tried again for a while.
const (
	// Syncs that lag by less than slowSync are cheaper than the wait would be. So are those that are only slow for
	// their size: there two groups keep both the disk and the processor busy.
	slowSync = replica.QuickSync
	// A wait lasts at most half of that lag, and at most gatherMax.
	gatherMax = 5 * time.Millisecond
	// skipsMax entries at most go by between waits that fall short.
	skipsMax = 128
)

// gatherer decides how many requests an entry should wait for. It is guarded by sequencer.mu.
type gatherer struct {
	inFlight   int // requests accepted and not yet answered
	peak       int // the most in flight since the last entry was proposed
	unproposed int

	wanted         int // while a wait is in progress
	enough         chan struct{}
	backoff, skips int
}

func (g *gatherer) accepted(proposed bool) {
	g.inFlight++
	g.peak = max(g.peak, g.inFlight)
	if !proposed {
		g.unproposed++
	}
	if g.wanted > 0 && g.unproposed >= g.wanted {
		select {
		case g.enough <- struct{}{}:
		default:
		}
	}
}

func (g *gatherer) proposed() { g.unproposed, g.peak = 0, g.inFlight }

// begin reports whether to wait. If so, end must follow.
func (g *gatherer) begin() bool {
	if g.unproposed == 0 || g.unproposed >= g.peak {
		return false
	}
	if g.skips > 0 {
		g.skips--
		return false
	}
	g.wanted, g.enough = g.peak, make(chan struct{}, 1)
	return true
}

// end judges the wait. Sends that arrive at a steady rate, whatever the replies do, reach three quarters.
func (g *gatherer) end() {
	if g.unproposed*5 >= g.wanted*4 {
		g.backoff = 0
	} else {
		g.backoff = min(2*g.backoff+1, skipsMax)
	}
	g.skips, g.wanted = g.backoff, 0
}

// Gather implements replica.Machine.
func (s *sequencer) Gather(syncLag time.Duration, syncEnded time.Time) {
	if syncLag < slowSync {
		return
	}
	patience := min(syncLag/2, gatherMax) - time.Since(syncEnded)
	s.mu.Lock()
	defer s.mu.Unlock()
	if patience <= 0 || len(s.pending) > s.proposed+1 || !s.gatherer.begin() { // an entry that is full goes at once
		return
	}
	enough := s.gatherer.enough
	s.mu.Unlock()
	select {
	case <-enough:
	case <-time.After(patience):
	}
	s.mu.Lock()
	s.gatherer.end()
}
