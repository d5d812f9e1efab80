package reader

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

const (
	// A reader that keeps up has its window doubled, up to this many blocks.
	aheadBlocksMax = 64
	// Neighbouring blocks are fetched in one request, up to this many.
	blocksPerFetchMax = 16
	fetchesMax        = 32
	fetchKeptMax      = 4 << 20
)

var fetchBuffers = sync.Pool{New: func() any { return new([]byte) }}

// ErrUnreachable marks a failure of a layer's store, which says nothing about the data.
var ErrUnreachable = errors.New("the store does not answer")

// These pass as a replica catches up. They match ErrUnreachable, so that nobody gives the messages up.
var (
	// ErrBehind is an object that the tier lacks, and that this node may be wrong to expect there.
	ErrBehind error = passing("this replica has just started, and has yet to learn where the messages are now")
	// ErrAwaited is a gap that a peer may yet fill.
	ErrAwaited error = passing("this node has yet to get the message from its peers")
)

type passing string

func (p passing) Error() string { return string(p) }
func (passing) Unwrap() error   { return ErrUnreachable }

// Fetching says that an impatient read needs a block that is on its way. Read again once Done is closed.
type Fetching struct{ Done <-chan struct{} }

func (*Fetching) Error() string { return "it is being fetched from the tier" }

// ObjectError is damage to a sealed object, or its loss. It matches disk.ErrCorrupt.
type ObjectError struct {
	Layer  state.Layer
	Object state.ObjectID
	Where  string // the store and the name
	Cause  error
}

func (e *ObjectError) Error() string {
	return fmt.Sprintf("the %s object %s is damaged or missing: %v", e.Layer, e.Where, e.Cause)
}

// Unwrap lets errors.Is find the class.
func (e *ObjectError) Unwrap() error { return disk.ErrCorrupt }

// SealedOptions says where sealed objects are, and how they are read.
type SealedOptions struct {
	State      *state.Store
	Stores     [2]blob.Store // by layer; the tier's is nil without one
	Level      config.ReadLevel
	Timeout    time.Duration // of one request to the tier
	CacheBytes int64
	CacheLife  time.Duration
	// Inline starts no goroutine, and so reads nothing ahead and is never impatient.
	Inline bool
	// Damaged is told of each object that a read finds damaged or missing. It must not block.
	Damaged func(*ObjectError)
	// Filling, if not nil, reports whether peers may yet supply what is in no layer.
	Filling func() bool
	// Behind, if not nil, reports whether this node has entries to apply by which the leader may have let an object go.
	Behind func() bool
	// Used, if not nil, is told of each request that has needed the tier. It must not block.
	Used func(Use, Trace)
}

// Sealed reads the cold layer and the tier, through one cache of blocks.
type Sealed struct {
	SealedOptions
	cache
	yielding yielding
	openers  openers
	fetching [2]chan struct{} // by layer, so that a tier that hangs holds up no local read
	ctx      context.Context
	cancel   func()
}

// NewSealed touches no store. Close it before the state.
func NewSealed(o SealedOptions) *Sealed {
	s := &Sealed{SealedOptions: o, fetching: [2]chan struct{}{make(chan struct{}, fetchesMax), make(chan struct{}, fetchesMax)}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.openers.init()
	s.init(o.CacheBytes, o.CacheLife)
	return s
}

// Close ends the fetches in progress.
func (s *Sealed) Close() error {
	s.cancel()
	return nil
}

// block returns the block that holds an offset in a layer, once it has arrived.
func (s *Sealed) block(l state.Layer, q state.QueueKey, offset int64, impatient, sequential bool) (*cached, error) {
	b := s.recent(l, q, offset)
	if b == nil {
		piece, found, err := s.State.PieceAfter(l, q, offset)
		if err != nil {
			return nil, err
		} else if !found || piece.From > offset {
			return nil, ErrNotFound
		}
		var added bool
		if b, added = s.need(l, piece); added {
			s.start([]*cached{b})
		}
	}
	window, ahead := s.startsUse(b)
	if window > 0 && sequential && !s.Inline {
		// The window is topped up once half of it is used, so that requests stay large.
		if 2*ahead <= window {
			s.readAhead(b, window)
		}
		if window > 1 {
			s.openAhead(b)
		}
	}
	select {
	case <-b.done:
	default:
		if impatient && l == state.Tier {
			return nil, &Fetching{b.done}
		}
		<-b.done
	}
	if window > 0 {
		s.startsUse(b) // or it would keep its place for a reader that has yet to come
	}
	return b, b.err
}

func (s *Sealed) readAhead(after *cached, window int) {
	var pieces []state.Piece
	_ = s.State.Pieces(after.layer, after.piece.Queue(), after.piece.To, func(p state.Piece) bool { // the read itself will report it
		pieces = append(pieces, p)
		return len(pieces) < window
	})
	added := s.wish(after, pieces, min(2*window, aheadBlocksMax))
	for len(added) > 0 {
		n := 1
		for n < min(len(added), blocksPerFetchMax) && added[n].follows(added[n-1]) {
			n++
		}
		s.start(added[:n])
		added = added[n:]
	}
}

func (s *Sealed) start(blocks []*cached) {
	if s.Inline {
		s.fetch(blocks)
	} else {
		go s.fetch(blocks)
	}
}

// fetch gets neighbouring blocks in one request.
func (s *Sealed) fetch(blocks []*cached) {
	l, first, last := blocks[0].layer, blocks[0].piece, blocks[len(blocks)-1].piece
	ctx, cancel := s.context(l)
	defer cancel()
	var stored []byte
	err := s.takeTurn(ctx, l)
	if err == nil {
		defer s.endTurn(l)
		buffer, size := fetchBuffers.Get().(*[]byte), int(last.Block.Pos+last.Block.Size-first.Block.Pos)
		*buffer = slices.Grow((*buffer)[:0], size)
		stored = (*buffer)[:size]
		if err = s.readAt(ctx, l, first.Object, stored, first.Block.Pos); err == nil && size <= fetchKeptMax {
			defer fetchBuffers.Put(buffer)
		}
	}
	for _, b := range blocks {
		if b.err = err; err == nil {
			b.stored = slices.Clone(stored[b.piece.Block.Pos-first.Block.Pos:][:b.piece.Block.Size]) // or it would keep its neighbours' memory
			b.err = s.Blame(l, first.Object, b.piece.Block.Check(b.stored))
		}
		s.finish(b)
	}
}

// takeTurn waits until a layer has fewer than fetchesMax reads. Unless it fails, endTurn must follow.
func (s *Sealed) takeTurn(ctx context.Context, l state.Layer) error {
	select {
	case s.fetching[l] <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %d other requests to the %s layer have not ended", ErrUnreachable, fetchesMax, l)
	}
}

func (s *Sealed) endTurn(l state.Layer) { <-s.fetching[l] }

func (s *Sealed) context(l state.Layer) (context.Context, func()) {
	if l == state.Cold {
		return context.Background(), func() {}
	}
	return context.WithTimeout(s.ctx, s.Timeout)
}

// Fetch returns the way to read an object. Its errors are ErrNotFound if the catalog has let the object go
// meanwhile, ErrUnreachable, or an *ObjectError.
func (s *Sealed) Fetch(l state.Layer, id state.ObjectID) object.Fetch {
	return func(dst []byte, pos int64) error {
		ctx, cancel := s.context(l)
		defer cancel()
		if err := s.takeTurn(ctx, l); err != nil {
			return err
		}
		defer s.endTurn(l)
		return s.readAt(ctx, l, id, dst, pos)
	}
}

func (s *Sealed) readAt(ctx context.Context, l state.Layer, id state.ObjectID, dst []byte, pos int64) error {
	o, found, err := s.State.Object(l, id)
	switch {
	case err != nil:
		return err
	case !found:
		return ErrNotFound
	case s.Stores[l] == nil:
		return fmt.Errorf("%w: the object %s is in the tier, and no tieredStoreUrl is set", ErrUnreachable, o.Name)
	}
	switch err := s.Stores[l].ReadAt(ctx, o.Name, dst, pos); {
	case errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrShort):
		return s.Blame(l, id, err)
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return nil
}

// Blame reports that an object's bytes are wrong, and returns that as an error. An object that is no longer owed
// is not missed, and gives ErrNotFound. Other errors, and nil, are returned as they are.
func (s *Sealed) Blame(l state.Layer, id state.ObjectID, cause error) error {
	_, blamed := errors.AsType[*ObjectError](cause)
	if blamed || !object.IsDamage(cause) && !errors.Is(cause, blob.ErrNotFound) && !errors.Is(cause, blob.ErrShort) {
		return cause
	}
	o, found, err := s.State.Object(l, id)
	if err != nil {
		return err
	} else if !found || o.Live == 0 {
		return ErrNotFound
	} else if l == state.Tier && errors.Is(cause, blob.ErrNotFound) && s.Behind != nil && s.Behind() {
		return fmt.Errorf("%s is not in %s: %w", o.Name, s.Stores[l], ErrBehind)
	}
	damage := &ObjectError{l, id, fmt.Sprintf("%s in %s", o.Name, s.Stores[l]), cause}
	s.Damaged(damage)
	return damage
}

// missing explains why no layer had a live message.
func (s *Sealed) missing(q state.QueueKey, offset int64) error {
	if piece, found, _ := s.State.PieceAfter(state.Tier, q, offset); found && piece.From <= offset && s.Level == config.ReadNever {
		return fmt.Errorf("%w: the message is only in the tier, and tieredStorageLevel is %s", ErrUnreachable, s.Level)
	} else if s.Filling != nil && s.Filling() {
		return ErrAwaited
	}
	return fmt.Errorf("%w: no layer has the message: its cold object is lost, or it was damaged before it was sealed", disk.ErrCorrupt)
}
