package loadgen

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/wire"
)

const (
	spreadTopicsMax = 1 << 17
	// spreadStride is a prime above any number of queues, so a round of sends meets each once, and no neighbours in a row.
	spreadStride = 2_654_435_761
)

// Spread is many topics whose queues take sends in turn, in a scattered order. It is for one goroutine.
type Spread struct {
	broker string
	topics []string
	queues int // in each topic
	sent   int64
}

// CreateSpread creates topics whose names begin with prefix.
func CreateSpread(ctx context.Context, broker, prefix string, topics, queuesEach int) (*Spread, error) {
	if err := errors.Join(checkRange("topics", topics, 1, spreadTopicsMax), checkRange("queues", queuesEach, 1, QueuesMax)); err != nil {
		return nil, err
	}
	s := &Spread{broker: broker, queues: queuesEach}
	for i := range topics {
		s.topics = append(s.topics, prefix+strconv.Itoa(i))
	}
	creations := series{code: wire.CodePutTopic, count: topics, fields: func(b *wire.Builder, topic int) {
		for name, value := range topicFields(s.topics[topic], queuesEach) {
			b.String(name, value)
		}
	}}
	return s, creations.run(ctx, broker)
}

// Queues returns how many there are in all.
func (s *Spread) Queues() int { return len(s.topics) * s.queues }

// Sent returns how many sends it has made.
func (s *Spread) Sent() int64 { return s.sent }

// At returns where the send with a number goes, counting from 0.
func (s *Spread) At(number int64) (topic string, queue int, offset int64) {
	all := int64(s.Queues())
	at := int(number % all * spreadStride % all)
	return s.topics[at/s.queues], at % s.queues, number / all
}

// Send makes single sends over one connection, going on where the last call ended. It chooses o's broker, topic and queues.
func (s *Spread) Send(ctx context.Context, o SendOptions) (Result, error) {
	o.Broker, o.Queues, o.Connections, o.Batch, o.First = s.broker, s.queues, 1, 0, s.sent
	return o.run(ctx, o.Duration, func(one *sender, _ int) workload { return spreader{one, s} })
}

type spreader struct {
	*sender
	spread *Spread
}

func (s spreader) request(buf []byte, slot int, opaque int32, now time.Time) []byte {
	s.options.Topic, s.queue, _ = s.spread.At(s.spread.sent)
	longer := s.sender.request(buf, slot, opaque, now)
	if len(longer) > len(buf) {
		s.spread.sent++
	}
	return longer
}

// Check fails unless every queue ends just after the last send that was made to it.
func (s *Spread) Check(ctx context.Context) error {
	all := int64(s.Queues())
	ends := series{code: wire.CodeMaxOffset, count: s.Queues()}
	ends.fields = func(b *wire.Builder, number int) {
		topic, queue, _ := s.At(int64(number))
		b.String("topic", topic)
		b.Int("queueId", int64(queue))
	}
	ends.check = func(reply *wire.Frame, number int) error {
		if err := checkOffset(reply, (s.sent+all-1-int64(number))/all); err != nil {
			topic, queue, _ := s.At(int64(number))
			return fmt.Errorf("the end of queue %d of topic %q: %w", queue, topic, err)
		}
		return nil
	}
	return ends.run(ctx, s.broker)
}

// ReadBack pulls the send with a number, and fails unless it carries that number.
func (s *Spread) ReadBack(ctx context.Context, number int64) error {
	ledger, err := NewLedger(number, 1)
	if err != nil {
		return err
	}
	topic, queue, offset := s.At(number)
	one := cursor{queue: int32(queue), span: span{offset, offset + 1}, next: offset}
	pull := &puller{options: PullOptions{Topic: topic, Visit: ledger.NoteStored}, budget: newBudget(1), cursors: []cursor{one}}
	result, err := plan{broker: s.broker, slots: 1, workload: func([]int) workload { return pull }}.run(ctx)
	if faults := ledger.Faults(); err == nil && faults != (Faults{}) {
		err = fmt.Errorf("offset %d of queue %d of topic %q: %v; refusals: %v", offset, queue, topic, faults, result.Failures)
	}
	return err
}
