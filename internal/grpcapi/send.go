package grpcapi

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/message"
)

// send stores nothing unless every message is well formed. The broker then answers for each.
func (c *call) send() error {
	var one [1]incoming
	messages, err := c.decodeSend(one[:0])
	if err != nil {
		return err
	}
	b, name := c.course.Broker, reuse(&c.topic, messages[0].topic)
	topic, exists := b.Route(name)
	if !exists {
		return errNoTopic(name)
	}
	only := b.TypeOf(name)
	for i := range messages {
		if kind := messages[i].kind; only != broker.AnyType && kind != only {
			return refuse(pb.Code_MESSAGE_PROPERTY_CONFLICT_WITH_TYPE, "topic %s has message.type=%s, and this message's type is %s", name, only, kind)
		} else if kind == broker.TransactionType {
			c.publishes(name)
		}
	}
	inflated, err := c.port.plainBodies(messages, b.Config().MessageBytesMax)
	defer c.port.requestBytes.give(inflated)
	if err != nil {
		return err
	}
	outcomes := c.write(len(messages), func(w *broker.Writer, i int) error {
		m := &messages[i]
		s := broker.Send{
			Topic: m.topic, Queue: queueOf(m.group, topic.WriteQueues), BornTime: m.bornTime, BornHost: c.guest.Client, StoreHost: c.guest.Local,
			Properties: m.properties, Body: m.body,
		}
		err := w.Send(&s, uint64(i))
		if m.kind == broker.DelayType {
			return recode(err, pb.Code_ILLEGAL_DELIVERY_TIME, broker.Illegal)
		}
		return err
	})
	if err = overall(outcomes); broker.KindOf(err) == broker.NotLeader {
		return err
	}
	c.overall = err
	c.answer.status(1, err)
	for i := range messages {
		c.describeSend(name, &messages[i], &outcomes[i])
	}
	return nil
}

func (c *call) decodeSend(messages []incoming) ([]incoming, error) {
	broken := false
	for f := (fields{rest: c.request, broken: &broken}); f.next(); {
		if f.id != 1 {
			continue
		} else if len(messages) == entriesMax {
			return nil, refuse(pb.Code_PAYLOAD_TOO_LARGE, "a send has at most %d messages", entriesMax)
		}
		var m incoming
		if len(messages) == 0 {
			m.properties = c.properties[:0]
		}
		if m.decode(f.inner()); len(messages) == 0 {
			c.properties = m.properties
		}
		switch messages = append(messages, m); {
		case broken:
		case m.refusal != nil:
			return nil, m.refusal
		case !slices.Equal(m.topic, messages[0].topic):
			return nil, refuse(pb.Code_MESSAGE_CORRUPTED, "the messages of a send must have one topic")
		}
	}
	if broken {
		return nil, errMalformed
	} else if len(messages) == 0 {
		return nil, refuse(pb.Code_MESSAGE_CORRUPTED, "the send has no message")
	}
	return messages, nil
}

// queueOf keeps a message group in one queue, whichever SDK sends it. It is a jump hash, so that adding queues
// moves as few groups as it can. Without a group, the broker picks.
func queueOf(group []byte, queues int32) int32 {
	if len(group) == 0 {
		return -1
	}
	key, chosen := xxhash.Sum64(group), int64(-1)
	for next := int64(0); next < int64(queues); {
		chosen, key = next, key*2862933555777941757+1
		next = int64(uint64(chosen+1) << 31 / (key>>33 + 1))
	}
	return int32(chosen)
}

// describeSend writes a SendResultEntry.
func (c *call) describeSend(topic string, m *incoming, o *outcome) {
	e := c.answer
	entry := e.open(2)
	e.status(1, o.err)
	e.bytes(2, m.id)
	if o.err == nil && m.kind == broker.TransactionType {
		e.bytes(3, c.port.transactionID(topic, string(m.id), o.Address, o.Offset))
	}
	if e.number(4, o.Offset); o.err == nil && o.Due != 0 {
		e.bytes(5, c.port.recallHandle(topic, m.id, o.Address))
	}
	e.close(entry)
}

// publishes lets a producer be asked about a topic that its settings do not name yet.
func (c *call) publishes(topic string) {
	from, err := c.client(c.ctx, c.course, c.clientID)
	if err != nil {
		return // another producer may be asked
	}
	from.mu.Lock()
	known := slices.Contains(from.topics, topic) || len(from.topics) >= entriesMax
	if !known {
		from.topics = append(slices.Clip(from.topics), topic)
	}
	from.mu.Unlock()
	if !known {
		_ = from.announce() // likewise
	}
}

// Check implements broker.Producer.
func (c *client) Check(half *message.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	topic := string(half.Topic)
	// A classic producer's group may happen to have the name of a topic.
	if c.questions == nil || len(c.questions) == questionsMax || string(half.Properties.Get(message.PropertyProducerGroup)) != topic {
		return false
	} else if c.caller.Load().May(auth.Pub, auth.Topic, topic) != nil {
		return false
	}
	e := (*encoder)(buffers.Get(0))
	e.status(1, nil)
	command := e.open(5)
	e.bytes(2, c.port.transactionID(topic, string(half.Properties.Get(message.PropertyUniqueKey)), half.Address, half.Offset))
	c.port.writeMessage(e, 1, half, &delivery{})
	if e.close(command); !c.room.Take(len(*e)) {
		return false
	}
	c.questions <- (*[]byte)(e)
	return true
}

func (c *call) endTransaction() error {
	var r pb.EndTransactionRequest
	if err := c.decode(&r); err != nil {
		return err
	} else if err := checkTopic(r.GetTopic().GetName()); err != nil {
		return err
	}
	end, err := c.port.parseTransactionID(r.Topic.Name, r.MessageId, r.TransactionId)
	if err == nil {
		err = c.authorizeEnd(end)
	}
	switch end.Commit = r.Resolution == pb.TransactionResolution_COMMIT; {
	case err != nil:
	case r.Resolution == pb.TransactionResolution_TRANSACTION_RESOLUTION_UNSPECIFIED: // the next check asks again
	case end.Commit || r.Resolution == pb.TransactionResolution_ROLLBACK:
		err = c.writeOne(func(w *broker.Writer) error { return w.EndTransaction(end, 0) })
	default:
		err = refuse(pb.Code_BAD_REQUEST, "the resolution %d is unknown", r.Resolution)
	}
	if err != nil {
		return recode(err, pb.Code_INVALID_TRANSACTION_ID, broker.Invalid, broker.NotFound)
	}
	return c.succeed()
}
