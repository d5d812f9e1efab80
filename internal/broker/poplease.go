package broker

import (
	"cmp"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// orderedLeasesMax bounds the leases that an ordered pop reads. There are more than a batch of them only in a
// group that has also popped without order.
const orderedLeasesMax = 1024

// pop is one attempt at a pop.
type pop struct {
	*PopRequest
	PopResult
	broker *Broker
	topic  *state.Topic
	group  *state.Group
	claim  state.Claim // what it waits on; the queue may be AnyQueue
	filter reader.Filter
	weight int   // while it waits
	view   *view // that decided its leases
	trace  reader.Trace

	more     bool             // the filter stopped short of a queue's end
	fetching *reader.Fetching // a queue waits for the tier
	freed    bool             // leases ended or were set aside, so others may be within reach now
	unburied string           // why a dead letter could not be stored
	crowded  bool             // its Room has refused a message
}

// plan is what a pop would do in one queue.
type plan struct {
	changes  []leaseChange
	messages []Popped
	from     int64 // the first offset that was never popped,
	next     int64 // and what that becomes
}

type leaseChange struct {
	old  entry
	item state.Item
	dead *draft
}

func (p *pop) full() bool { return !p.hasRoom(new(plan)) }

func (p *pop) hasRoom(plan *plan) bool {
	return !p.crowded && len(p.Messages)+len(plan.messages) < p.MaxMessages && p.loader.bytes() < p.broker.Config().PullBytesMax
}

// popQueue leases what is visible again in one queue, and then what was never popped.
func (p *pop) popQueue(q state.QueueKey) error {
	b := p.broker
	return b.withAgenda(state.Claim{Group: p.group.ID, Queue: q}, func(a *agenda) error {
		bounds := b.state.Bounds(q)
		stored, err := a.position()
		if err != nil {
			return err
		}
		var plan plan
		if plan.from = a.cursor; !stored {
			plan.from = p.start(q, bounds)
		}
		plan.from = min(max(plan.from, bounds.Min), bounds.Max)
		plan.next = plan.from
		again, blocked, err := p.visible(a)
		for i := 0; i < len(again) && err == nil; i++ {
			if !p.hasRoom(&plan) {
				b.alarms.set(a.claim, p.PopTime)
				break
			}
			err = p.redeliver(q, again[i], &plan)
		}
		if err == nil && !blocked && plan.from >= a.floor && plan.from < bounds.Max && p.hasRoom(&plan) {
			err = p.deliver(q, &plan)
		}
		if len(plan.changes) > 0 || plan.next != a.cursor {
			if err := a.decide(nil, func(d decision) error { return p.carryOut(d, a, &plan) }); err != nil {
				return err
			}
		}
		if p.unburied != "" {
			b.Note("dead letters of group " + p.group.Name + " cannot be stored, and stay in flight until they can: " + p.unburied)
		}
		p.Rest += max(bounds.Max-plan.next, 0)
		return err
	})
}

func (p *pop) start(q state.QueueKey, bounds state.Bounds) int64 {
	if p.FromOldest || q.Topic != p.topic.ID || p.broker.young(bounds) {
		return bounds.Min
	}
	return bounds.Max
}

// visible returns the leases to deliver again, and whether they keep the rest of the queue back.
func (p *pop) visible(a *agenda) (again []entry, blocked bool, err error) {
	if !p.Ordered {
		again, next, err := a.due(p.PopTime, p.MaxMessages-len(p.Messages))
		if err == nil {
			p.broker.alarms.set(a.claim, next)
		}
		return again, false, err
	}
	open, err := a.open(orderedLeasesMax)
	if len(open) == 0 || err != nil {
		return nil, false, err
	}
	crowded := len(open) >= orderedLeasesMax-PopMessagesMax // with more, a batch in flight could go unseen
	exhausted, open := p.splitExhausted(a.claim, open)
	if len(open) == 0 {
		return exhausted, crowded, nil
	}
	var until int64
	for _, lease := range open {
		if !p.repeats(lease) {
			until = max(until, lease.Due)
		}
	}
	if until > p.PopTime {
		p.broker.alarms.set(a.claim, until)
		return exhausted, true, nil
	}
	if other := slices.IndexFunc(open, func(lease entry) bool { return !p.repeats(lease) }); other > 0 {
		open = open[:other]
	}
	return append(exhausted, open...), true, nil
}

func (p *pop) attemptHash() int64 {
	if !p.Ordered || p.AttemptID == "" {
		return 0
	}
	return int64(xxhash.Sum64String(p.AttemptID)>>1) | 1
}

// repeats reports whether this pop is the one that took a lease, sent again because its answer was lost.
func (p *pop) repeats(lease entry) bool { return lease.Ref != 0 && lease.Ref == p.attemptHash() }

func (p *pop) lease(deliveries, since int64) state.Item {
	item := state.Item{
		Status: state.Leased, Due: p.PopTime + p.Invisible.Milliseconds(), Count: deliveries, Time: p.PopTime, Since: since, Ref: p.attemptHash(),
	}
	if p.Ordered {
		item.Status = state.LeasedInOrder
	}
	return item
}

// redeliver plans what becomes of a message that was not acknowledged in time.
func (p *pop) redeliver(q state.QueueKey, old entry, plan *plan) error {
	change := leaseChange{old: old}
	m, err := p.loader.at(q, old.offset)
	switch kind := KindOf(err); {
	case kind == Damaged && !p.Ordered: // a replica may mend it, and the others must not wait for that
		change.item = p.unreadable(old.Item)
	case err != nil && kind != NotFound:
		return err
	case err != nil, p.filter != nil && !p.filter.Match(m.Properties):
	case old.Status == state.Exhausted, old.Count > int64(retryMax(p.group)) && !p.repeats(old):
		change.dead, change.item = new(p.loader.draft(givenUpCopy(m, p.topic.Name, old.Item))), state.Item{Status: state.GivenUp}
	default:
		if change.item = p.lease(old.Count+1, old.Since); p.repeats(old) {
			change.item.Count, change.item.Time = old.Count, min(old.Time, p.PopTime)
		}
		if m.Reconsumes += int32(change.item.Count - 1); change.item.Count > 1 {
			m.Properties = m.Properties.With(message.PropertyFirstPop, decimal(old.Since))
		}
		plan.messages = append(plan.messages, p.popped(q, &m, change.item.Count))
	}
	plan.changes = append(plan.changes, change)
	return nil
}

func (p *pop) popped(q state.QueueKey, m *message.Message, deliveries int64) Popped {
	m.Topic = []byte(p.topic.Name)
	return Popped{q.ID, q.Topic != p.topic.ID, m.Offset, deliveries, m.Append(make([]byte, 0, m.Size()))}
}

// deliver plans the first delivery of the messages at the cursor. Those that the filter passes over are done with.
func (p *pop) deliver(q state.QueueKey, plan *plan) error {
	b, l := p.broker, p.loader
	defer l.batch.Release()
	read, err := b.reader.Tracing(&p.trace).Read(reader.Query{
		Queue: q, Offset: plan.from, Filter: p.filter, Impatient: true,
		MessagesMax: p.MaxMessages - len(p.Messages) - len(plan.messages), BytesMax: b.Config().PullBytesMax - l.bytes(),
	}, &l.batch)
	if err != nil {
		return b.readError(b.describe(q), err)
	}
	lease := p.lease(1, p.PopTime)
	plan.changes, plan.messages = slices.Grow(plan.changes, read.Found), slices.Grow(plan.messages, read.Found)
	for _, mapped := range l.batch.Messages {
		encoded, err := l.copy(mapped)
		if err != nil {
			return err
		}
		popped := Popped{Queue: q.ID, Deliveries: 1, Encoded: encoded}
		if _, popped.Offset = message.Locate(encoded); q.Topic != p.topic.ID {
			var m message.Message
			if _, err := m.Decode(encoded); err != nil {
				return err
			}
			popped = p.popped(q, &m, 1)
		}
		plan.messages, plan.next = append(plan.messages, popped), popped.Offset+1
		plan.changes = append(plan.changes, leaseChange{old: entry{offset: popped.Offset}, item: lease})
	}
	plan.next, p.more = read.Next, p.more || read.Next < read.Max
	return nil
}

func (p *pop) carryOut(d decision, a *agenda, plan *plan) error {
	b := p.broker
	if p.view != nil && p.view != d.view {
		return errDeposed
	} else if plan.next > plan.from && plan.from < d.topicsByID[a.claim.Queue.Topic].queue(a.claim.Queue.ID).floor {
		return errOvertaken
	}
	for _, change := range plan.changes {
		if change.dead != nil && !p.bury(d, change.dead) {
			change.item = p.setAside(change.old.Item)
		}
		if change.item.Count > max(change.old.Count, 1) {
			b.tally.redelivered.Add(1)
		}
		p.freed = p.freed || !change.item.Open() || change.dead != nil
		a.replace(d, change.old, change.item)
	}
	a.advance(d, plan.next)
	slices.SortFunc(plan.messages, func(a, b Popped) int { return cmp.Compare(a.Offset, b.Offset) })
	p.Messages, p.view = append(p.Messages, plan.messages...), d.view
	return nil
}
