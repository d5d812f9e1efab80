package broker

import (
	"cmp"
	"context"
	"time"

	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	// PopMessagesMax bounds one pop.
	PopMessagesMax = 32
	// InvisibleMax bounds a lease, during which its message cannot expire.
	InvisibleMax = 7 * 24 * time.Hour
	// AnyQueue is the queue ID of a pop that takes from all of the topic's.
	AnyQueue = -1

	attemptIDBytesMax = 255
	// popsAtWorkMax bounds the pops that hold messages in memory until their leases are committed.
	popsAtWorkMax = 64
	// freeingMax is how long past its wait a pop may go on making dead letters, to reach what lies behind them.
	freeingMax = time.Second
)

// PopRequest asks for messages that the group's other consumers will not see for a while.
type PopRequest struct {
	Group        string
	Queue        Queue
	MaxMessages  int
	Invisible    time.Duration
	Wait         time.Duration // how long to wait if there is nothing to send
	FromOldest   bool          // where a group without a position starts, rather than at the end
	Subscription Subscription  // the zero value takes every message
	Ordered      bool          // a queue has one batch in flight
	AttemptID    string        // an ordered pop that repeats the last one's gets that batch again
	Impatient    bool          // it does not wait for the tier beyond Wait
	Room         Room          // if not nil, pays for the messages until they are released
}

// Room bounds the memory of pops whose answers are on their way. It is asked before each message is copied, and
// must not block. A pop that it refuses ends with what it has, or as Busy.
type Room interface {
	Take(bytes int) bool
	Give(bytes int)
}

var errNoRoom = refuse(Busy, "the answers to earlier pops are still on their way")

// Popped is one leased message.
type Popped struct {
	Queue      int32
	Redriven   bool // it lies in the group's retry topic for this topic, not in the topic that it names
	Offset     int64
	Deliveries int64  // this one included
	Encoded    []byte // in the wire layout
}

// PopResult is the messages of a pop, each queue's together and by offset. Call Release when done with them.
type PopResult struct {
	Messages []Popped
	PopTime  int64 // what acks must quote
	Rest     int64 // messages that were never popped, in the queues that this pop looked at
	Fetching bool  // it has none, but some are on their way from the tier
	Waited   bool  // it found nothing at first

	loader *loader
	room   Room
	taken  int // from room
}

// Release lets the messages' memory be used again.
func (r *PopResult) Release() {
	if r.loader != nil {
		r.loader.release()
	}
	if r.taken > 0 {
		r.room.Give(r.taken)
	}
	*r = PopResult{}
}

// Pop leases messages, and returns once the leases are committed. With none to lease it waits, and returns an
// empty result when r.Wait is over, ctx ends or the broker drains.
func (b *Broker) Pop(ctx context.Context, r PopRequest) (answer PopResult, failure error) {
	deadline := time.Now().Add(min(r.Wait, HoldMax))
	var waiting *waitingPop
	defer func() {
		b.pops.remove(waiting)
		if answer.Waited = waiting != nil; b.counting && failure == nil && len(answer.Messages) == 0 {
			b.meter.Misses.Add(1)
		}
	}()
	for trace := (reader.Trace{}); ; {
		p, err := b.newPop(&r)
		if err != nil {
			return PopResult{}, err
		}
		b.fetchStraysForPop(p.group, p.topic.Name)
		p.trace = trace // an attempt that waited for the tier belongs to this one
		result, err := p.run(waiting)
		if trace = p.trace; p.fetching == nil || len(result.Messages) > 0 {
			trace.Messages = min(trace.Messages, len(result.Messages))
			b.reader.Report(reader.Use{Operation: reader.GetMessage, Topic: p.topic.ID, Group: p.group.ID}, &trace)
		}
		patience := time.Until(deadline)
		switch {
		case err != nil || len(result.Messages) > 0 || ctx.Err() != nil:
			return result, err
		case p.fetching != nil && r.Impatient && patience <= 0:
			result.Fetching = true
			return result, nil
		case p.fetching != nil && patience > -b.config.Tier.Timeout-time.Second: // long enough to see the fetch fail
			select {
			case <-p.fetching.Done:
			case <-time.After(retryMillis * time.Millisecond): // its other queues may have news
			}
		case patience <= 0 && !p.freed || patience < -freeingMax:
			return result, err
		case p.more || p.freed:
		case waiting == nil || waiting.claim != p.claim:
			// What happened between the attempt and now woke nobody, so another attempt follows.
			b.pops.remove(waiting)
			if waiting, err = b.pops.add(p.claim, p.weight); waiting == nil {
				return result, err
			}
		case !waiting.sleep(ctx, patience):
			return result, nil
		}
	}
}

func (b *Broker) newPop(r *PopRequest) (*pop, error) {
	if err := b.seq.checkServing(); err != nil {
		return nil, err
	}
	topic, err := b.readableTopic(r.Queue.Topic)
	switch {
	case err != nil:
		return nil, err
	case r.MaxMessages < 1 || r.MaxMessages > PopMessagesMax:
		return nil, refuse(Invalid, "a pop asks for 1 to %d messages, not %d", PopMessagesMax, r.MaxMessages)
	case len(r.AttemptID) > attemptIDBytesMax:
		return nil, refuse(Invalid, "an attempt id has at most %d bytes, and this one has %d", attemptIDBytesMax, len(r.AttemptID))
	case r.Queue.ID != AnyQueue:
		err = checkQueue(topic, r.Queue.ID, topic.ReadQueues)
	}
	subscription := b.compile(r.Subscription)
	if err = cmp.Or(err, checkInvisible(r.Invisible, time.Millisecond), subscription.err); err != nil {
		return nil, err
	}
	group, err := b.consumingGroup(r.Group)
	if err != nil {
		return nil, err
	}
	p := &pop{
		PopRequest: r, broker: b, topic: topic, group: group, weight: popWeight + subscription.holdWeight(),
		claim: state.Claim{Group: group.ID, Queue: state.QueueKey{Topic: topic.ID, ID: r.Queue.ID}},
	}
	if subscription.filter != nil {
		p.filter = subscription.filter
	}
	return p, nil
}

func checkInvisible(invisible, least time.Duration) error {
	if invisible < least || invisible > InvisibleMax {
		return refuse(Invalid, "a message is invisible for %v to %v, not %v", least, InvisibleMax, invisible)
	}
	return nil
}

// run makes one attempt. If that leases anything, the pop waits no more, and another takes its place.
func (p *pop) run(waiting *waitingPop) (PopResult, error) {
	b := p.broker
	b.popsAtWork <- struct{}{}
	defer func() { <-b.popsAtWork }()
	p.PopTime, p.loader = b.now().UnixMilli(), newLoader(b)
	p.loader.impatient = true
	if p.room = p.Room; p.room != nil {
		p.loader.admit = p.admit
	}
	err := p.visitQueues()
	if len(p.Messages) > 0 {
		if b.pops.remove(waiting); waiting == nil {
			b.pops.wakeOne(p.claim)
		}
		// A queue that failed does not spoil what the others gave.
		if _, err = b.Await(p.awaitLeases); err == nil {
			p.count()
			return p.PopResult, nil
		}
	}
	b.seq.wakeIfWaiting()
	empty := PopResult{PopTime: p.PopTime, Rest: p.Rest}
	p.Release()
	return empty, err
}

func (p *pop) admit(bytes int) error {
	if p.crowded = !p.room.Take(bytes); p.crowded {
		return errNoRoom
	}
	p.taken += bytes
	return nil
}

// awaitLeases answers once the leases are committed: the term that decided them must not have ended.
func (p *pop) awaitLeases(w *Writer) error {
	s := p.broker.seq
	s.mu.Lock()
	if s.view != p.view {
		s.mu.Unlock()
		return errDeposed
	}
	s.enlist(&waiter{to: w.to})
	return nil
}

func (p *pop) visitQueues() (failure error) {
	visit := func(q state.QueueKey) {
		if err := p.popQueue(q); fetchOf(err) != nil {
			p.fetching = fetchOf(err)
		} else if failure == nil {
			failure = err
		}
	}
	if redriven := p.broker.state.Topic(PopRetryTopic(p.group.Name, p.topic.Name)); redriven != nil {
		visit(state.QueueKey{Topic: redriven.ID})
	}
	switch {
	case p.topic.ID == 0: // built in, and never written
	case p.Queue.ID != AnyQueue:
		visit(p.claim.Queue)
	default:
		// Multiplying spreads the starts, so that groups that pop in step do not each keep to some queues.
		first := p.broker.popTurn.Add(1) * 0x9E3779B1 >> 8
		for i := uint32(0); i < uint32(p.topic.ReadQueues) && !p.full(); i++ {
			visit(state.QueueKey{Topic: p.topic.ID, ID: int32((first + i) % uint32(p.topic.ReadQueues))})
		}
	}
	return failure
}
