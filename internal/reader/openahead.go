package reader

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// openersQueueMax blocks may wait to be inflated ahead. Any more are left to their readers.
	openersQueueMax = 256
	// openerLinger keeps an idle opener for the next block, since a new one would have to grow its stack again.
	openerLinger = 100 * time.Millisecond
)

// openers inflate the block after one while that is read. They leave a processor to the readers.
type openers struct {
	after   chan *cached
	running atomic.Int32
	most    int32
}

func (o *openers) init() {
	o.after, o.most = make(chan *cached, openersQueueMax), int32(max(min(runtime.GOMAXPROCS(0), runtime.NumCPU())-1, 1))
}

func (s *Sealed) openAhead(after *cached) {
	o := &s.openers
	select {
	case o.after <- after:
	default:
	}
	if n := o.running.Load(); (n == 0 || len(o.after) > 1 && n < o.most) && o.running.CompareAndSwap(n, n+1) {
		go s.runOpener()
	}
}

// runOpener may end just as a block is queued. That costs only the head start, as its reader inflates it too.
func (s *Sealed) runOpener() {
	defer s.openers.running.Add(-1)
	idle := time.NewTimer(openerLinger)
	defer idle.Stop()
	for ; ; idle.Reset(openerLinger) {
		select {
		case after := <-s.openers.after:
			s.openAfter(after)
		case <-idle.C:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// openOneAhead takes one of the openers' jobs, and reports whether there was any.
func (s *Sealed) openOneAhead() bool {
	select {
	case after := <-s.openers.after:
		s.openAfter(after)
		return true
	default:
		return false
	}
}

func (s *Sealed) openAfter(b *cached) {
	if next := s.unreadAfter(b); next != nil && next.opening.TryLock() { // its reader may have got there first
		if o, err := s.openLocked(next); err == nil { // the read itself will report it
			o.release()
		}
	}
}
