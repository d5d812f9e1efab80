//go:build !race

package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"
)

// An instant is a whole number of grains plus a ticket, in nanoseconds. The product's own timers last whole
// grains, so they inherit the ticket of the event that set them, and no two things are ever due together.
const grain = 100 * time.Microsecond

type ticket time.Duration

// world is what a run's parts share: its clock, its dice, its trace and its verdict.
type world struct {
	random  *rand.Rand
	began   time.Time
	tickets int
	trace   io.Writer // or nil
	counts  map[string]int
	failure *violation
	over    bool
	idle    []*runner
}

// violation is a broken promise.
type violation struct{ Kind, Text string }

// The kinds of violation.
const (
	lost       = "lost"       // something acknowledged or delivered is gone
	early      = "early"      // a send was answered before it met its mode
	diverged   = "diverged"   // replicas, leaders or receipts disagree
	stale      = "stale"      // a read went back in time
	forgot     = "forgot"     // a sound disk lacks what its node had synced
	exited     = "exited"     // a node gave up or panicked with no failed disk to explain it
	stuck      = "stuck"      // the group did not recover
	unarchived = "unarchived" // a visible message is not exactly one row
	unsettled  = "unsettled"  // the same seed gave another trace
)

func (w *world) ticket() ticket {
	w.tickets++
	return ticket(w.tickets%(int(grain)-1) + 1)
}

// until returns the time to the ticket's instant in the first grain that starts after delay.
func (w *world) until(delay time.Duration, t ticket) time.Duration {
	now := w.now()
	return (now + max(delay, 0)).Truncate(grain) + grain + time.Duration(t) - now
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func (w *world) sleep(delay time.Duration) { time.Sleep(w.until(delay, w.ticket())) }

// after runs an event, which may sleep or block, unless the run is over by then.
func (w *world) after(delay time.Duration, event func()) {
	delay = w.until(delay, w.ticket())
	if n := len(w.idle); n > 0 {
		r := w.idle[n-1]
		w.idle, r.event = w.idle[:n-1], event
		r.timer.Reset(delay)
		return
	}
	r := &runner{time.NewTimer(delay), event}
	go func() {
		defer w.catchPanic()
		for <-r.timer.C; !w.over; <-r.timer.C {
			if r.event(); w.over {
				return
			}
			w.idle = append(w.idle, r)
		}
	}()
}

// runner is a goroutine that runs one event after another. Growing a new stack costs more than most events do.
type runner struct {
	timer *time.Timer
	event func()
}

// finish returns once every goroutine of a run that is over has ended.
func (w *world) finish() {
	for _, r := range w.idle {
		r.timer.Reset(0)
	}
	time.Sleep(time.Minute)
}

func (w *world) catchPanic() {
	if p := recover(); p != nil {
		w.fail(exited, "panic: %v\n%s", p, debug.Stack())
	}
}

// block runs a call that some other event will wake, and then waits for an instant of its own.
func (w *world) block(call func()) {
	t := w.ticket()
	call()
	time.Sleep(w.until(0, t))
}

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.random.Int64N(int64(high-low)+1))
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) note(format string, args ...any) {
	if w.trace != nil && !w.over {
		fmt.Fprintf(w.trace, "%12.9f %s\n", w.now().Seconds(), fmt.Sprintf(format, args...))
	}
}

// count records that something worth proving has happened to a node, or to some.
func (w *world) count(what string, to any) {
	w.counts[what]++
	w.note("%v: %s", to, what)
}

// fail ends the run.
func (w *world) fail(kind, format string, args ...any) {
	if w.failure == nil {
		w.failure = &violation{kind, fmt.Sprintf("at %v: %s", w.now(), fmt.Sprintf(format, args...))}
		w.note("VIOLATION %s: %s", kind, w.failure.Text)
	}
	w.over = true
}
