package broker

import (
	"cmp"
	"slices"

	"github.com/varvemq/varve/internal/metrics"
	"github.com/varvemq/varve/internal/state"
)

// Status is a snapshot of the node, for operators.
type Status struct {
	Term, AppliedIndex             uint64
	LogStart, LogEnd, LogSynced    int64
	Segments                       int
	LogBytes                       int64
	Checkpoints                    []uint64 // the entries they were taken at
	Topics, Groups                 int
	Messages                       int64
	Timers, Transactions, InFlight int64 // parked until a time; undecided or abandoned; popped and not acknowledged
	HeldPulls                      int   // waiting pops included
	DiskUsed, DiskFree             int64
	SendsRefused                   string   // why; empty while sends are accepted
	Findings                       []string // cuts, rebuilds and damage seen since the start
}

// Status returns a snapshot of the node.
func (b *Broker) Status() Status {
	s := Status{
		Term: b.replica.Status().Term, AppliedIndex: b.state.Progress().Applied,
		LogStart: int64(b.log.Start().Pos), LogSynced: int64(b.log.Synced().Pos), LogEnd: int64(b.log.End().Pos),
		Topics: len(b.state.Topics()), Groups: len(b.state.Groups()), HeldPulls: b.held.count() + b.pops.waiting(),
	}
	for _, segment := range b.log.Segments() {
		s.Segments, s.LogBytes = s.Segments+1, s.LogBytes+segment.FileBytes
	}
	s.Checkpoints, _ = b.state.Checkpoints()
	s.Messages = b.countAllMessages()
	for _, a := range b.state.Agendas() {
		switch a.Claim.Queue.ID {
		case state.TimerQueue:
			s.Timers += a.Open
		case state.HalfQueue:
			s.Transactions += a.Open
		default:
			s.InFlight += a.Open
		}
	}
	space := b.Paths()[0]
	s.DiskUsed, s.DiskFree = space.Used, space.Free
	if err := b.SendsRefused(); err != nil {
		s.SendsRefused = err.Error()
	}
	b.findingsMu.Lock()
	defer b.findingsMu.Unlock()
	s.Findings = slices.Clone(b.findings)
	return s
}

// SendsRefused returns why sends are being refused, or nil. Unlike Status, it costs nothing.
func (b *Broker) SendsRefused() error {
	b.seq.mu.Lock()
	defer b.seq.mu.Unlock()
	return cmp.Or(b.space.Refusal(), b.seq.shortfall)
}

// Load is how much work a node has before it. Unlike Status, it costs nothing to find.
type Load struct {
	Writes    int // accepted, and not yet answered
	HeldPulls int // waiting pops included
	// These are the bytes of log that are written, but not yet synced, or not yet applied.
	Unsynced, Unapplied int64
	LogBytes            int64
	Syncs               metrics.Distribution
}

// Load returns the work in progress.
func (b *Broker) Load() Load {
	applied, synced := b.replica.Status().AppliedEnd, b.log.Synced().Pos
	end := b.log.End().Pos
	l := Load{
		HeldPulls: b.held.count() + b.pops.waiting(), Syncs: b.replica.Syncs(),
		Unsynced: int64(max(end-synced, 0)), Unapplied: int64(max(end-applied, 0)),
	}
	for _, segment := range b.log.Segments() {
		l.LogBytes += segment.FileBytes
	}
	b.seq.mu.Lock()
	defer b.seq.mu.Unlock()
	for _, batch := range b.seq.pending {
		l.Writes += len(batch.waiters)
	}
	return l
}
