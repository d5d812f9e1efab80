package broker

import (
	"math"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// Bounds describes what a queue holds. The times are 0 while it is empty.
type Bounds struct {
	Min, Max               int64 // the oldest offset, and the next to be written
	OldestTime, NewestTime int64
}

func (b *Broker) queueKey(q Queue) (state.QueueKey, error) {
	topic := b.topic(q.Topic)
	if topic == nil {
		return state.QueueKey{}, errNoTopic(q.Topic)
	}
	return state.QueueKey{Topic: topic.ID, ID: q.ID}, checkQueue(topic, q.ID, topic.Queues())
}

// catchUp lets a look-up see every send answered before it, which in some modes may not be applied yet.
func (b *Broker) catchUp() error {
	if b.seq.async || b.seq.leaderAck {
		return b.seq.settle()
	}
	return nil
}

// Bounds returns what a queue holds.
func (b *Broker) Bounds(q Queue) (Bounds, error) {
	if err := b.catchUp(); err != nil {
		return Bounds{}, err
	}
	key, err := b.queueKey(q)
	if err != nil {
		return Bounds{}, err
	}
	held := b.state.Bounds(key)
	if held.Min == held.Max {
		return Bounds{Min: held.Min, Max: held.Max}, nil
	}
	return Bounds{held.Min, held.Max, held.OldestTime, held.NewestTime}, nil
}

// OldestTime returns the store time of the oldest retained message, or 0.
func (b *Broker) OldestTime() (oldest int64) {
	b.state.EachQueue(func(_ state.QueueKey, held state.Bounds) {
		if held.Min < held.Max && (oldest == 0 || held.OldestTime < oldest) {
			oldest = held.OldestTime
		}
	})
	return oldest
}

// OffsetAt returns the first offset stored at or after a time, else the queue's end. With upper, it returns
// the last offset stored at or before it, else the queue's start.
func (b *Broker) OffsetAt(q Queue, timeMillis int64, upper bool) (int64, error) {
	if err := b.catchUp(); err != nil {
		return 0, err
	}
	key, err := b.queueKey(q)
	if err != nil {
		return 0, err
	}
	var trace reader.Trace
	defer b.reader.Report(reader.Use{Operation: reader.GetOffsetByTime, Topic: key.Topic}, &trace)
	if !upper {
		offset, err := b.reader.Tracing(&trace).Seek(key, timeMillis)
		return offset, b.readError(q, err)
	}
	offset, err := b.reader.Tracing(&trace).Seek(key, min(timeMillis, math.MaxInt64-1)+1)
	return max(offset-1, b.state.Bounds(key).Min), b.readError(q, err)
}

// MessageAt appends the message at an address to into.
func (b *Broker) MessageAt(address message.Address, into *reader.Batch) error {
	if err := b.checkReadable(); err != nil {
		return err
	}
	if err := b.catchUp(); err != nil {
		return err
	}
	var trace reader.Trace
	q, err := b.reader.Tracing(&trace).ByAddress(address, into)
	b.reader.Report(reader.Use{Operation: reader.GetMessage, Topic: q.Topic}, &trace)
	return b.addressError(address, err)
}

// TopicAt returns the topic of the message at an address, or NotFound. It reads only the index.
func (b *Broker) TopicAt(address message.Address) (string, error) {
	q, _, found, err := b.state.Resolve(address)
	if !found && err == nil && b.catchUp() == nil {
		q, _, found, err = b.state.Resolve(address)
	}
	if topic := b.state.TopicByID(q.Topic); found && topic != nil {
		return topic.Name, nil
	} else if err != nil {
		return "", b.readError(Queue{}, err)
	} else if err := b.seq.checkServing(); err != nil {
		return "", err
	}
	return "", refuse(NotFound, "no retained message has the address %d", address)
}

// OnlyInTier reports whether a send-back, a recall or the end of a transaction would wait for the tier to read its message.
func (b *Broker) OnlyInTier(address message.Address) bool {
	if b.config.Tier.URL == "" {
		return false
	}
	q, offset, found, _ := b.state.Resolve(address) // the request itself meets any failure
	if bounds := b.state.Bounds(q); !found || offset >= bounds.Hot || offset < bounds.Min {
		return false
	}
	piece, found, _ := b.state.PieceAfter(state.Cold, q, offset)
	return !found || piece.From > offset
}

// confirm lets a read see every write answered before it. A pair's slave reads what it has.
func (b *Broker) confirm() error {
	err := b.seq.confirm(nil)
	if KindOf(err) == NotLeader && b.replica.Standby() {
		return nil
	}
	return err
}
