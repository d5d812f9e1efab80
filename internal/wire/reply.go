package wire

import "strings"

// remarkBytesMax bounds a remark, which may quote what a client sent.
const remarkBytesMax = 1024

// Ticket is all that must be remembered of a request in order to answer it.
//
//	bits 0-31 opaque | bit 32 encoding | bit 33 one-way | bit 34 understands GoAway | bit 35 held | kind | stamp
type Ticket uint64

const (
	ticketOneway Ticket = 1 << 33
	ticketGoAway Ticket = 1 << 34
	// goAwayVersion is the first client version after 5.3.1. Those before it may fail a request on GoAway.
	goAwayVersion = 476
)

// Ticket returns the ticket for answering f.
func (f *Frame) Ticket() Ticket {
	t := Ticket(uint32(f.Opaque)) | Ticket(f.Encoding)<<32 | f.timing
	if f.IsOneway() {
		t |= ticketOneway
	}
	if f.Version >= goAwayVersion {
		t |= ticketGoAway
	}
	return t
}

// IsOneway reports whether the answer will be dropped.
func (t Ticket) IsOneway() bool { return t&ticketOneway != 0 }

// UnderstandsGoAway reports whether the client repeats the request on a new connection if it is told GoAway.
func (t Ticket) UnderstandsGoAway() bool { return t&ticketGoAway != 0 && !t.IsOneway() }

func (t Ticket) head(code int32, remark string) Head {
	if len(remark) > remarkBytesMax {
		remark = remark[:remarkBytesMax] + "..."
	}
	return Head{
		Encoding: Encoding(t >> 32 & 1),
		Opaque:   int32(uint32(t)),
		Flag:     FlagResponse,
		Code:     code,
		Remark:   strings.ToValidUTF8(remark, "\uFFFD"),
	}
}

// Reply queues an answer with no body, for the next Flush. It never waits. fields may be nil, and must
// not use the connection. A one-way request's answer is dropped.
func (c *Conn) Reply(t Ticket, code int32, remark string, fields func(*Builder)) {
	if t.IsOneway() {
		c.time(answered{t, code})
		return
	}
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.timeQueuedLocked(answered{t, code})
	c.queueLocked(t.head(code, remark), fields, nil)
}

// ReplyBody answers with success and a body, on the terms of Send.
func (c *Conn) ReplyBody(t Ticket, body []byte) {
	var g Gather
	g.Add(t, Success, "", nil, [][]byte{body})
	c.Send(&g)
}

// Gather collects answers for one write, without copying their bodies. Its zero value is empty.
type Gather struct {
	builder Builder
	heads   []byte
	parts   [][]byte
	bytes   int
	answers []answered
}

// Add adds an answer whose body is the pieces laid end to end. It does not read them.
func (g *Gather) Add(t Ticket, code int32, remark string, fields func(*Builder), body [][]byte) {
	if g.answers = append(g.answers, answered{t, code}); t.IsOneway() {
		return
	}
	bodyBytes := 0
	for _, piece := range body {
		bodyBytes += len(piece)
	}
	// If heads moves as it grows, earlier parts stay valid: they point into its old array.
	start := len(g.heads)
	g.builder = Begin(g.heads, t.head(code, remark))
	if fields != nil {
		fields(&g.builder)
	}
	g.heads = g.builder.End(bodyBytes)
	g.parts = append(g.parts, g.heads[start:])
	for i, piece := range body {
		if last := &g.parts[len(g.parts)-1]; i > 0 && continues(*last, piece) {
			*last = (*last)[:len(*last)+len(piece)] // the kernel copies one long piece faster than many
		} else {
			g.parts = append(g.parts, piece)
		}
	}
	g.bytes += len(g.heads) - start + bodyBytes
}

// Bytes returns the size of what has been added.
func (g *Gather) Bytes() int { return g.bytes }

func (g *Gather) reset() {
	clear(g.parts)
	g.heads, g.parts, g.answers, g.bytes = g.heads[:0], g.parts[:0], g.answers[:0], 0
}

// continues reports whether next lies right behind piece, in the same array.
func continues(piece, next []byte) bool {
	behind := piece[len(piece):cap(piece)]
	return len(next) > 0 && len(behind) >= len(next) && &behind[0] == &next[0]
}
