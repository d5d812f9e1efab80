package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	objectsDir   = "objects"
	objectSuffix = ".vo"
	// A message that cannot be read holds its object up for damagePatience, in which a replica can mend it.
	// Then it is left out: one flipped bit must not keep all later history in the hot log.
	damagePatience = 10 * time.Minute
	damagedKeptMax = 1 << 16
	// One read copies at most this much, so that no segment is pinned for long.
	readMessagesMax = 256
	packerIdleMax   = 2 * time.Second
)

// Packer builds objects from messages, and hands each to Publish when it is full. Close it.
type Packer struct {
	// Publish makes an object durable. data is valid only during the call.
	Publish func(data []byte, footer *object.Footer) error

	mover  *Mover
	writer *object.Writer
	class  int64
	pace   pace
	// passOver, if not nil, is told of each offset that cannot be read, and says where to go on.
	passOver func(q state.QueueKey, offset int64, cause error) (next int64, err error)
}

// NewPacker returns a packer that reads from every layer.
func (m *Mover) NewPacker(publish func([]byte, *object.Footer) error) *Packer {
	return m.newPacker(m.limits, publish)
}

func (m *Mover) newPacker(limits object.Limits, publish func([]byte, *object.Footer) error) *Packer {
	hashes := state.AppendKeyHashes
	if !m.Config.KeyIndex {
		hashes = nil
	}
	return &Packer{Publish: publish, mover: m, writer: object.NewWriter(limits, hashes), pace: pace{mover: m}}
}

// classOf keeps topics whose retentions differ fourfold or more in separate objects, so that an object dies whole.
func (m *Mover) classOf(topic state.TopicID) int64 {
	return int64(bits.Len64(uint64(m.Broker.Retention(topic)/time.Second)) / 2)
}

// Pack adds the live messages of the spans, which it reorders.
func (p *Packer) Pack(ctx context.Context, spans []state.Span) (err error) {
	classes := map[state.TopicID]int64{}
	for _, span := range spans {
		if _, known := classes[span.Queue.Topic]; !known {
			classes[span.Queue.Topic] = p.mover.classOf(span.Queue.Topic)
		}
	}
	slices.SortFunc(spans, func(a, b state.Span) int {
		return cmp.Or(cmp.Compare(classes[a.Queue.Topic], classes[b.Queue.Topic]), state.CompareQueues(a.Queue, b.Queue), cmp.Compare(a.From, b.From))
	})
	for i := 0; i < len(spans) && err == nil; i++ {
		if err = p.enter(classes[spans[i].Queue.Topic]); err == nil {
			if err = p.packSpan(ctx, spans[i]); errors.Is(err, disk.ErrCorrupt) {
				p.mover.want(spans[i:])
			}
		}
	}
	return err
}

func (p *Packer) enter(class int64) (err error) {
	if class != p.class {
		err, p.class = p.Close(), class
	}
	// In the tier a block expires whole, so it spans at most a sixteenth of its class's shortest retention.
	p.writer.BlockMillis = 1000 << (2 * class) >> 5
	return err
}

func (p *Packer) packSpan(ctx context.Context, span state.Span) error {
	var batch reader.Batch
	defer batch.Release()
	for next := span.From; next < span.To; batch.Release() {
		if err := ctx.Err(); err != nil {
			return err
		}
		read, err := p.mover.Reader.Read(reader.Query{
			Queue: span.Queue, Offset: next, End: span.To, MessagesMax: min(readMessagesMax, p.mover.limits.BlockMessages), BytesMax: blockBytesMax, Nearest: true,
		}, &batch)
		switch {
		case err != nil && p.passOver != nil:
			if next, err = p.passOver(span.Queue, next, err); err != nil {
				return err
			}
			continue
		case errors.Is(err, disk.ErrCorrupt) && p.mover.givesUp(span.Queue, next, err):
			if next, err = p.mover.nextChance(span.Queue, next); err != nil {
				return err
			}
			continue
		case err != nil:
			return err
		case next >= read.Max: // its topic is gone
			return nil
		case read.Next == next:
			next = max(next, read.Min)
			continue
		}
		began := time.Now()
		p.writer.Hurry = p.pace.isBehind()
		if fault := disk.Guarded(func() { next, err = p.addAll(span.Queue, next, batch.Messages, read.Next) }); fault != nil || err != nil {
			return cmp.Or(fault, err)
		}
		batch.Release()
		if err := p.closeOrRest(began); err != nil {
			return err
		}
	}
	return nil
}

// addAll adds the messages that lie from one offset up to another, until the object is full. It returns how far it came.
func (p *Packer) addAll(q state.QueueKey, from int64, messages [][]byte, to int64) (next int64, err error) {
	next = from
	for _, encoded := range messages {
		if next, err = p.writer.Add(q.InObject(), next, encoded); err != nil || p.writer.Full() {
			return next, err
		}
	}
	p.writer.Cover(q.InObject(), next, to)
	return to, nil
}

// closeOrRest follows work that began at some time.
func (p *Packer) closeOrRest(began time.Time) error {
	if p.writer.Full() {
		return p.Close()
	}
	p.pace.worked(began)
	return nil
}

// Close publishes what has been added. The packer may be used again.
func (p *Packer) Close() error {
	if p.writer.Empty() {
		return nil
	}
	return p.Publish(p.writer.Finish(p.class))
}

func (m *Mover) givesUp(q state.QueueKey, offset int64, cause error) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	// Damage seldom stops at one message, so a queue that has waited for one does not wait again for the next.
	now := m.Now()
	since, known := m.damaged[q]
	if !known || now.Sub(since) > 2*damagePatience {
		if len(m.damaged) >= damagedKeptMax {
			maps.DeleteFunc(m.damaged, func(_ state.QueueKey, since time.Time) bool { return now.Sub(since) > 2*damagePatience })
		}
		m.damaged[q] = now
		return false
	} else if now.Sub(since) < damagePatience || m.filling.Load() {
		return false
	}
	m.Broker.Note(fmt.Sprintf("offset %d of queue %d of topic id %d is left out of its sealed object, with any that are lost with it: %v", offset, q.ID, q.Topic, cause))
	return true
}
