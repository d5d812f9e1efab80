// Package reader is the one way to messages: by queue offset, by time and by address.
//
// Filtering, seeking and limits are written once, here, above the hot log and the sealed layers, so that they
// cannot differ by where a message lies.
package reader

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

const (
	// These bound the work of one filtered read: the entries that it examines, and the bytes that it loads in vain.
	examinedMax   = 16 << 10
	passedOverMax = 4 << 20
	windowSize    = 256
	// A message that moves between layers can be missed in each. It is looked for this often before it is missing.
	attemptsMax = 3
)

// ErrNotFound means that no retained message is the one asked for.
var ErrNotFound = errors.New("no such message")

// Filter selects messages in two steps, so that most are passed over without being read.
type Filter interface {
	MayMatch(tagHash uint32) bool
	Match(message.Properties) bool
}

// A costly Filter takes as long to match a message, however small, as it takes to load Cost bytes.
type costly interface{ Cost() int }

// Reader reads committed messages. It is safe for concurrent use.
type Reader struct {
	hot    *Hot
	sealed *Sealed
	state  *state.Store
	trace  *Trace // may be nil
}

// New returns a reader of all layers.
func New(hot *Hot, sealed *Sealed) *Reader {
	return &Reader{hot: hot, sealed: sealed, state: hot.Store}
}

// Query asks for a run of a queue. The limits never keep back the first message.
type Query struct {
	Queue       state.QueueKey
	Offset      int64
	End         int64 // if not 0, the offset at which to stop
	MessagesMax int
	BytesMax    int
	Filter      Filter // nil takes every message
	NotBefore   int64  // messages stored before this time are passed over
	// Impatient fails with a *Fetching rather than wait for the tier.
	Impatient bool
	// Nearest reads from the nearest copy, whatever tieredStorageLevel says.
	Nearest bool
	local   bool // never from the tier
}

// Result says how far a read came.
type Result struct {
	state.Bounds
	Found int
	Next  int64 // one past the last offset examined
}

// scan is a read in progress.
type scan struct {
	Query
	Result
	into     *Batch
	end      int64 // of the step in progress, all of which dead covers
	dead     state.DeadChunk
	examined int
	bytes    int
	wasted   int // bytes loaded and passed over
	full     bool
	loading  state.IndexEntry
}

// Read appends the messages that q asks for to into. An offset outside the bounds finds nothing.
// A read stops short of a message that it cannot get; one that starts at it fails.
func (r *Reader) Read(q Query, into *Batch) (Result, error) {
	s := scan{Query: q, Result: Result{Next: q.Offset}, into: into}
	if err := r.scan(&s); err != nil && s.Next == q.Offset {
		return s.Result, fmt.Errorf("offset %d cannot be read: %w", s.Next, err)
	}
	return s.Result, nil
}

func (r *Reader) scan(s *scan) (err error) {
	for attempts := 0; !s.full && s.examined < examinedMax; {
		s.Bounds = r.state.Bounds(s.Queue)
		if s.end = min(s.Max, cmp.Or(s.End, s.Max)); s.Next < s.Min || s.Next >= s.end {
			return nil
		}
		if s.Next < s.DeadBelow {
			next, dead, err := r.state.NextLive(s.Queue, s.Next)
			if err != nil {
				return err
			} else if s.Next, s.dead = min(next, s.end), dead; s.Next == s.end {
				return nil
			}
			s.end = min(s.end, dead.End())
		}
		from := s.Next
		switch err = r.step(s); {
		case s.Next > from || s.full:
			if attempts = 0; err != nil && s.Found > 0 {
				return nil // what was found must not wait for another layer
			}
		case !errors.Is(err, ErrNotFound):
			return err
		case s.local:
			return err
		case attempts == attemptsMax:
			return r.sealed.missing(s.Queue, s.Next)
		default:
			attempts++
		}
	}
	return nil
}

// step goes on from s.Next in the first layer that can serve it. ErrNotFound means that none has it.
func (r *Reader) step(s *scan) (failure error) {
	from := s.Next
	for _, source := range r.sources(s) {
		var err error
		if source == tierSource {
			err = r.stepTier(s)
		} else if source != hotSource {
			err = r.stepSealed(s, state.Layer(source))
		} else if fault := disk.Guarded(func() { err = r.stepHot(s) }); fault != nil {
			err = r.hot.damage(s.loading, fault.Error())
		}
		if _, fetching := errors.AsType[*Fetching](err); s.Next > from || s.full || fetching {
			if failure != nil {
				r.trace.recovered()
			}
			return err
		} else if !errors.Is(err, ErrNotFound) {
			failure = cmp.Or(failure, err)
		}
	}
	return cmp.Or(failure, ErrNotFound)
}

func (r *Reader) stepHot(s *scan) error {
	window := s.into.window(int(min(windowSize, s.end-s.Next)))
	unfiltered := s.Filter == nil && s.dead.Empty()
	if unfiltered {
		window = window[:min(len(window), s.MessagesMax-s.Found)]
	}
	n, _, err := r.hot.Index(s.Queue, s.Next, window)
	if n == 0 || err != nil {
		return cmp.Or(err, ErrNotFound)
	}
	if unfiltered {
		r.hot.Expect(fitting(window[:n], s.BytesMax-s.bytes))
	}
	held := pinning{into: s.into}
	defer held.handOver() // also after a fault
	if unfiltered && n > prefetchAhead {
		_, _ = r.hot.frame(s.Queue, s.Next, window[0], &held) // only for its pin; loading it will meet any error
		for _, e := range window[:prefetchAhead] {
			held.prefetch(e)
		}
	}
	for i := 0; i < n && !s.full && err == nil; i++ {
		switch s.loading = window[i]; {
		case s.skips(s.loading.Time) || s.Filter != nil && !s.Filter.MayMatch(s.loading.TagHash):
			s.Next, s.examined = s.Next+1, s.examined+1
		case s.fits(int(s.loading.Size) - state.FrameOverhead):
			if !unfiltered {
				r.hot.Expect(window[i : i+1])
			} else if i+prefetchAhead < n {
				held.prefetch(window[i+prefetchAhead])
			}
			err = r.loadHot(s, &held)
		}
	}
	return err
}

func (r *Reader) loadHot(s *scan, held *pinning) error {
	found := s.Found
	encoded, err := r.hot.load(s.Queue, s.Next, s.loading, held)
	if err == nil {
		err = s.offer(encoded)
	}
	held.used = held.used || s.Found > found
	return err
}

func (r *Reader) stepSealed(s *scan, l state.Layer) error {
	b, err := r.sealed.block(l, s.Queue, s.Next, s.Impatient, s.MessagesMax > 1)
	if err != nil {
		return err
	}
	o, err := r.sealed.open(b)
	if err != nil {
		return err
	}
	found := s.Found
	if err = s.offerAll(o.messages, min(b.piece.To, s.end)); s.Found > found {
		s.into.keep(o, s.Found-found)
	}
	if o.release(); s.Next >= b.piece.To && s.MessagesMax > 1 {
		r.sealed.passed(b)
	}
	return err
}

// offerAll goes through a block's messages from s.Next up to an offset.
func (s *scan) offerAll(messages object.Messages, to int64) (err error) {
	for _, m := range messages.From(s.Next) {
		if m.Offset >= to {
			break
		}
		if s.Next = m.Offset; s.skips(m.Time) {
			s.Next, s.examined = s.Next+1, s.examined+1
		} else if s.fits(len(m.Encoded)) {
			err = s.offer(m.Encoded)
		}
		if s.full || s.examined >= examinedMax || err != nil {
			return err
		}
	}
	s.Next = to
	return nil
}

// fitting returns the leading entries that take at most room bytes, and at least one.
func fitting(entries []state.IndexEntry, room int) []state.IndexEntry {
	for i, e := range entries {
		if room -= int(e.Size); room < 0 {
			return entries[:max(i, 1)]
		}
	}
	return entries
}

func (s *scan) skips(time int64) bool { return time < s.NotBefore || s.dead.Has(s.Next) }

// fits ends the read if there is no room for the next message.
func (s *scan) fits(size int) bool {
	s.full = s.Found > 0 && s.bytes+size > s.BytesMax
	return !s.full
}

// offer takes or passes over the message at s.Next.
func (s *scan) offer(encoded []byte) error {
	if s.Filter != nil {
		var m message.Message
		if _, err := m.Decode(encoded); err != nil {
			return err
		} else if !s.Filter.Match(m.Properties) {
			s.passOver(len(encoded))
			return nil
		}
	}
	s.into.add(encoded)
	s.Next, s.examined, s.Found, s.bytes = s.Next+1, s.examined+1, s.Found+1, s.bytes+len(encoded)
	s.full = s.Found >= s.MessagesMax
	return nil
}

func (s *scan) passOver(loaded int) {
	if filter, ok := s.Filter.(costly); ok {
		loaded = max(loaded, filter.Cost())
	}
	s.Next, s.examined, s.wasted = s.Next+1, s.examined+1, s.wasted+loaded
	s.full = s.wasted >= passedOverMax
}
