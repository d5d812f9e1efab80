package remoting

import (
	"sync"
	"time"
)

const (
	// laneRequestsMax is how many requests may wait in a lane before the connection is no longer read.
	laneRequestsMax = 256
	// laneLinger is how long a lane's goroutine waits for more work. A new one would have to grow its
	// stack again, which costs about as much as a pull.
	laneLinger = 200 * time.Millisecond
)

// lane runs jobs in order, on a goroutine that exists only while there is work.
type lane[Job any] struct {
	gate
	run func([]Job) // gets every job that has gathered since its last call

	// Guarded by gate.mu.
	queue []Job
	more  chan struct{} // wakes the goroutine; nil while there is none
	lent  bool          // the read loop is to run the queue. Only it sets this, so it may read it unlocked.

	spare []Job // the read loop's other queue
}

// gate counts a lane's unfinished jobs, and lets the read loop wait on that count.
type gate struct {
	mu         sync.Mutex
	unfinished int
	finished   *sync.Cond
}

// add never blocks, because the broker calls it to wake a pull. The read loop asks the gate first.
func (l *lane[Job]) add(job Job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, job)
	l.unfinished++
	l.wakeLocked()
}

// borrow lets the read loop run an idle lane's next jobs itself, which spares waking another thread. It must
// call runBorrowed or giveBack before it waits for anything.
func (l *lane[Job]) borrow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lent = l.lent || l.unfinished == 0
}

// runBorrowed runs what has been added since borrow, unless that is more than jobsMax, and gives the lane back.
func (l *lane[Job]) runBorrowed(jobsMax int) {
	if !l.lent {
		return
	}
	defer l.giveBack()
	jobs := l.spare[:0]
	l.mu.Lock()
	if len(l.queue) <= jobsMax {
		jobs, l.queue = l.queue, jobs
	}
	l.mu.Unlock()
	l.runAll(jobs)
	l.spare = jobs
}

// giveBack leaves a borrowed lane's jobs to its own goroutine.
func (l *lane[Job]) giveBack() {
	if l.lent {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.lent = false
		l.wakeLocked()
	}
}

func (l *lane[Job]) wakeLocked() {
	if l.lent || len(l.queue) == 0 {
		return
	}
	if l.more == nil {
		l.more = make(chan struct{}, 1)
		go l.work(l.more)
	}
	select {
	case l.more <- struct{}{}:
	default:
	}
}

func (l *lane[Job]) work(more <-chan struct{}) {
	idle := time.NewTimer(laneLinger)
	defer idle.Stop()
	var jobs []Job
	for {
		lingered := false
		select {
		case <-more:
		case <-idle.C:
			lingered = true
		}
		l.mu.Lock()
		if lingered && len(l.queue) == 0 {
			l.queue, l.more = nil, nil
			l.mu.Unlock()
			return
		}
		if jobs = jobs[:0]; !l.lent {
			jobs, l.queue = l.queue, jobs
		}
		l.mu.Unlock()
		l.runAll(jobs)
		idle.Reset(laneLinger)
	}
}

func (l *lane[Job]) runAll(jobs []Job) {
	if len(jobs) > 0 {
		l.run(jobs)
		clear(jobs)
		l.finish(len(jobs))
	}
}

func (g *gate) finish(jobs int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unfinished -= jobs
	if g.finished != nil {
		g.finished.Broadcast()
	}
}

func (g *gate) full() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.unfinished >= laneRequestsMax
}

func (g *gate) awaitRoom() { g.awaitFewerThan(laneRequestsMax) }
func (g *gate) awaitIdle() { g.awaitFewerThan(1) }

func (g *gate) awaitFewerThan(jobs int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.finished == nil {
		g.finished = sync.NewCond(&g.mu)
	}
	for g.unfinished >= jobs {
		g.finished.Wait()
	}
}
