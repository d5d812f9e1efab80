package grpcapi

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
)

const dialPatience = time.Second

// errNotHere tells the node that relays a call that it was not carried out. A call is never passed on twice.
var errNotHere = status.Error(codes.Aborted, "it does not lead, or is stopping")

var anyStream = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// link carries one connection's calls to the leader of one course. It ends with that connection, so the leader
// learns that a client is gone just as if it were its own.
type link struct {
	*grpc.ClientConn
	course context.Context
}

func (c *connection) linkTo(course Course) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil && c.link.course == course.Over {
		return c.link, nil
	}
	conn, err := grpc.NewClient("passthrough:///leader",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return c.port.node.Dial(ctx, course.Leader, c.guest)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithIdleTimeout(0), grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: dialPatience, Backoff: backoff.Config{BaseDelay: 2 * retryPause, Multiplier: 1, MaxDelay: 2 * retryPause}}),
		grpc.WithStaticStreamWindowSize(streamWindowBytes), grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)
	if err != nil {
		return nil, err
	}
	go func() {
		defer conn.Close()
		select {
		case <-course.Abandoned.Done():
		case <-c.life.Done():
		}
	}()
	c.link = &link{conn, course.Over}
	return c.link, nil
}

// open begins a call to the leader, with the headers of the one in ctx. If it fails, nothing was sent.
func (c *connection) open(ctx context.Context, course Course, name string) (grpc.ClientStream, error) {
	l, err := c.linkTo(course)
	if err != nil {
		return nil, err
	}
	headers := metadata.MD{headerClientID: {header(ctx, headerClientID)}, headerLanguage: {languageOf(ctx)}}
	headers.Set(headerVersion, releaseOf(ctx))
	if name == recallCall {
		headers.Set(auth.HeaderVoucher, header(ctx, auth.HeaderVoucher))
	}
	stream, err := l.NewStream(withCredentials(metadata.NewOutgoingContext(ctx, headers)), anyStream, "/"+pb.Service+"/"+name)
	if err != nil {
		return nil, notRelayed(err)
	}
	return stream, nil
}

func notRelayed(cause error) error {
	return &broker.Error{Kind: broker.NotLeader, Text: status.Convert(cause).Message()}
}

// relay has the leader answer a call.
func (c *call) relay() error {
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	if c.method.waits {
		if !c.Take(0) {
			return refuse(pb.Code_TOO_MANY_REQUESTS, "the answers to earlier receives are still on their way")
		}
		defer context.AfterFunc(c.course.Over, cancel)()
		defer context.AfterFunc(c.port.stopping, cancel)()
	}
	leader, err := c.open(ctx, c.course, c.method.name)
	if err != nil {
		return err
	}
	_ = leader.SendMsg(pooled(c.request)) // RecvMsg says why either has failed
	_ = leader.CloseSend()
	for err == nil {
		answer := buffers.Get(0)
		if err = leader.RecvMsg(answer); err != nil {
			buffers.Put(answer)
		} else {
			err = c.sendPart(answer)
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case c.streamed && !c.method.waits: // only the end of the stream is missing
		return nil
	case c.streamed:
		return status.Error(codes.Unavailable, "the leader was lost in the middle of its answer")
	case status.Code(err) == codes.Aborted || !c.method.stores:
		return notRelayed(err)
	}
	return refuse(pb.Code_INTERNAL_SERVER_ERROR, "the leader did not answer, so the message may or may not be stored: %s", status.Convert(err).Message())
}
