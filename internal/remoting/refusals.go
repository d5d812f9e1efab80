package remoting

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/wire"
)

// What a request that was waiting is told when its session ends.
const (
	remarkClosing = "the connection is closing"
	remarkGoAway  = "the leader is changing, or this node is shutting down"
)

// refusal is an error whose response code only this protocol has a reason for.
type refusal struct {
	code int32
	text string
}

func (r refusal) Error() string { return r.text }

func invalid(format string, values ...any) error {
	return &broker.Error{Kind: broker.Invalid, Text: fmt.Sprintf(format, values...)}
}

var responseCodes = map[broker.Kind]int32{
	broker.Invalid:           wire.InvalidParameter,
	broker.Illegal:           wire.MessageIllegal,
	broker.Busy:              wire.SystemBusy,
	broker.Unavailable:       wire.ServiceNotAvailable,
	broker.NotLeader:         wire.ServiceNotAvailable,
	broker.Forbidden:         wire.NoPermission,
	broker.NoTopic:           wire.TopicNotExist,
	broker.NoGroup:           wire.GroupNotExist,
	broker.NotFound:          wire.QueryNotFound,
	broker.BadFilter:         wire.SubscriptionMalformed,
	broker.NoSubscription:    wire.SubscriptionNotExist,
	broker.StaleSubscription: wire.SubscriptionNotLatest,
	broker.Superseded:        wire.Success, // as on RocketMQ: mqadmin commits on its way to a reset, and stops at an error
	broker.TooLate:           wire.IllegalOperation,
}

// notCarriedOut is the code for a request that its client should repeat with whoever leads now.
func notCarriedOut(t wire.Ticket) int32 {
	if t.UnderstandsGoAway() {
		return wire.GoAway
	}
	return wire.ServiceNotAvailable
}

func (s *session) responseCode(t wire.Ticket, err error) int32 {
	if broker.KindOf(err) == broker.NotLeader && !s.standby {
		return notCarriedOut(t)
	}
	if r, ok := errors.AsType[refusal](err); ok {
		return r.code
	} else if auth.IsRefusal(err) {
		return wire.NoPermission
	}
	if code, ok := responseCodes[broker.KindOf(err)]; ok {
		return code
	}
	return wire.SystemError
}

// refuse queues the answer to a request that failed.
func (s *session) refuse(t wire.Ticket, err error) {
	s.conn.Reply(t, s.responseCode(t, err), err.Error(), nil)
}

// unsupported words the refusal of a request code that has no handler.
func unsupported(code int32) string {
	var feature string
	switch code {
	case 200052:
		feature = "peeking at messages that are yet to be popped"
	case 200054, 200055:
		feature = "watching a queue without popping"
	case 200070, 200071, 200072:
		feature = "consuming lite topics"
	case 200074, 200075, 200076, 200077, 200078, 200079:
		feature = "managing lite topics"
	case 50, 51, 52, 53, 54:
		feature = "managing plain_acl.yml remotely, in place of which there are users and their rules,"
	case 223:
		feature = "asking consumers for their positions"
	case 306, 316, 329:
		feature = "cleaning up on demand, since expiry does so within cleanResourceInterval,"
	case 321:
		feature = "reading a queue's raw index"
	case 513:
		feature = "mapping static topics"
	case 354, 355, 5001, 200056:
		feature = "managing RocksDB, which Varve does not use,"
	case 902, 903:
		feature = "running brokers in a container"
	case 907, 908, 1002, 1005, 1006, 1007, 1009, 1010, 1011:
		feature = "managing RocketMQ's replication or controller, in place of which there is varve cluster,"
	case 2001, 2002, 2003, 2004:
		feature = "tuning reads of cold data"
	case wire.CodeRoute, wire.CodeClusterInfo, wire.CodeTopicList:
		return fmt.Sprintf("request code %d is for the name service, and this is the broker's port: "+
			"give clients the address with namesrvListenPort", code)
	default:
		return fmt.Sprintf("request code %d is not supported", code)
	}
	return fmt.Sprintf("%s is not supported (request code %d)", feature, code)
}
