package loadgen

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/wire"
)

const idleConnectionsMax = 100_000

// IdleOptions describe consumers that have nothing to read.
type IdleOptions struct {
	Broker      string // host:port
	Topic       string
	Queues      int // all empty; the connections are dealt out to them
	Connections int
	Hold        time.Duration // how long the broker may hold a pull, which is then made again
}

// Idle keeps one pull waiting on each connection, until that has had the first message of its queue. It returns
// how many did, and how many pulls came back empty.
func Idle(ctx context.Context, o IdleOptions) (woken, renewed int64, err error) {
	if err := errors.Join(checkRange("queues", o.Queues, 1, QueuesMax), checkRange("connections", o.Connections, 1, idleConnectionsMax)); err != nil {
		return 0, 0, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	idlers := make([]idler, o.Connections)
	var running sync.WaitGroup
	for i := range idlers {
		conn, err := wire.Connect(ctx, &net.Dialer{Timeout: answerTimeout}, o.Broker)
		if err != nil {
			fail(fmt.Errorf("connection %d: %w", i+1, err))
			break
		}
		idlers[i] = idler{options: &o, cursor: cursor{queue: int32(i % o.Queues), asked: 1}}
		running.Go(func() {
			defer func() { _ = conn.Close() }()
			// newPipeline's read buffer is too large for thousands.
			p := pipeline{conn: conn, work: &idlers[i], emptyCodes: []int32{wire.PullNotFound}, slots: make([]slot, 1), free: []int{0}, in: make([]byte, 0, 512)}
			if err := p.run(ctx, time.Time{}); err != nil {
				fail(err)
			} else if refusals := p.result(0).Failures; len(refusals) > 0 {
				fail(fmt.Errorf("the broker refused a pull: %v", refusals))
			}
		})
	}
	running.Wait()
	for i := range idlers {
		woken, renewed = woken+idlers[i].next, renewed+idlers[i].renewed
	}
	return woken, renewed, context.Cause(ctx)
}

type idler struct {
	options *IdleOptions
	cursor
	renewed int64
}

func (i *idler) request(buf []byte, _ int, opaque int32, _ time.Time) []byte {
	if i.next > 0 || i.refused {
		return buf
	}
	return i.appendPull(buf, opaque, i.options.Topic, i.options.Hold)
}

func (i *idler) accept(_ int, reply *wire.Frame) (int64, error) {
	if reply.Code != wire.Success {
		i.renewed++
		return 0, nil
	}
	return 1, i.advance(reply, nil)
}

func (i *idler) refuse(int) { i.refused = true }
