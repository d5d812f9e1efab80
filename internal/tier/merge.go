package tier

import (
	"cmp"
	"context"
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	// Objects under a mergedAtOnce-th of the full size are small. That many of about one size make one, so a byte
	// is rewritten a few times at most.
	mergedAtOnce = 8
	// An object that is partly dead is rewritten once no more of it has died for a while: the more is dead, the sooner.
	// One that is merely expiring is thus left to die whole.
	halfDeadPatience  = 2 * time.Second
	tenthDeadPatience = 10 * time.Minute
	anyDeadPatience   = time.Hour
)

// shape is how much of an object was live, and since when. Only those that are partly dead or unreadable have one.
type shape struct {
	live       int64
	since      time.Time
	unreadable bool
}

// Merge rewrites one group of small or partly dead objects as one, without their dead messages.
func (m *Mover) Merge(ctx context.Context, l state.Layer) (merged bool, err error) {
	group, err := m.chooseMerge(l)
	if len(group) == 0 || err != nil {
		return false, err
	}
	err = m.pack(ctx, l, func(p *Packer) error { return m.repack(ctx, l, p, group) })
	if damage, found := errors.AsType[*reader.ObjectError](err); found {
		m.shapes[l][damage.Object] = shape{since: m.Now(), unreadable: true}
	} else if errors.Is(err, reader.ErrNotFound) { // one has died meanwhile
		return true, nil
	}
	return err == nil, err
}

func (m *Mover) chooseMerge(l state.Layer) ([]state.Object, error) {
	type kind struct{ class, size int64 }
	now, shapes := m.Now(), map[state.ObjectID]shape{}
	alike := map[kind][]state.Object{} // size is -1 for those that are due for their dead bytes
	err := m.State.Objects(l, func(o state.Object) bool {
		last, known := m.shapes[l][o.ID]
		if last.unreadable && now.Sub(last.since) < anyDeadPatience {
			shapes[o.ID] = last
			return true
		} else if o.Live > 0 && o.Live < o.BlockBytes {
			if !known || last.live != o.Live {
				last = shape{live: o.Live, since: now}
			}
			if shapes[o.ID] = last; now.Sub(last.since) >= deadPatience(&o) {
				alike[kind{o.Class, -1}] = append(alike[kind{o.Class, -1}], o)
				return true
			}
			m.fallsDue(l, last.since.Add(deadPatience(&o)))
		}
		if o.Live > 0 && o.Size < int64(m.limits.ObjectBytes/mergedAtOnce) && !o.Crowded() {
			k := kind{o.Class, int64(bits.Len64(uint64(o.Size>>16)) / 3)}
			alike[k] = append(alike[k], o)
		}
		return true
	})
	m.shapes[l] = shapes
	var best []state.Object
	for k, group := range alike {
		slices.SortFunc(group, compareAges)
		if (k.size < 0 || len(group) >= mergedAtOnce) && (best == nil || compareAges(group[0], best[0]) < 0) {
			best = group
		}
	}
	// All of the group is in memory at once.
	for i, bytes := 0, int64(0); i < len(best); i++ {
		if bytes += best[i].Size; i > 0 && (bytes > int64(m.limits.ObjectBytes) || i == objectsPerStepMax) {
			best = best[:i]
		}
	}
	return best, err
}

func compareAges(a, b state.Object) int {
	return cmp.Or(cmp.Compare(a.FirstTime, b.FirstTime), cmp.Compare(a.ID, b.ID))
}

func deadPatience(o *state.Object) time.Duration {
	switch dead := o.BlockBytes - o.Live; {
	case 2*dead >= o.BlockBytes:
		return halfDeadPatience
	case 10*dead >= o.BlockBytes:
		return tenthDeadPatience
	}
	return anyDeadPatience
}

// repack reads each object whole, so that requests grow with objects and not with their blocks.
func (m *Mover) repack(ctx context.Context, l state.Layer, p *Packer, group []state.Object) error {
	contents, classes := map[state.ObjectID][]byte{}, map[state.TopicID]int64{}
	var pieces []state.Piece
	for _, o := range group {
		data := make([]byte, o.Size)
		if err := cmp.Or(ctx.Err(), m.Sealed.Fetch(l, o.ID)(data, 0)); err != nil {
			return err
		}
		footer, err := object.ReadFooter(object.FromMemory(data), o.Size)
		if err != nil {
			return m.Sealed.Blame(l, o.ID, err)
		}
		some, err := m.State.PiecesOf(l, o.ID, footer.Blocks)
		if err != nil {
			return err
		}
		contents[o.ID], pieces = data, append(pieces, some...)
	}
	for _, piece := range pieces {
		if _, known := classes[piece.Queue().Topic]; !known {
			classes[piece.Queue().Topic] = m.classOf(piece.Queue().Topic)
		}
	}
	slices.SortFunc(pieces, func(a, b state.Piece) int {
		qa, qb := a.Queue(), b.Queue()
		return cmp.Or(cmp.Compare(classes[qa.Topic], classes[qb.Topic]), state.CompareQueues(qa, qb), cmp.Compare(a.From, b.From))
	})
	var room object.Room
	for _, piece := range pieces {
		began, stored := time.Now(), contents[piece.Object][piece.Block.Pos:][:piece.Block.Size]
		messages, err := piece.Block.OpenIn(&room, stored)
		if err != nil {
			return m.Sealed.Blame(l, piece.Object, err)
		} else if err := cmp.Or(ctx.Err(), p.enter(classes[piece.Queue().Topic]), p.addPiece(&piece, stored, messages)); err != nil {
			return err
		} else if err := p.closeOrRest(began); err != nil {
			return err
		}
	}
	return nil
}

// addPiece adds those of a block's messages that are in the piece, and live.
func (p *Packer) addPiece(piece *state.Piece, stored []byte, messages object.Messages) (err error) {
	q, next, b := piece.Queue(), piece.From, &piece.Block
	if bounds := p.mover.State.Bounds(q); piece.From == b.From && piece.To == b.To && b.From >= max(bounds.Min, bounds.DeadBelow) && p.writer.Suits(b) {
		return p.writer.Adopt(*b, stored, messages)
	}
	var dead state.DeadChunk
	for i, m := range messages.From(piece.From) {
		if m.Offset >= piece.To {
			break
		} else if i == 0 || m.Offset >= dead.End() {
			if _, dead, err = p.mover.State.NextLive(q, m.Offset); err != nil {
				return err
			}
		}
		if m.Offset >= dead.First && !dead.Has(m.Offset) {
			if next, err = p.writer.Add(q.InObject(), next, m.Encoded); err == nil && p.writer.Full() {
				err = p.Close()
			}
		}
		if err != nil {
			return err
		}
	}
	p.writer.Cover(q.InObject(), next, piece.To)
	return nil
}
