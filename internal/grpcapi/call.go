package grpcapi

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/metrics"
)

const (
	// holdMax is how long a call waits for a leader. It rides out an election, and leaves time for the refusal to
	// arrive within the 3 s that SDKs allow.
	holdMax = 2500 * time.Millisecond
	// retryPause is the wait before a course that did not take a call is tried again.
	retryPause = 50 * time.Millisecond
	// controlBytesMax bounds any request but a send. Decoded, it can take many times its size.
	controlBytesMax = 256 << 10
	// entriesMax bounds the messages of one send, and the handles of one ack.
	entriesMax = 1024

	headerClientID = "x-mq-client-id"
	headerLanguage = "x-mq-language"
	headerVersion  = "x-mq-client-version"
)

// method is a call with one request.
type method struct {
	name string
	// serve writes the answer to call.answer, or returns the refusal that is.
	serve func(*call) error
	// stores says that it carries messages, which a second try could store twice. Any other may be repeated.
	stores bool
	waits  bool // for messages
	// echo, if not nil, writes what even a refusal must have.
	echo func(*call)
}

var methods = []*method{
	{name: "QueryRoute", serve: (*call).queryRoute},
	{name: "QueryAssignment", serve: (*call).queryAssignment},
	{name: "Heartbeat", serve: (*call).heartbeat},
	{name: "NotifyClientTermination", serve: (*call).terminate},
	{name: "SendMessage", serve: (*call).send, stores: true},
	{name: "EndTransaction", serve: (*call).endTransaction},
	{name: recallCall, serve: (*call).recall},
	{name: "ReceiveMessage", serve: (*call).receive, waits: true},
	{name: "AckMessage", serve: (*call).ack},
	{name: "ChangeInvisibleDuration", serve: (*call).changeInvisibility, echo: (*call).echoHandle},
	{name: "ForwardMessageToDeadLetterQueue", serve: (*call).giveUp},
	{name: "SyncLiteSubscription", serve: func(*call) error { return errLite }},
}

// call is one request on its way to an answer.
type call struct {
	*connection
	*scratch
	method   *method
	stream   grpc.ServerStream
	ctx      context.Context
	clientID string
	caller   *auth.Principal
	course   Course
	request  []byte
	answer   *encoder
	began    time.Time // set by a call that waits
	streamed bool      // its answer has left, or has begun to
	queued   int       // bytes of its last part
	held     bool      // it has waited for messages
	overall  error     // of an answer with several entries
}

// scratch is what calls use again, so that the frequent ones allocate little.
type scratch struct {
	call         call
	writer       *broker.Writer
	writesTo     *broker.Broker
	outcomes     []outcome
	replies      sync.WaitGroup
	properties   []byte
	topic, group string // as last used
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func (m *method) handle(_ any, stream grpc.ServerStream) error {
	ctx, s := stream.Context(), scratches.Get().(*scratch)
	c := &s.call
	*c = call{connection: connectionOf(ctx), scratch: s, method: m, stream: stream, ctx: ctx, clientID: header(ctx, headerClientID)}
	c.port.calls.Add(1)
	request := buffers.Get(0)
	defer func() {
		if c.port.calls.Add(-1); c.queued > 0 {
			c.Give(c.queued)
		}
		buffers.Put(request)
		*c = call{}
		scratches.Put(s)
	}()
	limit := controlBytesMax
	if m.stores {
		limit = c.port.sendBytesMax()
	}
	err := c.read(ctx, request, limit, true)
	if errors.Is(err, io.EOF) {
		return errOneRequest
	} else if c.request, c.answer = *request, (*encoder)(buffers.Get(0)); err == nil {
		began := metrics.Now()
		err = c.admit()
		c.time(began, cmp.Or(err, c.overall))
	}
	if _, ofTransport := status.FromError(err); c.streamed || err != nil && ofTransport {
		buffers.Put((*[]byte)(c.answer))
		return err
	} else if err != nil {
		*c.answer = (*c.answer)[:0]
		if c.answer.status(1, err); m.echo != nil {
			m.echo(c)
		}
	}
	return stream.SendMsg((*[]byte)(c.answer))
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c *call) admit() error {
	size := len(c.request)
	if err := checkClientID(c.clientID); err != nil {
		return err
	} else if size > bufferBytes { // so that large sends cannot keep acks and heartbeats out
		if !c.port.requestBytes.take(size, c.port.bytesMax()) {
			return c.port.errCrowded()
		}
		defer c.port.requestBytes.give(size)
	}
	return c.follow(c.ctx, c.attempt)
}

// follow tries one course after another, for as long as an attempt fails with NotLeader.
func (c *connection) follow(ctx context.Context, attempt func(Course) error) error {
	var limit time.Time
	var relayError error
	for {
		course, err := c.port.node.Course(), error(errMoved)
		if c.guest.Spliced && (course.Leader != "" || course.Standby || course.Closing) {
			return errNotHere
		} else if course.Broker != nil || course.Leader != "" {
			err = attempt(course)
		}
		if err == nil || broker.KindOf(err) != broker.NotLeader || course.Standby && course.Over.Err() == nil {
			return err
		} else if course.Closing {
			return errStopping
		} else if course.Leader != "" {
			relayError = err
		}
		served := (course.Broker != nil || course.Leader != "") && course.Over.Err() != nil
		if limit.IsZero() || served {
			limit = time.Now().Add(holdMax)
		} else if time.Now().After(limit) {
			if c.guest.Spliced {
				return errNotHere
			}
			return refuse(pb.Code_HA_NOT_AVAILABLE, "%s", c.port.node.WhyNot(relayError))
		}
		select {
		case <-course.Over.Done():
		case <-time.After(retryPause):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}

var errStopping = status.Error(codes.Unavailable, "this node is shutting down")

func (c *call) attempt(course Course) error {
	if c.course, *c.answer = course, (*c.answer)[:0]; course.Broker == nil {
		return c.relay()
	}
	c.port.node.Hosting(1)
	defer c.port.node.Hosting(-1)
	if course.Over.Err() != nil && !course.Closing { // a hand-over may have seen no calls, and begun
		return errMoved
	}
	var err error
	if c.caller, err = c.authorize(c.ctx, course.Broker, c.method.name, c.request); err != nil {
		return err
	}
	err = c.method.serve(c)
	if err != nil && !c.method.stores && !c.streamed && codeOf(err) == pb.Code_INTERNAL_SERVER_ERROR && !course.Broker.Serving() && !course.Standby {
		return errMoved
	}
	return err
}

func (c *call) decode(request proto.Message) error {
	if proto.Unmarshal(c.request, request) != nil {
		return errMalformed
	}
	return nil
}

// succeed begins the answer of a call that has worked.
func (c *call) succeed() error {
	c.answer.status(1, nil)
	return nil
}

// extend adds fields to the answer.
func (c *call) extend(more proto.Message) (err error) {
	*c.answer, err = proto.MarshalOptions{}.MarshalAppend(*c.answer, more)
	return err
}

// sendPart streams one part of the answer. gRPC queues a part, and makes the next wait until that has left, so two
// are in memory at a time.
func (c *call) sendPart(part *[]byte) error {
	size := len(*part)
	c.hold(size)
	err := c.push(c.stream, part)
	c.Give(c.queued)
	c.streamed, c.queued = true, size
	return err
}

// outcome is the broker's answer to one write.
type outcome struct {
	broker.Receipt
	err error
}

// write submits count writes, whose tokens are their indexes, and waits for all of their outcomes.
func (c *call) write(count int, submit func(w *broker.Writer, i int) error) []outcome {
	if c.writesTo != c.course.Broker {
		c.writer, c.writesTo = c.course.Broker.NewWriter(c.scratch), c.course.Broker
	}
	c.outcomes = slices.Grow(c.outcomes[:0], count)[:count]
	c.replies.Add(count)
	for i := range count {
		if err := submit(c.writer, i); err != nil {
			c.Reply(uint64(i), broker.Receipt{}, err)
		}
	}
	c.writer.Flush()
	c.replies.Wait()
	return c.outcomes
}

func (c *call) writeOne(submit func(*broker.Writer) error) error {
	return c.write(1, func(w *broker.Writer, _ int) error { return submit(w) })[0].err
}

// Reply implements broker.Replier.
func (s *scratch) Reply(token uint64, r broker.Receipt, err error) {
	s.outcomes[token] = outcome{r, err}
	s.replies.Done()
}

// Flush implements broker.Replier.
func (*scratch) Flush() {}

// reuse spares a run of calls that repeat a name from allocating it each time.
func reuse(recent *string, name []byte) string {
	if len(name) > bufferBytes {
		return string(name)
	} else if *recent != string(name) {
		*recent = string(name)
	}
	return *recent
}
