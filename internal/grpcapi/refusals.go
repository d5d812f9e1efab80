package grpcapi

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
)

// refusal is an error whose code only this protocol has a reason for.
type refusal struct {
	code pb.Code
	text string
}

func (r refusal) Error() string { return r.text }

func refuse(code pb.Code, format string, values ...any) error {
	return refusal{code, fmt.Sprintf(format, values...)}
}

var (
	errMalformed = refuse(pb.Code_BAD_REQUEST, "the request is not valid protobuf, or has a string that is not UTF-8")
	errLite      = refuse(pb.Code_UNSUPPORTED, "lite topics are not supported")
	errPriority  = refuse(pb.Code_UNSUPPORTED, "priority messages are not supported")
	// errMoved sends a call on to the next course.
	errMoved = &broker.Error{Kind: broker.NotLeader, Text: "the lead of the group is changing"}
)

var statusCodes = map[broker.Kind]pb.Code{
	broker.Invalid:   pb.Code_BAD_REQUEST,
	broker.Illegal:   pb.Code_BAD_REQUEST,
	broker.TooLate:   pb.Code_BAD_REQUEST,
	broker.Busy:      pb.Code_TOO_MANY_REQUESTS,
	broker.NotLeader: pb.Code_HA_NOT_AVAILABLE,
	broker.Forbidden: pb.Code_FORBIDDEN,
	broker.NoTopic:   pb.Code_TOPIC_NOT_FOUND,
	broker.NoGroup:   pb.Code_CONSUMER_GROUP_NOT_FOUND,
	broker.NotFound:  pb.Code_NOT_FOUND,
	broker.BadFilter: pb.Code_ILLEGAL_FILTER_EXPRESSION,
}

func codeOf(err error) pb.Code {
	if err == nil {
		return pb.Code_OK
	} else if r, ok := errors.AsType[refusal](err); ok {
		return r.code
	} else if auth.IsRefusal(err) {
		return pb.Code_UNAUTHORIZED
	} else if code, ok := statusCodes[broker.KindOf(err)]; ok {
		return code
	}
	return pb.Code_INTERNAL_SERVER_ERROR
}

// recode gives the broker's refusals of some kinds a code that says more in this call.
func recode(err error, code pb.Code, kinds ...broker.Kind) error {
	for _, kind := range kinds {
		if err != nil && broker.KindOf(err) == kind {
			return refusal{code, err.Error()}
		}
	}
	return err
}

// status writes an outcome. Its text starts with the code's name, which is what applications match on.
func (e *encoder) status(id protowire.Number, err error) {
	code, start := codeOf(err), e.open(id)
	if e.number(1, int64(code)); err == nil {
		e.bytes(2, []byte("OK"))
	} else {
		e.text(2, []byte(code.String()+": "+err.Error()))
	}
	e.close(start)
}

// overall is the outcome of a call with several entries.
func overall(outcomes []outcome) error {
	for _, o := range outcomes[1:] {
		if codeOf(o.err) != codeOf(outcomes[0].err) {
			return refuse(pb.Code_MULTIPLE_RESULTS, "see each entry")
		}
	}
	return outcomes[0].err
}

func checkTopic(name string) error {
	return recode(broker.CheckTopicName(name), pb.Code_ILLEGAL_TOPIC, broker.Invalid, broker.Forbidden)
}

func checkGroup(name string) error {
	return recode(broker.CheckGroupName(name), pb.Code_ILLEGAL_CONSUMER_GROUP, broker.Invalid)
}

// errNoTopic says why a name has no route.
func errNoTopic(name string) error {
	if err := checkTopic(name); err != nil {
		return err
	}
	return refuse(pb.Code_TOPIC_NOT_FOUND, "there is no topic %q: make it with varve topic create", name)
}

func (p *Port) errCrowded() error {
	return refuse(pb.Code_TOO_MANY_REQUESTS, "requests of %d MiB are being served, which is the limit; nothing was stored", p.bytesMax()>>20)
}
