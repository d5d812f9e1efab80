package broker

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/metrics"
	"github.com/varvemq/varve/internal/state"
)

const (
	// entryBytesTarget closes a batch. One request is never split, so an entry may be larger.
	entryBytesTarget = 2 << 20
	// Sends wait while this much is accepted and not yet applied. Other writes have room beyond it, so that
	// producers cannot crowd out positions and locks.
	sendBacklogBytesMax  = 32 << 20
	writeBacklogBytesMax = sendBacklogBytesMax + 8<<20
	// waiterBytes is what a waiting request counts towards the backlog, besides its records.
	waiterBytes = 128
	// stallMax is how long a full backlog may stand still before writes are refused rather than kept
	// waiting. It is below the clients' time-out of 3 s.
	stallMax = 2 * time.Second
	// Emptied batches are kept for their buffers: up to this many, of up to this size each, and in all. Whenever
	// apply falls behind for a moment, many are pending, and growing each anew would be most of a send's garbage.
	spareBatchesMax    = 32
	spareBatchBytesMax = 4 << 20
	spareBytesMax      = 16 << 20
)

var errBacklog = refuse(Busy, "the disk has taken no write for %v and %d MiB are waiting; nothing was stored, so retry",
	stallMax, sendBacklogBytesMax>>20)

// Replier hears the outcome of writes. It is called on the broker's goroutines and must not block.
type Replier interface {
	// Reply is called once for each accepted write, with the caller's token.
	Reply(token uint64, r Receipt, err error)
	// Flush follows a run of replies, so that they can leave together.
	Flush()
}

type waiter struct {
	to       Replier
	token    uint64
	receipt  Receipt
	refusal  error           // the answer, if what came before it holds
	early    bool            // see answersEarly
	reads    bool            // it only waits for what came before it, so a shortfall of replicas is no failure
	accepted metrics.Instant // of a send that is timed, else 0
}

// batch is the requests that become one Raft entry.
type batch struct {
	state.Builder
	waiters []waiter
	keys    []byte // backs the receipts' unique keys
	serial  int64  // batches are numbered as they are opened
	index   uint64 // once proposed
	bytes   int    // counted in the backlog
}

// room returns about the memory that the batch keeps.
func (b *batch) room() int { return b.Cap() + cap(b.keys) + cap(b.waiters)*waiterBytes }

// sequencer puts every write in one order. It decides against its view, which is the applied state plus
// its own pending batches, and does no I/O. It drops both when its term ends.
type sequencer struct {
	wake             func()
	sends            *metrics.Histogram
	async, leaderAck bool         // ASYNC_FLUSH; replicaAck=leader
	anyResets        atomic.Bool  // spares most pulls the lock
	serving          atomic.Bool  // it leads, and its term's addresses are reserved; set under mu
	appliedSerial    atomic.Int64 // the state holds every batch up to this one

	mu        sync.Mutex
	view      *view  // nil unless it leads
	opening   *batch // reserves the addresses, until it is applied
	alone     bool   // no other node can have taken the lead unnoticed
	stopped   error
	shortfall error
	// pending is every batch not yet settled, oldest first. The first `proposed` of them are with Raft, and
	// the first `written` have had their early answers.
	pending           []*batch
	proposed, written int
	serial            int64 // of the last batch opened
	spare             []*batch
	spareBytes        int
	backlogBytes      int
	gatherer          gatherer
	fullSince         time.Time     // when a writer first waited for room since the last apply
	room              chan struct{} // closed by the next apply, if anybody waits
}

// begin locks the sequencer once the backlog is below limit. Unless it fails, end must follow.
func (s *sequencer) begin(limit int) (decision, error) {
	s.mu.Lock()
	for s.refusal() == nil && s.backlogBytes >= limit {
		if s.room == nil {
			s.room, s.fullSince = make(chan struct{}), time.Now()
		}
		room, patience := s.room, stallMax-time.Since(s.fullSince)
		s.mu.Unlock()
		s.wake()
		select {
		case <-room:
		case <-time.After(patience):
			return decision{}, errBacklog
		}
		s.mu.Lock()
	}
	if err := s.refusal(); err != nil {
		s.mu.Unlock()
		return decision{}, err
	}
	return decision{s.view, s}, nil
}

func (s *sequencer) refusal() error {
	if s.stopped == nil && !s.serving.Load() {
		return errNotLeader
	}
	return cmp.Or(s.stopped, s.shortfall)
}

// checkServing comes before a write reads the state. Where that is behind, "no such thing" would be untrue, and
// a client takes it as final.
func (s *sequencer) checkServing() error {
	if s.serving.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusal()
}

// open returns the batch that records go into. It changes only between requests; see end.
func (s *sequencer) open() *batch {
	if n := len(s.pending); n > s.proposed && s.pending[n-1].bytes < entryBytesTarget {
		return s.pending[n-1]
	}
	var b *batch
	if n := len(s.spare); n > 0 {
		b, s.spare[n-1], s.spare = s.spare[n-1], nil, s.spare[:n-1]
		s.spareBytes -= b.room()
	} else {
		b = new(batch)
	}
	s.serial++
	b.serial, s.pending = s.serial, append(s.pending, b)
	return b
}

// end unlocks the sequencer. If w is not nil, it is answered once everything decided so far is applied: a
// request that changed nothing may still rest on a pending one. In a group it also rests on this node still
// leading, which only an entry proposed after it can prove.
func (s *sequencer) end(w *waiter) {
	if w != nil && !s.alone && s.proposed == len(s.pending) {
		s.open()
	}
	s.enlist(w)
}

// enlist unlocks the sequencer, and has w, if not nil, answered with the last pending batch.
func (s *sequencer) enlist(w *waiter) {
	if len(s.pending) == 0 {
		s.mu.Unlock()
		if w != nil {
			w.to.Reply(w.token, w.receipt, w.refusal)
			w.to.Flush()
		}
		return
	}
	last := s.pending[len(s.pending)-1]
	if w != nil {
		last.waiters = append(last.waiters, *w)
		s.gatherer.accepted(s.proposed == len(s.pending))
	}
	bytes := last.Len() + len(last.waiters)*waiterBytes
	s.backlogBytes, last.bytes = s.backlogBytes+bytes-last.bytes, bytes
	s.mu.Unlock()
}

// decide runs one decision and waits until it is applied. A decision that fails must have added nothing
// that would be wrong on its own.
func (s *sequencer) decide(decide func(decision) error) error {
	d, err := s.begin(writeBacklogBytesMax)
	if err != nil {
		return err
	}
	if err := decide(d); err != nil {
		s.end(nil)
		s.wake()
		return err
	}
	return s.await(s.end, false)
}

// settle waits until every write accepted so far is applied.
func (s *sequencer) settle() error {
	s.mu.Lock()
	return s.await(s.enlist, true)
}

// confirm is settle for a read that must not be stale: it fails if this node no longer leads.
// tidy, if not nil, is a decision that nobody is told of, and so needs no more replicas than Raft does.
func (s *sequencer) confirm(tidy func(decision)) error {
	s.mu.Lock()
	if !s.serving.Load() {
		defer s.mu.Unlock()
		return cmp.Or(s.stopped, errNotLeader)
	}
	if tidy == nil {
		return s.await(s.end, true)
	}
	if s.stopped == nil {
		tidy(decision{s.view, s})
	}
	return s.await(s.enlist, true)
}

func (s *sequencer) await(end func(*waiter), reads bool) error {
	if s.alone && len(s.pending) == 0 {
		s.mu.Unlock()
		return nil
	}
	result := newOutcome()
	end(&waiter{to: result, reads: reads})
	s.wakeIfWaiting()
	_, err := result.wait()
	return err
}

// Propose implements replica.Machine.
func (s *sequencer) Propose(index uint64) (payload []byte, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proposed == len(s.pending) {
		return nil, false
	}
	b := s.pending[s.proposed]
	s.proposed++
	b.index = index
	s.gatherer.proposed()
	return b.Finish(), s.proposed < len(s.pending)
}

// Waiting implements replica.Machine.
func (s *sequencer) Waiting() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.proposed < len(s.pending)
}

func (s *sequencer) wakeIfWaiting() {
	if s.Waiting() {
		s.wake()
	}
}

func (s *sequencer) signalRoom() {
	if s.room != nil {
		close(s.room)
		s.room = nil
	}
}

func (s *sequencer) recycle(b *batch) {
	if b.bytes > spareBatchBytesMax {
		return
	}
	b.Reset()
	clear(b.waiters)
	b.waiters, b.keys, b.bytes = b.waiters[:0], b.keys[:0], 0
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spare) < spareBatchesMax && s.spareBytes+b.room() <= spareBytesMax {
		s.spare, s.spareBytes = append(s.spare, b), s.spareBytes+b.room()
	}
}
