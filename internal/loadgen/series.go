package loadgen

import (
	"context"
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/wire"
)

// seriesInFlight is as many as the broker queues for one connection.
const seriesInFlight = 256

// series is the workload that makes a numbered run of requests with one code, each once.
type series struct {
	code   int32
	count  int
	fields func(b *wire.Builder, number int)
	check  func(reply *wire.Frame, number int) error // may be nil

	next    int
	numbers [seriesInFlight]int // by slot
}

// run fails if any request is refused.
func (s *series) run(ctx context.Context, broker string) error {
	result, err := plan{broker: broker, slots: seriesInFlight, workload: func([]int) workload { return s }}.run(ctx)
	if err == nil && result.Failed() > 0 {
		err = fmt.Errorf("the broker refused requests: %v", result.Failures)
	}
	return err
}

func (s *series) request(buf []byte, slot int, opaque int32, _ time.Time) []byte {
	if s.next == s.count {
		return buf
	}
	b := wire.Begin(buf, wire.Head{Code: s.code, Opaque: opaque})
	s.fields(&b, s.next)
	s.numbers[slot], s.next = s.next, s.next+1
	return b.End(0)
}

func (s *series) accept(slot int, reply *wire.Frame) (int64, error) {
	if s.check == nil {
		return 1, nil
	}
	return 1, s.check(reply, s.numbers[slot])
}

func (*series) refuse(int) {}

func checkOffset(reply *wire.Frame, want int64) error {
	text, _ := reply.Field("offset")
	if got, ok := wire.ParseInt(text); !ok || got != want {
		return fmt.Errorf("the offset is %q in place of %d", text, want)
	}
	return nil
}
