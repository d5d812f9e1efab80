package tier

import (
	"runtime"
	"time"
)

// Compressing takes a whole core for as long as it lasts, and sends that share the machine queue up behind it.
// So while the broker takes writes, packing rests after each block for half as long as that took. It rests ever less
// as it goes on, and not at all after pacePatience, when it also keeps to the quicker encoder.
const (
	pacePatience = time.Second
	paceSlice    = 500 * time.Microsecond // a shorter rest is not worth a timer
	paceRestMax  = 5 * time.Millisecond
	// Steps that follow one another more closely than this are working off one backlog.
	paceGap = 100 * time.Millisecond
)

// pace spreads one spell of packing over time.
type pace struct {
	mover        *Mover
	began, ended time.Time
	owed         time.Duration // work since the last rest
	changes      uint64
	changed      time.Time // when the broker was last seen to take writes
}

func (p *pace) resume() {
	if time.Since(p.ended) > paceGap {
		*p = pace{mover: p.mover}
	}
}

func (p *pace) pause() { p.ended = time.Now() }

// isBehind reports whether a long spell is racing writes. With none, a backlog is worth packing tightly.
func (p *pace) isBehind() bool {
	return p.changed.Sub(p.began) >= pacePatience && time.Since(p.changed) < paceGap
}

// worked follows work that began at some time, and may rest.
func (p *pace) worked(since time.Time) {
	if p.began.IsZero() {
		p.began, p.changes = since, p.mover.State.Updates()
	}
	if p.owed += time.Since(since); p.owed < paceSlice {
		return
	}
	if changes := p.mover.State.Updates(); changes != p.changes {
		p.changes, p.changed = changes, time.Now()
		time.Sleep(restAfter(p.owed, time.Since(p.began)))
		runtime.Gosched() // even without a rest, sends that are ready go first
	}
	p.owed = 0
}

func restAfter(work, spell time.Duration) time.Duration {
	left := float64(max(pacePatience-spell, 0)) / float64(pacePatience)
	return time.Duration(left * float64(min(work/2, paceRestMax)))
}
