package remoting

import (
	"fmt"
	"sync/atomic"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

// access is what a connection knows of its user.
type access struct {
	checks *auth.Session // nil while authentication is off; only the read loop touches it
	// caller made the last request that was authenticated. A request that waits keeps its own.
	caller atomic.Pointer[auth.Principal]
}

// permits holds a request to its row of the table, and answers one that it refuses.
func (s *session) permits(f *wire.Frame) bool {
	if s.access.checks == nil {
		return true
	}
	err := s.authorize(f)
	if err != nil {
		s.refuseCaller(f, err)
	}
	return err == nil
}

// prove checks a run's signatures together.
func (s *session) prove(run []wire.Frame) {
	proofs := auth.Prove(s.access.checks, len(run), func(i int) ([]wire.Field, []byte) { return run[i].Fields, run[i].Body })
	for i := range run {
		run[i].Proof = proofs[i]
	}
}

func (s *session) authorize(f *wire.Frame) (err error) {
	checks := s.access.checks
	caller := checks.Honour(f.Proof)
	if caller == nil {
		caller, err = auth.Verify(checks, f.Fields, f.Body)
	}
	if err != nil {
		return err
	} else if s.access.caller.Load() != caller {
		s.access.caller.Store(caller)
	}
	row, listed := auth.BrokerCodes[f.Code]
	if !listed {
		return refusal{wire.NotSupported, unsupported(f.Code)}
	} else if err := checks.Admit(row); err != nil {
		return err
	}
	for i := 0; i < len(row.Needs) && err == nil; i++ {
		switch need := row.Needs[i]; need.From {
		case auth.InBody:
			err = s.authorizeBody(f, need)
		case auth.OfMessage:
			err = s.authorizeMessage(f, need)
		default:
			err = s.authorizeField(f, need)
		}
	}
	return err
}

// refuseCaller answers a request that is not let in.
func (s *session) refuseCaller(f *wire.Frame, err error) {
	if auth.IsRefusal(err) || f.IsOneway() {
		s.conn.Warn("refused a request", fmt.Errorf("code %d, as user %.128q: %w", f.Code, s.userOf(f), err))
	}
	if auth.IsRefusal(err) || auth.BrokerCodes[f.Code].Changes() {
		s.record(f, s.userOf(f), err)
	}
	switch {
	case takesAnyAnswerForSuccess(f):
	case f.Code == wire.CodePop:
		s.replyEmptyPop(f.Ticket(), &broker.PopRequest{}, 0, err)
	case f.Code == wire.CodeChangeInvisibility: // Java reads the fields before the code
		s.conn.Reply(f.Ticket(), s.responseCode(f.Ticket(), err), err.Error(), func(b *wire.Builder) { describeLease(b, 0, 0, false) })
	default:
		s.refuse(f.Ticket(), err)
	}
}

// mayStillConsume is for a pull or a pop that has waited, since its user may have changed meanwhile.
func mayStillConsume(caller *auth.Principal, group, topic string) error {
	if !caller.Stale() {
		return nil
	}
	return caller.Authorize(auth.BrokerCodes[wire.CodePull], func(from string) string {
		if from == "topic" {
			return topic
		}
		return group
	})
}

// mayHear reports whether the connection may be shown a half message. Any user can name any producer group.
func (s *session) mayHear(half *message.Message) bool {
	return s.access.caller.Load().May(auth.Pub, auth.Topic, string(half.Topic)) == nil
}
