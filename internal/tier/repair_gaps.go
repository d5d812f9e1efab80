package tier

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

const (
	// Gaps are looked for every lookInterval, and every retryInterval while a peer may yet fill one.
	lookInterval  = time.Minute
	retryInterval = 2 * time.Second
	// A node that has got nothing for absentPatience stops waiting for the peers that do not answer. It goes on asking.
	absentPatience = 10 * time.Minute

	unfilledPrefix = "sealed history is missing: "
)

// Filler copies from peers what has left this node's log and is in neither sealed layer. What it has stored is all
// the progress that there is, so it goes on after a restart. Step is for one goroutine.
type Filler struct {
	copier
	// A round asks for each gap until no peer gives any more of it.
	wanted    []state.Span
	refusal   *noCopyError // of this round, and the least final
	nextRound time.Time
	gainedAt  time.Time
	finding   string
	swept     bool

	mu     sync.Mutex
	health heal.SealedHealth
}

// NewFiller reads no catalog. If anything is sealed, the node is not whole until a step has looked.
func NewFiller(m *Mover, client heal.Client, peers Peers) *Filler {
	f := &Filler{copier: copier{m, client, peers}, gainedAt: time.Now(), health: heal.SealedHealth{Whole: true}}
	m.State.EachQueue(func(_ state.QueueKey, b state.Bounds) { f.health.Whole = f.health.Whole && b.Min >= b.Hot })
	return f
}

// Health returns what is known of the gaps.
func (f *Filler) Health() heal.SealedHealth {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.health
}

func (f *Filler) change(change func(*heal.SealedHealth)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change(&f.health)
	f.filling.Store(!f.health.Whole)
}

// Step looks for gaps if that is due, or copies one object. more says that work is left.
func (f *Filler) Step(ctx context.Context) (more bool, err error) {
	if len(f.wanted) == 0 {
		if time.Now().Before(f.nextRound) {
			return false, nil
		}
		return f.beginRound(ctx)
	}
	before := countOffsets(f.wanted)
	left, source, size, err := f.copySome(ctx, state.Cold, f.wanted)
	if none, refused := errors.AsType[*noCopyError](err); refused && ctx.Err() == nil {
		if f.wanted = f.wanted[min(len(f.wanted), heal.SpansMax):]; f.refusal == nil || f.refusal.final {
			f.refusal = none
		}
	} else if err != nil {
		f.change(func(h *heal.SealedHealth) { h.Unfilled = "a copy cannot be stored: " + err.Error() })
		return false, err
	} else {
		f.wanted, f.gainedAt = left, time.Now()
		f.change(func(h *heal.SealedHealth) {
			*h = heal.SealedHealth{Source: source, CopiedBytes: h.CopiedBytes + size, Missing: h.Missing - before + countOffsets(left)}
		})
	}
	if len(f.wanted) > 0 {
		return true, nil
	}
	return false, f.endRound(ctx)
}

func (f *Filler) beginRound(ctx context.Context) (more bool, err error) {
	if f.wanted, err = f.Gaps(); err != nil {
		f.wanted = nil
		return false, err
	} else if f.refusal = nil; len(f.wanted) == 0 {
		return false, f.settle(ctx)
	}
	f.change(func(h *heal.SealedHealth) {
		if h.Missing == 0 {
			h.Whole, f.gainedAt = false, time.Now()
		}
		h.Missing = countOffsets(f.wanted)
	})
	return true, nil
}

// endRound looks again, because expiry and uploads close gaps too.
func (f *Filler) endRound(ctx context.Context) error {
	gaps, err := f.Gaps()
	if err != nil {
		return err
	} else if len(gaps) == 0 {
		return f.settle(ctx)
	} else if f.refusal == nil { // they are new
		return nil
	}
	first, hopeless := gaps[0], f.refusal.final || time.Since(f.gainedAt) >= absentPatience
	what := fmt.Sprintf("%d offsets are in no layer, starting with %d to %d of queue %d of topic id %d%s",
		countOffsets(gaps), first.From, first.To-1, first.Queue.ID, first.Queue.Topic, f.lostAtStart)
	f.change(func(h *heal.SealedHealth) {
		*h = heal.SealedHealth{Whole: h.Whole || hopeless, Missing: countOffsets(gaps), Unfilled: what + ": " + f.refusal.reason}
	})
	if f.nextRound = time.Now().Add(retryInterval); f.refusal.final {
		f.nextRound = time.Now().Add(lookInterval)
	}
	if hopeless && f.finding != what {
		f.finding = what
		f.Broker.Retract(func(finding string) bool { return strings.HasPrefix(finding, unfilledPrefix) })
		f.Broker.Note(unfilledPrefix + what + ": " + f.refusal.reason)
	}
	return nil
}

// settle ends a round that finds no gap.
func (f *Filler) settle(ctx context.Context) error {
	was := f.Health()
	if was.CopiedBytes > 0 {
		f.Logger.Info("sealed history has been copied from the peers", "source", was.Source, "bytes", was.CopiedBytes)
	}
	f.Broker.Retract(func(finding string) bool {
		return strings.HasPrefix(finding, unfilledPrefix) || strings.Contains(finding, "no layer has the message") ||
			was.Missing > 0 && strings.Contains(finding, "is left out of its sealed object")
	})
	f.change(func(h *heal.SealedHealth) { *h = heal.SealedHealth{Whole: true} })
	if f.finding, f.lostAtStart, f.nextRound = "", "", time.Now().Add(lookInterval); f.swept {
		return nil
	}
	f.swept = true
	return f.dropUnreadable(ctx)
}

// dropUnreadable deletes the cold files that Reconcile could not take in for damage. With no gaps, they hold nothing owed.
func (f *Filler) dropUnreadable(ctx context.Context) error {
	for _, file := range f.unreadable {
		_, err := f.footerOfFile(ctx, file)
		if !object.IsDamage(err) && !errors.Is(err, blob.ErrNotFound) {
			continue
		} else if err := f.delete(ctx, state.Cold, file.Name); err != nil {
			return err
		}
		f.Broker.Retract(func(finding string) bool { return strings.Contains(finding, file.Name) })
	}
	return nil
}
