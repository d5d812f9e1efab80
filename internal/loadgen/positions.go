package loadgen

import (
	"context"
	"fmt"
	"strconv"

	"github.com/varvemq/varve/internal/wire"
)

// Positions is those of many consumer groups in each queue of one topic. All are at offset 0 or 1, so no queue may be empty.
type Positions struct {
	Broker         string // host:port
	Topic          string
	Queues, Groups int
}

func (p Positions) fields(b *wire.Builder, number int) {
	b.String("consumerGroup", Group+"-"+strconv.Itoa(number/p.Queues))
	b.String("topic", p.Topic)
	b.Int("queueId", int64(number%p.Queues))
}

func (p Positions) offset(number int) int64 { return int64(number/p.Queues+number%p.Queues) % 2 }

// Commit commits each of them, which creates the groups.
func (p Positions) Commit(ctx context.Context) error {
	commits := series{code: wire.CodeCommitPosition, count: p.Groups * p.Queues, fields: func(b *wire.Builder, number int) {
		p.fields(b, number)
		b.Int("commitOffset", p.offset(number))
	}}
	return commits.run(ctx, p.Broker)
}

// Check fails unless the broker has what Commit gave it.
func (p Positions) Check(ctx context.Context) error {
	queries := series{code: wire.CodeQueryPosition, count: p.Groups * p.Queues}
	queries.fields = func(b *wire.Builder, number int) {
		p.fields(b, number)
		b.String("setZeroIfNotFound", "false")
	}
	queries.check = func(reply *wire.Frame, number int) error {
		if err := checkOffset(reply, p.offset(number)); err != nil {
			return fmt.Errorf("the position of group %d in queue %d: %w", number/p.Queues, number%p.Queues, err)
		}
		return nil
	}
	return queries.run(ctx, p.Broker)
}
