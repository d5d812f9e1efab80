package grpcapi

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/varvemq/varve/internal/grpcapi/pb"
)

const (
	// prefixBytes come before each message of a stream: whether it is compressed, and its size.
	prefixBytes = 5
	// turnPause is how often a large request looks for room.
	turnPause = 5 * time.Millisecond
)

// requestSource is the stream beneath RecvMsg, which would take a request's memory before its size could be checked.
type requestSource interface {
	ReadMessageHeader(prefix []byte) error
	Read(n int) (mem.BufferSlice, error)
}

var (
	errCompressed = status.Error(codes.Unimplemented, "gRPC's own compression is not supported")
	errOneRequest = status.Error(codes.InvalidArgument, "this call takes one request")
)

func (p *Port) sendBytesMax() int { return p.config.MessageBytesMax + requestSlackBytes }

// read takes a stream's next request into a buffer with room for a prefix, or returns io.EOF. If it is the only one, the end
// of the stream is read too, since gRPC resets a stream that is answered before that.
func (c *connection) read(ctx context.Context, into *[]byte, limit int, only bool) error {
	from, prefix := grpc.ServerTransportStreamFromContext(ctx).(requestSource), (*into)[:prefixBytes]
	if err := from.ReadMessageHeader(prefix); err != nil {
		return err
	} else if prefix[0] != 0 {
		return errCompressed
	}
	size := int(binary.BigEndian.Uint32(prefix[1:]))
	var refusal error
	switch {
	case size > c.port.sendBytesMax():
		return status.Errorf(codes.ResourceExhausted, "the request has %d bytes, and maxMessageSize allows %d", size, c.port.sendBytesMax())
	case size > limit:
		refusal = refuse(pb.Code_PAYLOAD_TOO_LARGE, "the request has %d bytes, and the limit for any but a send is %d", size, limit)
		for ; size > streamWindowBytes; size -= streamWindowBytes {
			if err := readBytes(from, into, streamWindowBytes); err != nil {
				return err
			}
		}
	case size > streamWindowBytes: // a smaller one is in memory whether it is read or not
		if err := c.awaitTurn(ctx, size); err != nil {
			return err
		}
		defer c.endTurn(size)
		defer c.closeIfStalled().Stop()
	}
	err := readBytes(from, into, size)
	if err == nil && only {
		err = readEnd(from, into)
	}
	if err != nil {
		return err
	} else if refusal != nil {
		*into = (*into)[:0]
	}
	return refusal
}

// readBytes leaves room for readEnd.
func readBytes(from requestSource, into *[]byte, size int) error {
	data, err := from.Read(size)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return status.Error(codes.InvalidArgument, "the request is cut short")
	} else if err != nil {
		return err
	}
	defer data.Free()
	*into = slices.Grow((*into)[:0], size+1)[:size]
	data.CopyTo(*into)
	return nil
}

func readEnd(from requestSource, after *[]byte) error {
	size := len(*after)
	if err := from.ReadMessageHeader((*after)[size : size+1]); !errors.Is(err, io.EOF) {
		return cmp.Or(err, errOneRequest)
	}
	return nil
}

// awaitTurn waits until a large request may arrive.
func (c *connection) awaitTurn(ctx context.Context, size int) error {
	select {
	case c.reads <- struct{}{}:
	case <-ctx.Done():
		return status.FromContextError(ctx.Err()).Err()
	}
	for !c.port.arrivingBytes.take(size, c.port.bytesMax()) {
		select {
		case <-time.After(turnPause):
		case <-ctx.Done():
			<-c.reads
			return status.FromContextError(ctx.Err()).Err()
		}
	}
	return nil
}

func (c *connection) endTurn(size int) {
	c.port.arrivingBytes.give(size)
	<-c.reads
}
