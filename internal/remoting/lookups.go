package remoting

import (
	"strings"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

var lookUpHandlers = map[int32]func(*session, *args) (answer, error){
	wire.CodeOffsetByTime:  (*session).offsetByTime,
	wire.CodeMessageByID:   (*session).messageByID,
	wire.CodeMessagesByKey: (*session).messagesByKey,
	wire.CodeAllGroupStats: (*session).allGroupStats,
	wire.CodeConsumerState: (*session).consumerState,
	wire.CodeConsumeNow:    (*session).consumeNow,
}

func (s *session) runLookUps(requests []*wire.Frame) {
	var answers wire.Gather
	for _, f := range requests {
		if s.conn.AwaitRoom() {
			result, err := s.carryOut(lookUpHandlers[f.Code], f)
			s.gather(&answers, f.Ticket(), result, err)
			s.conn.Send(&answers)
			s.found.Release()
		}
		s.conn.Release(f.Size())
	}
}

func (s *session) offsetByTime(a *args) (answer, error) {
	queue, at := a.queue(), a.int64("timestamp")
	boundary := strings.ToUpper(a.optionalText("boundaryType"))
	if boundary != "" && boundary != "LOWER" && boundary != "UPPER" {
		a.fail("field boundaryType must be LOWER or UPPER, not %.40q", boundary)
	}
	if a.err != nil {
		return answer{}, a.err
	}
	offset, err := s.broker.OffsetAt(queue, at, boundary == "UPPER")
	return number("offset", offset), err
}

func (s *session) messageByID(a *args) (answer, error) {
	address := message.Address(a.int64("offset"))
	if a.err != nil {
		return answer{}, a.err
	}
	err := s.broker.MessageAt(address, &s.found)
	if err != nil && broker.KindOf(err) == broker.NotFound {
		err = refusal{wire.SystemError, err.Error()}
	}
	return answer{body: s.found.Messages}, err
}
