package broker

import (
	"time"

	"github.com/varvemq/varve/internal/metrics"
)

// runClock lets sends that have arrived together share a look at the clocks.
type runClock struct {
	now              time.Time
	accepted         metrics.Instant // 0 unless sends are timed
	shares, leftOver int
}

// ShareClock is for a caller that flushes before it waits for more requests. A few sends between two flushes are then
// taken to have come at the same time.
func (w *Writer) ShareClock() { w.clock.shares = 15 }

func (c *runClock) read(b *Broker) (now time.Time, accepted metrics.Instant) {
	if c.leftOver--; c.leftOver < 0 {
		if c.now, c.leftOver = b.now(), c.shares; b.counting {
			c.accepted = metrics.Now()
		}
	}
	return c.now, c.accepted
}
