package reader

import (
	"sync"
	"time"

	"github.com/varvemq/varve/internal/cpu"
)

// A replay takes all the processor time that it can get. Where there is some to spare, that harms nobody. Where
// inflating has to wait for a processor while the broker takes writes, each block rests for a multiple of the usual wait.
// Resting only after a wait would let the replay run in bursts, each of which delays the sends.
const (
	restPerWait = 24
	usualOver   = 32                     // blocks
	restLeast   = 200 * time.Microsecond // a shorter rest is not worth a timer
	restMax     = 20 * time.Millisecond
	waitMax     = 4 * time.Millisecond   // a longer one is a stall of the machine, which no rest would help
	writesLapse = 100 * time.Millisecond // after the last write that was seen, and its rest
)

// yielding makes replays give way to sends.
type yielding struct {
	mu      sync.Mutex
	until   time.Time
	updates uint64
	usual   time.Duration // a moving average of the waits beside writes
}

// run does work after any rest that is owed. updates counts the broker's writes.
func (y *yielding) run(updates func() uint64, work func()) {
	if rest := y.owed(time.Now()); rest > 0 {
		time.Sleep(rest)
	}
	var waited time.Duration
	if y.besideWrites(time.Now()) {
		waited = cpu.GiveWay(work)
	} else {
		work()
	}
	y.note(time.Now(), waited, updates())
}

// besideWrites spares a broker that takes none the system calls of giving way.
func (y *yielding) besideWrites(now time.Time) bool {
	y.mu.Lock()
	defer y.mu.Unlock()
	return now.Sub(y.until) < writesLapse
}

func (y *yielding) owed(now time.Time) time.Duration {
	y.mu.Lock()
	defer y.mu.Unlock()
	if left := y.until.Sub(now); left >= restLeast {
		return left
	}
	return 0
}

func (y *yielding) note(now time.Time, waited time.Duration, updates uint64) {
	y.mu.Lock()
	defer y.mu.Unlock()
	if updates != y.updates {
		y.usual += (min(waited, waitMax) - y.usual) / usualOver
		y.until, y.updates = now.Add(min(max(y.until.Sub(now), 0)+restPerWait*y.usual, restMax)), updates
	}
}
