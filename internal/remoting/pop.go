package remoting

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/memory"
	"github.com/varvemq/varve/internal/wire"
)

const (
	// A connection has at most popsMax pops, of which popsAtOnceMax make their first attempt at a time.
	popsMax       = 4096
	popsAtOnceMax = 32
	// popStackBytes is what a pop's goroutine counts for, until it waits and the broker counts it.
	popStackBytes = 8 << 10

	initModeOldest = 0
)

// pops is a connection's pops, from their arrival to their answer.
type pops struct {
	running   sync.WaitGroup
	turns     chan struct{} // holds a token for each first attempt
	crowded   chan struct{} // full while a pop that found no room tries again
	bytes     allowance
	portBytes *allowance
	memory    memory.Limit

	mu     sync.Mutex
	count  int
	over   bool
	waits  context.Context // ends the pops that wait now
	cancel context.CancelFunc
}

// add returns the context of a new pop, or nil if there are too many.
func (p *pops) add() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.count == popsMax {
		return nil
	} else if p.turns == nil {
		p.turns, p.crowded = make(chan struct{}, popsAtOnceMax), make(chan struct{}, 1)
	}
	if p.waits == nil {
		p.waits, p.cancel = context.WithCancel(context.Background())
	}
	p.count++
	return p.waits
}

func (p *pops) remove() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.count--
}

// interrupt has the pops that have arrived so far answer without waiting. A client that wants more asks again.
func (p *pops) interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waits != nil {
		p.cancel()
		p.waits = nil
	}
}

// end follows the last add.
func (p *pops) end() {
	p.mu.Lock()
	p.over = true
	p.mu.Unlock()
	p.interrupt()
}

func (p *pops) isOver() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.over
}

func (s *session) startPop(f *wire.Frame) {
	ticket, kept := f.Ticket(), f.Size()+popStackBytes
	if ticket.IsOneway() || !s.conn.Keep(kept) { // nobody would hear of a one-way pop's leases
		return
	}
	r, err := s.decodePop(f)
	if err == nil {
		if ctx := s.pops.add(); ctx != nil {
			caller := s.access.caller.Load()
			s.pops.running.Go(func() { s.runPop(ctx, ticket, caller, &r, kept) })
			return
		}
		err = &broker.Error{Kind: broker.Busy, Text: fmt.Sprintf("this connection already has %d pops, which is the limit", popsMax)}
	}
	s.conn.Release(kept)
	s.replyEmptyPop(ticket, &r, 0, err)
}

// decodePop takes no notice of bornTime, which is by the client's clock.
func (s *session) decodePop(f *wire.Frame) (broker.PopRequest, error) {
	a := args{frame: f}
	r := broker.PopRequest{
		Group:       reuse(&s.names.group, a.required("consumerGroup")),
		Queue:       broker.Queue{Topic: reuse(&s.names.topic, a.required("topic")), ID: max(a.int32("queueId"), broker.AnyQueue)},
		MaxMessages: int(a.int32("maxMsgNums")),
		Invisible:   a.millis("invisibleTime"),
		Wait:        max(a.millis("pollTime"), 0),
		FromOldest:  a.int32("initMode") == initModeOldest,
		Ordered:     a.boolOr("order", false),
		AttemptID:   a.optionalText("attemptId"),
	}
	if a.has("exp") {
		r.Subscription = broker.Subscription{Topic: r.Queue.Topic, Type: a.optionalText("expType"), Expression: a.text("exp")}
	}
	if a.err == nil && strings.HasPrefix(r.Queue.Topic, retryPrefix) { // a handle could not tell it from a redriven message
		a.err = refusal{wire.NoPermission, "a retry topic is always pulled"}
	}
	return r, a.err
}

// runPop makes its first attempt in turn with the connection's other pops, and only if the client keeps up
// with its reading, because a result takes memory and starts the clock on its leases.
func (s *session) runPop(ctx context.Context, t wire.Ticket, caller *auth.Principal, r *broker.PopRequest, kept int) {
	defer s.conn.Flush()
	defer s.pops.remove()
	var result broker.PopResult
	var err error
	room, answered := &popRoom{connection: &s.pops.bytes, port: s.pops.portBytes, memory: s.pops.memory, congested: s.conn.Congested}, false
	attempt := func(wait time.Duration, impatient bool) {
		request := *r
		request.Wait, request.Impatient, request.Room = wait, impatient, room
		result, err = s.broker.Pop(ctx, request)
		if result.Waited {
			t = t.Held()
		}
		if denied := mayStillConsume(caller, r.Group, r.Queue.Topic); denied != nil && len(result.Messages) > 0 {
			s.broker.TakeBack(&request, &result)
			result.Release()
			s.replyEmptyPop(t, r, 0, denied)
			answered = true
		} else if answered = s.sendPopped(t, r, &result); room.refused > 0 {
			err = nil
		}
	}
	first := func() (open bool) {
		if open = s.conn.AwaitRoom() && !s.pops.isOver(); open {
			attempt(0, true)
		}
		return open
	}

	s.pops.turns <- struct{}{}
	open := first()
	if !answered && room.refused > 0 { // one at a time, since room for one would set them all reading
		s.pops.crowded <- struct{}{}
		for !answered && room.refused > 0 {
			room.await()
			open = first()
		}
		<-s.pops.crowded
	}
	<-s.pops.turns
	s.conn.Release(kept)
	if open && !answered && err == nil && (r.Wait > 0 || result.Fetching) && ctx.Err() == nil {
		attempt(r.Wait, false) // without room it is answered as empty, and the client's next pop waits for some
	}
	if !answered {
		s.replyEmptyPop(t, r, result.Rest, err)
	}
}

// sendPopped reports false if there are no messages to send.
func (s *session) sendPopped(t wire.Ticket, r *broker.PopRequest, result *broker.PopResult) bool {
	if len(result.Messages) == 0 {
		return false
	}
	defer result.Release()
	p := popAnswers.Get().(*popAnswer)
	defer popAnswers.Put(p)
	if err := p.gather(t, r, result, s.brokerName); err != nil {
		s.refuse(t, err)
		return true
	}
	if s.conn.Send(&p.frame); s.conn.Congested() {
		s.pops.interrupt()
	}
	return true
}

// replyEmptyPop always has the fields, which Java reads even from some refusals.
func (s *session) replyEmptyPop(t wire.Ticket, r *broker.PopRequest, rest int64, err error) {
	code, remark := int32(wire.PollingTimeout), ""
	switch {
	case broker.KindOf(err) == broker.Busy:
		code, remark = wire.PollingFull, err.Error()
	case err != nil:
		code, remark = s.responseCode(t, err), err.Error()
	case !s.pops.isOver():
	case !s.conn.Returning():
		code, remark = wire.ServiceNotAvailable, remarkClosing
	case t.UnderstandsGoAway():
		code, remark = wire.GoAway, remarkGoAway
	}
	s.conn.Reply(t, code, remark, func(b *wire.Builder) {
		describeLease(b, 0, r.Invisible.Milliseconds(), r.Ordered)
		b.Int("restNum", rest)
	})
}
