package heal

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/state"
)

const (
	// damageMax bounds the unrepaired ranges that are remembered, and so tried again before the next pass.
	damageMax = 64
	// repairedKept ranges are remembered, for findings that a reader makes while its range is being repaired.
	repairedKept   = 256
	repairInterval = 2 * time.Second
)

// Findings is where operators read of faults.
type Findings interface {
	Note(finding string)
	Retract(settled func(finding string) bool)
}

// Cold is a store's cold objects, which have their own way of being repaired.
type Cold interface {
	LiveObjects() []state.Object
	Check(context.Context, state.ObjectID)
}

// Scrubber checks one store, and repairs its log. It is for one goroutine.
type Scrubber struct {
	Client
	Log      *commitlog.Log
	State    *state.Store
	Cold     Cold // may be nil
	Suspects *Suspects
	Findings Findings
	Logger   *slog.Logger
	// Interval is the least time from the start of one pass to that of the next.
	Interval time.Duration

	progress  ScrubProgress
	passBegan time.Time
	passing   bool
	next, end commitlog.Pos // of what the pass has left of the log
	tables    []state.Table // that it has left
	objects   []state.Object
	debt      int64 // bytes read beyond earlier steps' budgets

	open     []*openFault
	repaired []span
	repairs  int
}

type openFault struct {
	*commitlog.Fault
	found   commitlog.DamageError // before any part was repaired
	tried   time.Time
	failure error
}

// Report fills in the scrub's part of a node's health.
func (s *Scrubber) Report(h *Health) {
	h.Scrub, h.Repaired, h.Damage = s.progress, h.Repaired+s.repairs, nil
	s.repairs = 0
	for _, f := range s.open {
		h.Damage = append(h.Damage, Damage{int64(f.From), int64(f.To), f.File, f.Reason, strings.ReplaceAll(f.failure.Error(), "\n", "; ")})
	}
}

// Step examines the suspects, repairs what it can, and checks about budget more bytes of the store.
// An error means that a repair could not be written.
func (s *Scrubber) Step(ctx context.Context, budget int64, peers []Peer) error {
	if err := s.retry(ctx, peers); err != nil {
		return err
	}
	for _, suspect := range s.Suspects.take() {
		if err := s.examine(ctx, suspect, peers); err != nil {
			return err
		}
	}
	if !s.passing && (s.passBegan.IsZero() || time.Since(s.passBegan) >= s.Interval) {
		s.beginPass()
	}
	if !s.passing {
		return nil
	}
	return s.continuePass(ctx, budget, peers)
}

func (s *Scrubber) beginPass() {
	s.passing, s.passBegan = true, time.Now()
	s.next, s.end = s.Log.Start().Pos, s.Log.End().Pos
	s.tables, _ = s.State.Tables() // it fails only once the store is closed
	s.progress.TotalBytes = int64(s.end - s.next)
	for _, table := range s.tables {
		s.progress.TotalBytes += table.Bytes
	}
	if s.Cold != nil {
		s.objects = s.Cold.LiveObjects()
	}
	for _, o := range s.objects {
		s.progress.TotalBytes += o.Size
	}
}

func (s *Scrubber) continuePass(ctx context.Context, budget int64, peers []Peer) error {
	spend := func(bytes int64) { s.debt, s.progress.CheckedBytes = s.debt+bytes, s.progress.CheckedBytes+bytes }
	for s.debt < budget && ctx.Err() == nil {
		s.next, s.end = max(s.next, s.Log.Start().Pos), min(s.end, s.Log.End().Pos)
		switch {
		case s.next < s.end:
			next, err := s.check(ctx, span{s.next, min(s.end, s.next+commitlog.Pos(budget-s.debt))}, peers)
			if err != nil || next == s.next {
				return err
			}
			spend(int64(next - s.next))
			s.next = next
		case len(s.tables) > 0:
			if err := s.State.VerifyTable(s.tables[0]); err != nil { // damage has failed the store, which rebuilds it
				s.Logger.Warn("the scrub cannot verify a table of the index", "error", err)
			}
			spend(s.tables[0].Bytes)
			s.tables = s.tables[1:]
		case len(s.objects) > 0:
			s.Cold.Check(ctx, s.objects[0].ID)
			spend(s.objects[0].Size)
			s.objects = s.objects[1:]
		default:
			s.passing, s.debt, s.progress = false, 0, ScrubProgress{Passes: s.progress.Passes + 1, LastPass: time.Now()}
			return nil
		}
	}
	s.debt = max(0, s.debt-budget)
	return nil
}

func (s *Scrubber) examine(ctx context.Context, suspect span, peers []Peer) error {
	if s.isOpen(func(open span) bool {
		return open.from <= suspect.from && suspect.to <= open.to && open.overlaps(suspect)
	}) {
		return nil
	}
	for rest := (span{max(suspect.from, s.Log.Start().Pos), suspect.to}); rest.from <= min(rest.to, s.Log.End().Pos); {
		next, err := s.check(ctx, rest, peers)
		if err != nil {
			return err
		} else if next == rest.from || next >= rest.to {
			break
		}
		rest.from = next
	}
	s.retractFindings()
	return nil
}

func (s *Scrubber) isOpen(matches func(span) bool) bool {
	return slices.ContainsFunc(s.open, func(f *openFault) bool { return matches(spanOf(&f.DamageError)) })
}

// check verifies the start of a range, and repairs what it finds. It returns the range's start if it cannot read.
func (s *Scrubber) check(ctx context.Context, r span, peers []Peer) (commitlog.Pos, error) {
	faults, next, err := s.Log.Verify(r.from, r.to)
	if err != nil && !overtaken(err) {
		s.Findings.Note(fmt.Sprintf("the scrub cannot read the commit log: %v", err))
	}
	for _, fault := range faults {
		// What is known of the same range is older, and may be less.
		s.open = slices.DeleteFunc(s.open, func(f *openFault) bool { return spanOf(&f.DamageError).overlaps(spanOf(&fault.DamageError)) })
		f := &openFault{Fault: fault, found: fault.DamageError}
		if settled, err := s.try(ctx, f, peers); err != nil {
			return next, err
		} else if !settled {
			if s.Findings.Note(f.found.Error()); len(s.open) < damageMax {
				s.open = append(s.open, f)
			}
		}
	}
	return next, nil
}

// overtaken reports whether an error means only that the log has been truncated, released or closed.
func overtaken(err error) bool {
	return errors.Is(err, commitlog.ErrChanged) || errors.Is(err, commitlog.ErrGone) ||
		errors.Is(err, commitlog.ErrBeyondEnd) || errors.Is(err, commitlog.ErrClosed)
}

func (s *Scrubber) retry(ctx context.Context, peers []Peer) error {
	for _, f := range slices.Clone(s.open) {
		settled := f.From < s.Log.Start().Pos
		if !settled && time.Since(f.tried) >= repairInterval {
			var err error
			if settled, err = s.try(ctx, f, peers); err != nil {
				return err
			}
		}
		if settled {
			s.open = slices.DeleteFunc(s.open, func(other *openFault) bool { return other == f })
			s.retractFindings()
		}
	}
	return nil
}

// try reports whether the fault is gone: repaired, or overtaken and so to be examined afresh.
func (s *Scrubber) try(ctx context.Context, f *openFault, peers []Peer) (settled bool, _ error) {
	f.failure = s.repair(ctx, s.Log, f.Fault, s.State.Progress().Applied, peers)
	switch f.tried = time.Now(); {
	case isPeerError(f.failure):
		return false, nil
	case overtaken(f.failure):
		s.Suspects.Add(&f.DamageError)
		return true, nil
	case f.failure != nil:
		return false, fmt.Errorf("repairing the commit log: %w", f.failure)
	}
	s.Repaired(f.found)
	return true, nil
}

// Repaired counts a repair, and has it replace the findings that named its range.
func (s *Scrubber) Repaired(d commitlog.DamageError) {
	s.repairs++
	s.repaired = append(s.repaired[max(0, len(s.repaired)+1-repairedKept):], spanOf(&d))
	s.retractFindings()
	s.Findings.Note(fmt.Sprintf("repaired the commit log from position %d to %d (%s), where %s", d.From, d.To, d.File, d.Reason))
}

// retractFindings also drops those of segments that have been released. A message that was lost has a finding of its own.
func (s *Scrubber) retractFindings() {
	start := s.Log.Start().Pos
	s.Findings.Retract(func(finding string) bool {
		from, to, found := commitlog.DamageIn(finding)
		named := span{from, to}
		return found && (to <= start || slices.ContainsFunc(s.repaired, named.overlaps) && !s.isOpen(named.overlaps))
	})
}
