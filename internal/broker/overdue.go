package broker

import (
	"slices"
	"time"

	"github.com/varvemq/varve/internal/state"
)

// overdue is the offsets of a queue that are past their retention, and that no hold keeps.
type overdue struct {
	key      state.QueueKey
	from, to int64
	before   int64 // a lease that lapsed before this time holds its message no more
	bytesMax int64
}

// findOverdue reads nothing from the tier, so that expiry goes on without it.
func (b *Broker) findOverdue(now time.Time) (queues []overdue, err error) {
	policies, usual := map[state.TopicID]Policy{}, Policy{Keep: b.defaultRetention()}
	for _, topic := range b.state.Topics() {
		if len(topic.Attributes) > 0 {
			policies[topic.ID] = b.Policy(topic)
		}
	}
	type candidate struct {
		overdue
		byAge bool
	}
	var candidates []candidate
	b.state.EachQueue(func(key state.QueueKey, bounds state.Bounds) {
		p, own := policies[key.Topic]
		if !own || key.Parks() { // what is parked stays anyway, and its released copy has the topic's retention
			p = usual
		}
		c := candidate{overdue: overdue{key: key, from: bounds.Min, to: bounds.Min, before: now.Add(-usual.Keep).UnixMilli(), bytesMax: p.Bytes}}
		if p.Keep != Forever {
			c.before = now.UnixMilli() - p.Keep.Milliseconds()
			c.byAge = bounds.OldestTime < c.before
		}
		if bounds.Min < bounds.Max && (c.byAge || p.Bytes > 0 && (bounds.Min < bounds.Hot || bounds.HotBytes > p.Bytes)) {
			candidates = append(candidates, c)
		}
	})
	slices.SortFunc(candidates, func(a, b candidate) int { return state.CompareQueues(a.key, b.key) })
	for _, c := range candidates {
		held := b.HeldFrom(c.key)
		if held <= c.from {
			continue
		} else if c.byAge {
			c.to, err = b.reader.Cutoff(c.key, c.before)
		}
		if c.bytesMax > 0 && err == nil {
			var bySize int64
			bySize, err = b.reader.CutoffBySize(c.key, c.bytesMax)
			c.to = max(c.to, bySize)
		}
		if err != nil {
			return nil, err
		} else if c.to = min(c.to, held); c.to > c.from {
			queues = append(queues, c.overdue)
		}
	}
	return queues, nil
}

// sweptItemsMax items of a queue are looked at in one pass of sweepParked.
const sweptItemsMax = 1 << 15

// sweepParked marks the settled messages behind one that still waits as dead, so that a far timer does not keep them all.
// Each pass goes on where the last one ended.
func (b *Broker) sweepParked(term Term, q state.QueueKey, from, to int64) error {
	if resume, found := b.parkedSweeps[q]; found && resume > from && resume < to {
		from = resume
	}
	delete(b.parkedSweeps, q)
	var chunks []state.DeadChunk
	seen := 0
	err := b.state.Items(state.Claim{Queue: q}, from, to, func(offset int64, item state.Item) bool {
		if seen++; seen > sweptItemsMax {
			b.parkedSweeps[q] = offset
			return false
		} else if item.Open() {
			return true
		}
		chunks = state.AppendDead(chunks, offset)
		return true
	})
	for i := 0; i < len(chunks) && err == nil; i++ {
		err = b.Log(term, chunks[i].Record(q))
	}
	return err
}
