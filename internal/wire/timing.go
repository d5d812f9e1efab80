package wire

import (
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/metrics"
)

// A ticket carries what timing its request needs, so that nothing is kept beside it.
const (
	opaqueBits        = 32
	ticketHeld Ticket = 1 << 35

	kindShift, kindBits   = 36, 7
	stampShift, stampBits = kindShift + kindBits, 18
	// TicketBits is how many of a ticket's low bits are in use.
	TicketBits = stampShift + stampBits

	// A stamp counts in steps of 0.26 ms, and wraps after 68 s, which is longer than a request is held.
	stampUnitShift = 18
	stampMask      = 1<<stampBits - 1
)

func stampNow() Ticket { return Ticket(metrics.Now()>>stampUnitShift) & stampMask }

// TimeRequests has each request timed from when it is read until it is answered. Call it before the first is read.
// A nil one times nothing.
func (c *Conn) TimeRequests(in *metrics.Requests) { c.requests = in }

// Held marks a request that has waited for messages.
func (t Ticket) Held() Ticket { return t | ticketHeld }

func (c *Conn) stamp(f *Frame) {
	if c.requests == nil {
		return
	} else if !c.in.stamped { // frames that were read together share one look at the clock
		c.in.stamp, c.in.stamped = stampNow(), true
	}
	if f.Code != c.in.code {
		c.in.code, c.in.kind = f.Code, requestKinds[f.Code]
	}
	f.timing = Ticket(c.in.kind)<<kindShift | c.in.stamp<<stampShift
}

// answered is a request with the code of its answer.
type answered struct {
	ticket Ticket
	code   int32
}

// alike is a run of answers that are timed as one: their requests are of a kind, and were read together.
type alike struct {
	answered
	count int64
}

func (c *Conn) time(answers ...answered) {
	if c.requests == nil || len(answers) == 0 {
		return
	}
	now := stampNow()
	for _, a := range answers {
		c.observe(alike{a, 1}, now)
	}
}

// timeQueuedLocked times an answer along with those beside it, at the latest when they are flushed.
func (c *Conn) timeQueuedLocked(a answered) {
	if c.requests == nil {
		return
	}
	run := &c.out.untimed
	if run.code != a.code || run.ticket>>opaqueBits != a.ticket>>opaqueBits {
		c.timeRunLocked()
	}
	run.answered, run.count = a, run.count+1
}

func (c *Conn) timeRunLocked() {
	if run := &c.out.untimed; run.count > 0 {
		c.observe(*run, stampNow())
		run.count = 0
	}
}

func (c *Conn) observe(a alike, now Ticket) {
	const kindMask = (1<<kindBits - 1) << kindShift
	took := time.Duration((now-a.ticket>>stampShift)&stampMask) << stampUnitShift
	c.requests.Observe(uint64(a.ticket&(kindMask|ticketHeld|ticketOneway))|uint64(uint32(a.code)), took, a.count, func() metrics.Exchange {
		response, named := responseNames[a.code]
		if !named {
			response = strconv.Itoa(int(a.code))
		}
		return metrics.Exchange{
			Protocol: metrics.Remoting, Request: requestNames[a.ticket&kindMask>>kindShift].name, Response: response,
			Held: a.ticket&ticketHeld != 0, Oneway: a.ticket.IsOneway(),
		}
	})
}
