// Package remoting serves the broker's port to classic RocketMQ clients and tools: it decodes a request,
// calls the broker and encodes the answer.
//
// Producers and consumers of one process share a connection, so its requests travel seven ways, and
// none waits behind another's kind of slowness:
//
//	read loop     sends, replies and commits, handed to the broker as they are decoded
//	settle lane   what decides a stored message's fate: it may read the disk, but does not wait for its record
//	tier lane     those of the settle lane whose message is only in the tier
//	pops          a goroutine each, since a pop waits for its leases to be committed
//	read lane     pulls, which may wait for the disk but not for the tier; see catchUp for when the read loop runs it
//	look-up lane  seeks, and messages by id or key, which may wait for the tier; a tool's questions to a consumer
//	control lane  the rest, in order; most of it waits for a record to be committed
package remoting

import (
	"fmt"
	"net/netip"
	"sync"

	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/wire"
)

// session is the state of one connection.
type session struct {
	broker          *broker.Broker
	standby         bool
	conn            *wire.Conn
	brokerName      string
	messageBytesMax int
	bornHost        netip.AddrPort
	storeHost       netip.AddrPort
	traceOn         string
	routes          Routes

	access access
	audit  *audit.Log

	writer  *broker.Writer
	sending broker.Send    // the send being decoded; kept here so that it is not allocated
	writes  sync.WaitGroup // writes that the broker has yet to answer

	settles     lane[settlement]
	tierSettles lane[settlement]
	settler     *broker.Writer // only the settle lane touches it
	names       recentNames    // only the read loop touches it
	pops        pops

	reads   lane[*read]
	reading reading
	catchUp catchUp
	lookUps lane[*wire.Frame]
	found   reader.Batch // only the look-up lane touches it
	control lane[*wire.Frame]
}

// Handle implements wire.Handler.
func (s *session) Handle(f *wire.Frame) {
	if s.catchUp.goesOnWith(f.Code) {
		s.reads.borrow()
	} else {
		s.reads.giveBack()
	}
	if !s.permits(f) {
		return
	}
	switch f.Code {
	case wire.CodeSend, wire.CodeSendCompact, wire.CodeSendBatch:
		s.write(f, (*session).send)
	case wire.CodeCommitPosition:
		s.write(f, (*session).commit)
	case wire.CodePull, wire.CodeLitePull:
		s.queuePull(f)
	case wire.CodeSendReply, wire.CodeSendReplyCompact:
		s.write(f, (*session).sendReply)
	case wire.CodePop:
		s.startPop(f)
	default:
		switch decode := settlementDecoders[f.Code]; {
		case decode != nil:
			s.queueSettlement(f, decode)
		case readHandlers[f.Code] != nil:
			if s.admit(&s.reads.gate, f) {
				s.reads.add(&read{ticket: f.Ticket(), kept: f.Size(), query: f.Clone()})
			}
		case lookUpHandlers[f.Code] != nil:
			if s.admit(&s.lookUps.gate, f) {
				s.lookUps.add(f.Clone())
			}
		case controlHandlers[f.Code] != nil:
			if s.admit(&s.control.gate, f) {
				s.control.add(f.Clone())
			}
		default:
			s.conn.Reply(f.Ticket(), wire.NotSupported, unsupported(f.Code), nil)
		}
	}
}

// admit waits for a place in a lane and for the memory to keep f there.
func (s *session) admit(lane *gate, f *wire.Frame) bool {
	if lane.full() {
		s.reads.giveBack()
		s.writer.Flush()
		s.conn.Flush()
		lane.awaitRoom()
	}
	return s.conn.Keep(f.Size())
}

// Oversized implements wire.Handler.
func (s *session) Oversized(f *wire.Frame, bodyBytes int) {
	switch f.Code {
	case wire.CodeSend, wire.CodeSendCompact, wire.CodeSendBatch, wire.CodeSendReply, wire.CodeSendReplyCompact:
		s.refuse(f.Ticket(), &broker.Error{Kind: broker.Illegal, Text: fmt.Sprintf(
			"a body of %d bytes is over the limit of %d (maxMessageSize)", bodyBytes, s.broker.Config().MessageBytesMax)})
	default:
		s.refuse(f.Ticket(), invalid("a request body of %d bytes is over the limit of %d",
			bodyBytes, max(s.messageBytesMax, bodyBytesMin)))
	}
}

// Drained implements wire.Handler.
func (s *session) Drained() {
	s.writer.Flush()
	s.reads.runBorrowed(catchUpJobsMax)
}

// Finish implements wire.Handler.
func (s *session) Finish() {
	s.reads.add(&read{last: true})
	s.pops.end()
	s.control.awaitIdle()
	s.broker.Disconnect(s)
	s.broker.ForgetProducer(s)
	s.reads.awaitIdle()
	s.lookUps.awaitIdle()
	s.settles.awaitIdle()
	s.tierSettles.awaitIdle()
	s.pops.running.Wait()
	s.writes.Wait()
}
