package broker

import (
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// Redrive gives the dead letters at these offsets back to their group, and to no other, with their retries
// restored. Each is given back once: it returns the offsets that this call gave, also beside an error.
func (b *Broker) Redrive(group string, offsets []int64) (given []int64, err error) {
	if err := b.seq.confirm(nil); err != nil {
		return nil, err
	}
	topic := b.state.Topic(DeadLetterTopic(group))
	if b.state.Group(group) == nil {
		return nil, errNoGroup(group)
	} else if topic == nil {
		return nil, refuse(NotFound, "group %s has no dead letters", group)
	}
	l := newLoader(b)
	defer l.release()
	for len(offsets) > 0 && err == nil {
		var some []int64
		var done int
		_, err = b.Await(func(w *Writer) error {
			return b.withAgenda(state.Claim{Queue: state.QueueKey{Topic: topic.ID}}, func(a *agenda) (err error) {
				some, done, err = b.redriveSome(a, l, group, offsets[:min(len(offsets), roundItemsMax)], &waiter{to: w.to})
				return err
			})
		})
		if offsets = offsets[done:]; err == nil {
			given = append(given, some...)
		}
	}
	b.pops.wakeWhere(everyClaim) // a pop that began before its group had a topic for redriven messages does not wait on it
	return given, err
}

func (b *Broker) redriveSome(a *agenda, l *loader, groupName string, offsets []int64, w *waiter) (given []int64, done int, err error) {
	if err := b.space.Refusal(); err != nil {
		return nil, 0, err
	}
	var copies []draft
	seen := map[int64]bool{}
	for l.reset(); done < len(offsets) && l.bytes() < roundBytesMax; done++ {
		offset := offsets[done]
		if item, err := a.item(offset); err != nil {
			return nil, 0, err
		} else if item.Status == state.Redriven || seen[offset] {
			continue
		}
		m, err := l.at(a.claim.Queue, offset)
		if err != nil {
			return nil, 0, err
		}
		m.Topic = []byte(retryPrefix + groupName)
		if origin := string(m.Properties.Get(message.PropertyRetryTopic)); b.popsNow(groupName, origin, &m) {
			m.Topic = []byte(PopRetryTopic(groupName, origin))
		}
		m.Reconsumes = 0
		copies, given, seen[offset] = append(copies, l.draft(returnedCopy(m))), append(given, offset), true
	}
	return given, done, a.decide(w, func(d decision) error {
		if err := b.openReturnTopics(d, groupName, copies); err != nil {
			return err
		}
		now := b.now().UnixMilli()
		for i := range copies {
			address := d.store(d.topics[string(copies[i].Topic)], &copies[i], state.Item{}, now)
			a.replace(d, entry{offset: given[i]}, state.Item{Status: state.Redriven, Time: now, Ref: int64(address)})
		}
		return nil
	})
}

func returnedCopy(m message.Message) message.Message {
	m.Queue, m.Prepared, m.Properties = 0, 0, m.Properties.Without(spentOnRetry...)
	return m
}

// openReturnTopics creates the group's topics that the copies name. It comes first, so that a refusal stores none.
func (b *Broker) openReturnTopics(d decision, groupName string, copies []draft) error {
	group := d.groups[groupName]
	if group == nil {
		return errNoGroup(groupName)
	}
	for i := range copies {
		name, queues := string(copies[i].Topic), int32(1)
		if d.topics[name] != nil {
			continue
		} else if name == RetryTopic(groupName) {
			queues = max(group.RetryQueues, 1)
		}
		topic, err := b.groupTopic(d, name, queues)
		if err != nil {
			return err
		}
		// With a position there, the copies count as the group's lag.
		d.add(claimRecord(state.KindPopped, state.Claim{Group: group.ID, Queue: state.QueueKey{Topic: topic.ID}}, 0))
	}
	return nil
}

// popsNow reports whether a group would find a dead letter by popping. Without a mode of its own, the group is
// taken to consume as it did when it gave the message up.
func (b *Broker) popsNow(groupName, topic string, dead *message.Message) bool {
	group := b.state.Group(groupName)
	if group == nil || b.state.Topic(topic) == nil {
		return false
	} else if mode, set := group.Modes[topic]; set {
		return mode.Pop
	}
	return dead.Properties.Get(message.PropertyFirstPop) != nil
}
