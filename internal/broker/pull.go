package broker

import (
	"errors"
	"time"

	"github.com/varvemq/varve/internal/filter"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// HoldMax bounds how long a pull is held.
const HoldMax = time.Minute

// PullRequest asks for a group's next messages in one queue.
type PullRequest struct {
	Group       string
	Queue       Queue
	Offset      int64
	MaxMessages int
	// Subscription filters the messages. If it is nil, that of the group's heartbeats does, and must have
	// reached SubscriptionVersion.
	Subscription        *Subscription
	SubscriptionVersion int64
	Commit              bool // store CommitOffset as the group's position
	CommitOffset        int64
	Wait                time.Duration // how long to hold the pull if there is nothing to send
}

// PullStatus is the outcome of a pull.
type PullStatus int

// The outcomes of a pull.
const (
	Found        PullStatus = iota
	NoNewMessage            // the offset is the queue's end
	NoMatch                 // the filter passed over everything up to Next
	OffsetMoved             // the offset is outside the queue, or the group was reset: go on from Next
)

// PullResult says how a pull ended, and where the next should start.
type PullResult struct {
	Status         PullStatus
	Next, Min, Max int64
}

// Pull is a pull in progress. Run is for one goroutine at a time.
type Pull struct {
	broker   *Broker
	queue    Queue
	group    state.GroupID // 0 if there is none
	reader   *state.Group  // likewise nil
	query    reader.Query  // its offset moves past what the filter has passed over
	start    int64
	deadline time.Time // zero if it may not be held
	hold     hold
	trace    reader.Trace
}

// NewPull checks a request, creates the group on first use, and accepts the commit that the pull carries.
func (b *Broker) NewPull(r PullRequest) (*Pull, error) {
	p, err := b.newPull(r.Queue, r.Offset, r.MaxMessages, r.Wait)
	if err != nil {
		return nil, err
	}
	group, err := b.consumingGroup(r.Group)
	if err != nil {
		return nil, err
	}
	p.group, p.reader = group.ID, group
	if r.Subscription != nil {
		err = p.subscribe(b.ownSubscription(group.Name, p.queue.Topic, *r.Subscription))
	} else {
		err = b.subscribeByHeartbeat(p, group, r.SubscriptionVersion)
	}
	if err != nil {
		return nil, err
	}
	b.fetchStraysForPull(group, p.queue.Topic)
	if r.Commit && r.CommitOffset >= 0 {
		// Nothing acknowledges this commit, and the consumer repeats it, so a refusal must not stop the read.
		_ = b.commit(r.Group, r.Queue, r.CommitOffset, nil)
		b.seq.wakeIfWaiting()
	}
	return p, nil
}

// NewBrowse is NewPull for a reader that has no group.
func (b *Broker) NewBrowse(q Queue, offset int64, maxMessages int, tags string, wait time.Duration) (*Pull, error) {
	if err := b.catchUp(); err != nil {
		return nil, err
	}
	p, err := b.newPull(q, offset, maxMessages, wait)
	if err != nil {
		return nil, err
	}
	return p, p.subscribe(b.compile(Subscription{Expression: tags}))
}

func (b *Broker) newPull(q Queue, offset int64, maxMessages int, wait time.Duration) (*Pull, error) {
	topic, err := b.readableTopic(q.Topic)
	if err != nil {
		return nil, err
	} else if maxMessages < 1 {
		return nil, refuse(Invalid, "a pull asks for at least one message, not %d", maxMessages)
	}
	if err := checkQueue(topic, q.ID, topic.ReadQueues); err != nil {
		return nil, err
	}
	p := &Pull{broker: b, queue: Queue{topic.Name, q.ID}, start: offset, query: reader.Query{
		Queue: state.QueueKey{Topic: topic.ID, ID: q.ID}, Offset: offset,
		MessagesMax: min(maxMessages, b.Config().PullMessagesMax), BytesMax: b.Config().PullBytesMax,
	}}
	if p.hold.weight = 1; wait > 0 {
		p.deadline = time.Now().Add(min(wait, HoldMax))
	}
	return p, nil
}

// ownSubscription compiles the subscription that a pull carries. The Go client's push consumer labels any
// expression as tags there, so the group's heartbeat decides what the same text means.
func (b *Broker) ownSubscription(group, topic string, s Subscription) *compiled {
	if known := b.members.subscription(group, topic); known != nil && known.Type == filter.SQL && known.Expression == s.Expression {
		return known
	}
	return b.compile(s)
}

func (b *Broker) subscribeByHeartbeat(p *Pull, group *state.Group, version int64) error {
	switch s := b.members.subscription(group.Name, p.queue.Topic); {
	case s == nil:
		// After a failover, the next heartbeat can be half a minute away.
		if last, known := group.Filters[p.queue.Topic]; known {
			return p.subscribe(b.compile(Subscription{Topic: p.queue.Topic, Type: last.Type, Expression: last.Expression}))
		}
		return refuse(NoSubscription, "no heartbeat has subscribed group %s to topic %s yet", group.Name, p.queue.Topic)
	case s.Version < version:
		return refuse(StaleSubscription, "the heartbeat of group %s is older than this pull's subscription", group.Name)
	case s.broadcast && !group.BroadcastEnable:
		return refuse(Forbidden, "broadcast consuming is turned off for group %s", group.Name)
	default:
		return p.subscribe(s)
	}
}

func (p *Pull) subscribe(c *compiled) error {
	if c.filter != nil {
		p.query.Filter = c.filter
		p.hold.weight += c.holdWeight()
	}
	return c.err
}

// Run reads into a batch. If there is nothing to answer with yet, the pull is held instead: wake is then
// called once, from any goroutine, and must not block; after it, call Run again.
func (p *Pull) Run(into *reader.Batch, wake func()) (r PullResult, held bool, err error) {
	messages, bytes := len(into.Messages), into.Bytes
	if r, held, err = p.run(into, wake); !held && err == nil {
		p.count(r, len(into.Messages)-messages, into.Bytes-bytes)
	}
	return r, held, err
}

func (p *Pull) run(into *reader.Batch, wake func()) (r PullResult, held bool, err error) {
	b := p.broker
	for {
		p.query.Impatient = wake != nil
		r, err = p.read(into)
		if fetching, is := errors.AsType[*reader.Fetching](err); is {
			if p.awaitFetch(fetching, wake) {
				return PullResult{}, true, nil
			}
			p.query.Impatient = false
			r, err = p.read(into)
		}
		b.reader.Report(reader.Use{Operation: reader.GetMessage, Topic: p.query.Queue.Topic, Group: p.group}, &p.trace)
		atEnd := r.Status == NoNewMessage || r.Status == NoMatch && r.Next >= r.Max
		if err != nil || !atEnd || p.deadline.IsZero() || time.Until(p.deadline) <= 0 {
			return r, false, err
		}
		p.query.Offset = r.Next
		if held, err = b.held.add(&p.hold, p.query.Queue, time.Until(p.deadline), wake); !held {
			return r, false, err
		}
		// What happened between the read and the hold woke nobody.
		if !p.stale() || !b.held.remove(&p.hold) {
			return PullResult{}, true, nil
		}
	}
}

// awaitFetch holds a pull while its block comes from the tier, so that its connection's other reads go on.
func (p *Pull) awaitFetch(fetching *reader.Fetching, wake func()) bool {
	pulls := &p.broker.held
	noQueue := state.QueueKey{Topic: p.query.Queue.Topic, ID: AnyQueue} // a new message is no news to it
	held, _ := pulls.add(&p.hold, noQueue, HoldMax, wake)               // if it cannot be held, it waits in place
	if held {
		go func() {
			<-fetching.Done
			if wake := pulls.take(&p.hold); wake != nil {
				wake()
			}
		}()
	}
	return held
}

func (p *Pull) stale() bool {
	b := p.broker
	topic := b.topic(p.queue.Topic)
	return topic == nil || topic.ID != p.query.Queue.Topic ||
		b.state.Bounds(p.query.Queue).Max > p.query.Offset || b.resetWaits(p.claim())
}

// Cancel drops a held pull. If wake is already on its way, it is still called.
func (p *Pull) Cancel() { p.broker.held.remove(&p.hold) }

func (p *Pull) claim() state.Claim { return state.Claim{Group: p.group, Queue: p.query.Queue} }

func (p *Pull) read(into *reader.Batch) (PullResult, error) {
	b := p.broker
	switch topic := b.topic(p.queue.Topic); {
	case topic != nil && p.query.Queue.Topic == 0:
		p.query.Queue.Topic = topic.ID // a built-in topic may have been stored meanwhile
	case topic == nil || topic.ID != p.query.Queue.Topic:
		return PullResult{}, errNoTopic(p.queue.Topic)
	}
	target, reset, err := b.takeReset(p.claim(), p.start)
	if err != nil {
		return PullResult{}, err
	} else if reset && target != p.start {
		bounds := b.state.Bounds(p.query.Queue)
		return PullResult{OffsetMoved, target, bounds.Min, bounds.Max}, nil
	} else if reset {
		p.query.Offset = target // the consumer is where the reset wants it
	}

	read, err := b.reader.Tracing(&p.trace).Read(p.query, into)
	if err == nil && p.query.Offset > read.Max {
		// The offset may come from a receipt whose message is not yet committed, or from a later leader.
		if err = b.confirm(); err == nil {
			read, err = b.reader.Tracing(&p.trace).Read(p.query, into)
		}
	}
	r := PullResult{Next: read.Next, Min: read.Min, Max: read.Max}
	switch {
	case err != nil:
		return r, b.readError(p.queue, err)
	case read.Found > 0:
		r.Status = Found
	case read.Next > read.Max && !b.seq.serving.Load():
		r.Status = NoNewMessage // a slave may lack what its master delivered, and must not send the consumer back
	case read.Next < read.Min || read.Next > read.Max:
		r.Status, r.Next = OffsetMoved, min(max(read.Next, read.Min), read.Max)
	case read.Next > p.start:
		r.Status = NoMatch
	default:
		r.Status = NoNewMessage
	}
	return r, nil
}
