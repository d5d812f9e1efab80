package archive

import (
	"context"
	"fmt"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	readMessagesMax = 1024
	readBytesMax    = 256 << 10
)

// Source reads the broker's messages as rows, from any layer. It is for one goroutine, and worth reusing.
type Source struct {
	reader *reader.Reader
	broker string
	batch  reader.Batch
	copied []byte
	maker  rows.Maker
}

// ReadError says that the broker cannot give a queue's next message. Its cause may be reader.ErrNotFound, if the
// message has expired or its topic is gone; reader.ErrUnreachable; or disk.ErrCorrupt.
type ReadError struct {
	Queue int32
	Cause error
}

func (e *ReadError) Error() string { return fmt.Sprintf("queue %d: %v", e.Queue, e.Cause) }
func (e *ReadError) Unwrap() error { return e.Cause }

// Rows visits the live messages of a span in order. A row is valid until visit returns, which may take its time:
// no segment is pinned meanwhile. next is the first offset not dealt with. An error is visit's, ctx's or a *ReadError.
func (s *Source) Rows(ctx context.Context, span state.Span, visit func(*rows.Row) error) (next int64, err error) {
	var m message.Message
	for next = span.From; next < span.To; {
		if err := ctx.Err(); err != nil {
			return next, err
		}
		end, err := s.copy(span.Queue, next, span.To)
		for rest := s.copied; len(rest) > 0 && err == nil; {
			if rest, err = m.Decode(rest); err != nil {
				break
			}
			from := rows.Source{Broker: s.broker, TopicID: int64(span.Queue.Topic), Epoch: broker.EpochOf(m.Address)}
			if err := visit(s.maker.Row(from, &m)); err != nil {
				return m.Offset, err
			}
			next = m.Offset + 1
		}
		if err != nil {
			return next, &ReadError{span.Queue.ID, err}
		}
		next = end
	}
	return next, nil
}

func (s *Source) copy(q state.QueueKey, from, to int64) (next int64, err error) {
	defer s.batch.Release()
	s.copied = s.copied[:0]
	read, err := s.reader.Read(reader.Query{Queue: q, Offset: from, End: to, MessagesMax: readMessagesMax, BytesMax: readBytesMax, Nearest: true}, &s.batch)
	if err != nil {
		return from, err
	} else if read.Next == from {
		return from, fmt.Errorf("offset %d: %w", from, reader.ErrNotFound)
	}
	return read.Next, disk.Guarded(func() {
		for _, encoded := range s.batch.Messages {
			s.copied = append(s.copied, encoded...)
		}
	})
}
