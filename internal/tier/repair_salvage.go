package tier

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	// exportPatience is well within the time that a peer waits for its answer.
	exportPatience = 5 * time.Second
	// rewritePatience keeps a tier that hangs from holding up a repair that a peer could make.
	rewritePatience = time.Minute
)

var errObjectFull = errors.New("the object is full")

// salvage packs what can be read of some spans, and covers nothing else: so its objects never replace a piece with
// less than that had. unsure says that more may be readable later.
func (p *Packer) salvage(ctx context.Context, spans []state.Span, patience time.Duration) (unsure bool, err error) {
	p.passOver = func(q state.QueueKey, offset int64, cause error) (int64, error) {
		if errors.Is(cause, state.ErrDamaged) || !object.IsDamage(cause) && !errors.Is(cause, reader.ErrUnreachable) {
			return offset, cause
		}
		// Nodes that all lack the same gap must not wait for one another.
		unsure = unsure || !object.IsDamage(cause) && !errors.Is(cause, reader.ErrAwaited)
		return p.mover.nextChance(q, offset)
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err = p.Pack(limited, slices.Clone(spans)); errors.Is(err, limited.Err()) && err != nil && ctx.Err() == nil {
		unsure, err = true, nil
	}
	if err != nil {
		return unsure, err
	}
	return unsure, p.Close()
}

// nextChance returns the first offset after one that cannot be read at which some layer has another block or frame.
func (m *Mover) nextChance(q state.QueueKey, offset int64) (next int64, err error) {
	next = max(m.State.Bounds(q).Hot, offset+1)
	for _, l := range [...]state.Layer{state.Cold, state.Tier} {
		switch piece, found, err := m.State.PieceAfter(l, q, offset); {
		case err != nil:
			return offset, err
		case found && piece.From > offset:
			next = min(next, piece.From)
		case found:
			next = min(next, piece.To)
		}
	}
	return next, nil
}

// Export packs, for a peer, the start of what this node can read of some spans.
func (m *Mover) Export(ctx context.Context, spans []state.Span, bytesMax int) (c heal.Copy, err error) {
	limits := m.limits
	limits.ObjectBytes = min(limits.ObjectBytes, bytesMax)
	p := m.newPacker(limits, func(data []byte, _ *object.Footer) error {
		c.Object = bytes.Clone(data)
		return errObjectFull
	})
	behind := slices.ContainsFunc(spans, func(span state.Span) bool { return m.State.Bounds(span.Queue).Max < span.To })
	unsure, err := p.salvage(ctx, spans, exportPatience)
	if c.Unsure = unsure || behind; errors.Is(err, errObjectFull) {
		err = nil
	}
	return c, err
}

// rewrite replaces as much of an object as this node has a sound copy of, in any layer or in the object itself.
// The rest stays the object's.
func (m *Mover) rewrite(ctx context.Context, l state.Layer, id state.ObjectID) error {
	spans, err := m.liveSpans(l, id)
	if len(spans) == 0 || err != nil {
		return err
	}
	return m.salvageTo(ctx, l, spans)
}

func (m *Mover) salvageTo(ctx context.Context, l state.Layer, spans []state.Span) error {
	return m.pack(ctx, l, func(p *Packer) error {
		_, err := p.salvage(ctx, spans, rewritePatience)
		return err
	})
}

// liveSpans returns what an object still stands for.
func (m *Mover) liveSpans(l state.Layer, id state.ObjectID) ([]state.Span, error) {
	o, found, err := m.State.Object(l, id)
	if !found || o.Live == 0 || err != nil {
		return nil, err
	}
	pieces, err := m.piecesOf(l, &o)
	return spansOf(pieces), err
}
