package grpcapi

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/varvemq/varve/internal/grpcapi/pb"
)

const (
	telemetryCall = "Telemetry"
	// questionsMax bounds the checks that wait for one client to read them.
	questionsMax = 256
)

// telemetry is a client's stream of settings and checks. It outlasts leaders, because some SDKs are slow to open
// another: each new leader is given the last settings again.
type telemetry struct {
	*connection
	stream   grpc.ServerStream
	ctx      context.Context
	arrivals chan []byte
	settings []byte // the last command that had any
	bodyMax  int    // maxMessageSize, at the last answer
}

func serveTelemetry(_ any, stream grpc.ServerStream) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	t := &telemetry{connection: connectionOf(ctx), stream: stream, ctx: ctx, arrivals: make(chan []byte)}
	defer context.AfterFunc(t.port.stopping, func() { end(errStopping) })()
	if err := checkClientID(header(ctx, headerClientID)); err != nil {
		return errStream(err)
	}
	go func() { end(t.readSettings()) }()
	for {
		err := t.follow(ctx, t.attend)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if codeOf(err) == pb.Code_HA_NOT_AVAILABLE {
			continue
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return errStream(err)
	}
}

// errStream ends the stream, which is how SDKs expect to hear of bad settings.
func errStream(err error) error {
	if _, ofTransport := status.FromError(err); ofTransport {
		return err
	}
	code := codes.InvalidArgument
	switch codeOf(err) {
	case pb.Code_HA_NOT_AVAILABLE, pb.Code_TOO_MANY_REQUESTS, pb.Code_INTERNAL_SERVER_ERROR:
		code = codes.Unavailable
	case pb.Code_UNAUTHORIZED:
		code = codes.Unauthenticated
	}
	return status.Errorf(code, "%v: %v", codeOf(err), err)
}

// readSettings passes on the commands that have settings. Any other answers a question that we never ask.
func (t *telemetry) readSettings() error {
	for {
		encoded := make([]byte, prefixBytes)
		if err := t.read(t.ctx, &encoded, controlBytesMax, false); err != nil {
			return err
		}
		var command pb.TelemetryCommand
		if proto.Unmarshal(encoded, &command) != nil {
			return errMalformed
		} else if command.GetSettings() == nil {
			continue
		}
		select {
		case t.arrivals <- encoded:
		case <-t.ctx.Done():
			return nil
		}
	}
}

// attend serves the stream for one course.
func (t *telemetry) attend(course Course) error {
	if course.Broker == nil {
		return t.relay(course)
	}
	caller, err := t.authorize(t.ctx, course.Broker, telemetryCall, nil)
	if err != nil {
		return err
	}
	from, err := t.client(t.ctx, course, header(t.ctx, headerClientID))
	if err != nil {
		return err
	}
	from.caller.Store(caller)
	recheck, stop := rechecks(course.Broker)
	defer stop()
	questions := make(chan *[]byte, questionsMax)
	from.listen(questions)
	defer from.stopListening(questions)
	// Its heartbeats may come over another connection.
	renewals := time.NewTicker(t.port.config.ClientTimeout / 4)
	defer renewals.Stop()
	if t.settings != nil {
		err = t.answer(from)
	}
	for gone := from.life.Done(); err == nil; {
		select {
		case t.settings = <-t.arrivals:
			err = t.answer(from)
		case question := <-questions:
			size := len(*question)
			err = t.push(t.stream, question)
			t.Give(size)
		case <-recheck:
			if from.caller.Load().Stale() {
				err = t.authorizeStream(from)
			}
		case <-renewals.C:
			_ = from.announce() // its next heartbeat hears why
			if t.settings != nil && t.bodyMax != from.broker.Config().MessageBytesMax {
				err = t.answer(from) // an SDK refuses larger bodies by itself
			}
		case <-gone:
			gone = nil
			if course.Over.Err() == nil { // it has terminated, and the next leader need not know of it
				t.settings = nil
			}
		case <-course.Over.Done():
			return errMoved
		case <-t.ctx.Done():
			return context.Cause(t.ctx)
		}
	}
	return err
}

func (t *telemetry) answer(to *client) error {
	if err := t.authorizeStream(to); err != nil {
		return err
	}
	t.bodyMax = to.broker.Config().MessageBytesMax
	var command pb.TelemetryCommand
	_ = proto.Unmarshal(t.settings, &command) // readSettings has tried it
	if err := to.configure(command.GetSettings()); err != nil {
		return err
	}
	if backoff := command.GetSettings().BackoffPolicy.GetExponentialBackoff(); misreadsBackoff(t.ctx) && backoff != nil {
		for _, d := range []*durationpb.Duration{backoff.Initial, backoff.Max} {
			d.Seconds, d.Nanos = d.AsDuration().Milliseconds(), 0
		}
	}
	command.Status = &pb.Status{Code: pb.Code_OK, Message: "OK"}
	encoded, err := proto.Marshal(&command)
	if err != nil {
		return err
	}
	return t.push(t.stream, pooled(encoded))
}

func (t *telemetry) relay(course Course) error {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	leader, err := t.open(ctx, course, telemetryCall)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() {
		var err error
		for err == nil {
			command := buffers.Get(0)
			if err = leader.RecvMsg(command); err == nil {
				err = t.push(t.stream, command)
			}
		}
		ended <- err
	}()
	for over, unsent := course.Over.Done(), t.settings != nil; ; {
		if unsent {
			_ = leader.SendMsg(pooled(t.settings)) // RecvMsg says why it has failed
		}
		select {
		case t.settings = <-t.arrivals:
			unsent = true
		case <-over:
			over, unsent = nil, false
			cancel()
		case err := <-ended:
			if code := status.Code(err); code == codes.InvalidArgument || code == codes.Unauthenticated {
				return err
			}
			return notRelayed(err)
		}
	}
}

func (c *client) listen(questions chan *[]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.questions = questions
}

func (c *client) stopListening(questions chan *[]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.questions == questions {
		c.questions = nil
	}
	for len(questions) > 0 {
		c.room.Give(len(*<-questions))
	}
}
