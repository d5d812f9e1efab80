package tier

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// Compact logs the death of each message that a later one with its key has superseded, and of each deletion that
// has been visible for long enough. From then on no layer serves them; sealing and merging free their bytes.
// A queue with more new keys than memory holds takes several calls, and more says so.
func (m *Mover) Compact(ctx context.Context) (more bool, failure error) {
	if !m.Config.Compaction || !m.Broker.Serving() {
		return false, nil
	}
	policies := map[state.TopicID]broker.Policy{}
	for _, topic := range m.State.Topics() {
		if p := m.Broker.Policy(topic); p.Compact {
			policies[topic.ID] = p
		}
	}
	var queues []state.QueueKey
	m.State.EachQueue(func(q state.QueueKey, b state.Bounds) {
		if policies[q.Topic].Compact && !q.Parks() && b.Min < b.Max {
			queues = append(queues, q)
		}
	})
	slices.SortFunc(queues, state.CompareQueues)
	for _, q := range queues {
		unfinished, err := m.compactQueue(ctx, q, policies[q.Topic])
		if more = more || unfinished; err != nil { // one damaged queue must not stop the others
			failure = cmp.Or(failure, fmt.Errorf("compacting queue %d of topic id %d: %w", q.ID, q.Topic, err))
		}
		if ctx.Err() != nil || errors.Is(err, reader.ErrUnreachable) && !errors.Is(err, reader.ErrAwaited) {
			break
		}
	}
	return more, failure
}

func (m *Mover) compactQueue(ctx context.Context, q state.QueueKey, policy broker.Policy) (unfinished bool, err error) {
	done, err := m.State.Compacted(q)
	bounds, lapsed := m.State.Bounds(q), m.Now().UnixMilli()-policy.Tombstones.Milliseconds()
	// What is held neither dies nor supersedes yet.
	end := min(bounds.Max, m.Broker.HeldFrom(q))
	if err != nil || end < max(done.Below, bounds.Min) || done.Below >= end && (done.Tombstone == 0 || done.Tombstone > lapsed) {
		return false, err
	}
	term, err := m.Broker.Term()
	if err != nil {
		return false, err
	}
	from := max(done.Below, bounds.Min)
	latest := newLatest(end-from, m.Config.CompactionMemory)
	next := state.Compacted{}
	next.Below, err = m.eachMessage(ctx, state.Span{Queue: q, From: from, To: end}, nil, func(msg *message.Message) bool {
		key := msg.Properties.Get(message.PropertyKeys)
		return key == nil || latest.put(key, msg.Offset)
	})
	if err != nil {
		return false, err
	}

	// Deaths are logged in the order of their offsets, so a deletion never goes before the values that it hides.
	var chunks []state.DeadChunk
	logAllBut := func(open int) (err error) {
		for ; len(chunks) > open && err == nil; chunks = chunks[1:] {
			if topic := m.State.TopicByID(q.Topic); topic == nil || !m.Broker.Policy(topic).Compact {
				return errors.New("it is no longer compacted")
			}
			err = m.Broker.Log(term, chunks[0].Record(q))
		}
		return err
	}
	_, err = m.eachMessage(ctx, state.Span{Queue: q, From: bounds.Min, To: next.Below}, func() error { return logAllBut(1) }, func(msg *message.Message) bool {
		key := msg.Properties.Get(message.PropertyKeys)
		switch deletes := isTombstone(msg); {
		case key == nil: // from before the topic was compacted
		case latest.get(key) > msg.Offset || deletes && msg.StoreTime <= lapsed:
			chunks = state.AppendDead(chunks, msg.Offset)
		case deletes:
			next.Tombstone = cmp.Or(next.Tombstone, msg.StoreTime)
		}
		return true
	})
	if err == nil {
		err = logAllBut(0)
	}
	if err != nil {
		return false, err
	}
	return next.Below < end, m.Broker.Log(term, next.Record(q))
}

// isTombstone takes a property too, because Java's client refuses to send an empty body.
func isTombstone(m *message.Message) bool {
	return len(m.Body) == 0 || bytes.EqualFold(m.Properties.Get(message.PropertyTombstone), []byte("true"))
}

// eachMessage visits a span's live messages until visit refuses one, and returns the offset that it came to.
// between, if not nil, runs now and then while no segment is pinned.
func (m *Mover) eachMessage(ctx context.Context, span state.Span, between func() error, visit func(*message.Message) bool) (next int64, err error) {
	var batch reader.Batch
	defer batch.Release()
	for next = span.From; next < span.To && err == nil; err = cmp.Or(err, ctx.Err()) {
		var read reader.Result
		read, err = m.Reader.Read(reader.Query{
			Queue: span.Queue, Offset: next, End: span.To, MessagesMax: readMessagesMax, BytesMax: blockBytesMax, Nearest: true,
		}, &batch)
		if err != nil || next >= read.Max {
			return span.To, err
		}
		next = max(read.Next, read.Min)
		refused := false
		fault := disk.Guarded(func() {
			var msg message.Message
			for i := 0; i < len(batch.Messages) && err == nil && !refused; i++ {
				if _, err = msg.Decode(batch.Messages[i]); err == nil && !visit(&msg) {
					next, refused = msg.Offset, true
				}
			}
		})
		if batch.Release(); refused || fault != nil {
			return next, fault
		} else if between != nil && err == nil {
			err = between()
		}
	}
	return min(next, span.To), err
}
