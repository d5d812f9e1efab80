package remoting

import (
	"errors"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

// settlement is a job of the settle lane: an ack, a change of invisibility, a send-back, a recall, or the end
// of a transaction.
type settlement struct {
	token  uint64
	kept   int
	submit submitter
}

// submitter hands a request to the broker. Unless it fails, its token is replied to exactly once.
type submitter func(w *broker.Writer, token uint64) error

// style is how a settlement is answered. It travels in the token, above the ticket.
type style uint8

const (
	plain       style = iota
	onlySuccess       // see takesAnyAnswerForSuccess
	unheard           // no client reads the answer, so a refusal is logged
	acked             // of an ack
	renewed           // of a change of invisibility
	renewedOrdered

	styleShift = wire.TicketBits
	_          = uint64(renewedOrdered) << styleShift // the styles fit
)

var settlementDecoders = map[int32]func(*session, *args) (style, submitter){
	wire.CodeAck:                (*session).ack,
	wire.CodeAckBatch:           (*session).ackBatch,
	wire.CodeChangeInvisibility: (*session).changeInvisibility,
	wire.CodeEndTransaction:     (*session).endTransaction,
	wire.CodeSendBack:           (*session).sendBack,
	wire.CodeRecall:             (*session).recall,
}

func (s *session) queueSettlement(f *wire.Frame, decode func(*session, *args) (style, submitter)) {
	if !s.admit(&s.settles.gate, f) {
		return
	}
	a := args{frame: f}
	how, submit := decode(s, &a)
	token := uint64(f.Ticket()) | uint64(how)<<styleShift
	s.writes.Add(1)
	if a.err != nil {
		s.conn.Release(f.Size())
		settleReplier{s}.Reply(token, broker.Receipt{}, a.err)
		return
	}
	s.settles.add(settlement{token, f.Size(), submit})
}

// runSettlements carries out requests even if their connection has closed: a producer may commit and exit.
func (s *session) runSettlements(jobs []settlement) {
	kept := 0
	for _, job := range jobs {
		switch err := job.submit(s.settler, job.token); {
		case errors.Is(err, errInTier):
			s.putAside(job)
			continue
		case err != nil:
			settleReplier{s}.Reply(job.token, broker.Receipt{}, err)
		}
		kept += job.kept
	}
	s.settler.Flush()
	s.conn.Flush()
	s.conn.Release(kept)
}

var errInTier = errors.New("the message is only in the tier")

// readsMessage marks a settlement that reads a message, so that it leaves the settle lane if that needs the tier.
func (s *session) readsMessage(address message.Address, submit submitter) submitter {
	return func(w *broker.Writer, token uint64) error {
		if w == s.settler && s.broker.OnlyInTier(address) {
			return errInTier
		}
		return submit(w, token)
	}
}

func (s *session) putAside(job settlement) {
	if s.tierSettles.full() {
		s.settler.Flush()
		s.conn.Flush()
		s.tierSettles.awaitRoom()
	}
	s.tierSettles.add(job)
}

// runTierSettlements answers each before the next may wait.
func (s *session) runTierSettlements(jobs []settlement) {
	w := s.broker.NewWriter(settleReplier{s})
	for _, job := range jobs {
		if err := job.submit(w, job.token); err != nil {
			settleReplier{s}.Reply(job.token, broker.Receipt{}, err)
		}
		w.Flush()
		s.conn.Flush()
		s.conn.Release(job.kept)
	}
}

// settleReplier answers the requests of the settle lane.
type settleReplier struct{ *session }

// Reply implements broker.Replier.
func (s settleReplier) Reply(token uint64, r broker.Receipt, err error) {
	defer s.writes.Done()
	ticket, how := wire.Ticket(token), style(token>>styleShift)
	code, remark := int32(wire.Success), ""
	if err != nil {
		code, remark = s.responseCode(ticket, err), err.Error()
	}
	switch {
	case how == onlySuccess && err != nil:
		s.conn.Warn("left a send-back unanswered, so that its consumer keeps the failed message", err)
		return
	case how == unheard && err != nil:
		s.conn.Warn("refused to end a transaction, whose producer does not wait to hear it", err)
	case how >= acked && code == wire.QueryNotFound:
		code = wire.NoMessage
	}
	if how < renewed {
		s.conn.Reply(ticket, code, remark, nil)
		return
	}
	s.conn.Reply(ticket, code, remark, func(b *wire.Builder) { describeLease(b, r.Time, r.Due-r.Time, how == renewedOrdered) })
}
