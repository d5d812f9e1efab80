package broker

import (
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// draft is a copy of a message, ready for the sequencer to give it a place.
type draft struct {
	message.Message
	tagHash uint32
	keys    []byte
}

func (l *loader) draft(m message.Message) draft {
	start := len(l.keys)
	l.keys = l.broker.appendKeys(l.keys, m.Properties)
	return draft{m, message.TagHash(m.Properties.Get(message.PropertyTags)), l.keys[start:]}
}

func (b *Broker) appendKeys(dst []byte, p message.Properties) []byte {
	if !b.config.KeyIndex {
		return dst
	}
	return state.AppendKeyHashes(dst, p)
}

// store appends a draft to its queue of a topic, or parks it there if timer is open. It returns the new address.
func (d decision) store(topic *topicView, m *draft, timer state.Item, now int64) message.Address {
	// A queue that the topic has lost meanwhile would never be read.
	m.Queue %= max(topic.ReadQueues, 1)
	q := state.QueueKey{Topic: topic.ID, ID: m.Queue}
	if timer.Open() {
		q.ID = state.TimerQueue
	}
	d.LastTime = max(d.LastTime, now)
	m.StoreTime = d.LastTime
	m.Offset, m.Address = d.place(topic.queue(q.ID), 1)
	d.seq.open().AddMessage(q, &m.Message, m.tagHash, m.keys)
	d.park(q, m.Offset, timer)
	return m.Address
}

// park opens the item of a message that has just been added. Nobody can know of it yet, so it needs no turn.
func (d decision) park(q state.QueueKey, offset int64, item state.Item) {
	if item.Open() {
		record := state.ItemRecord(state.Claim{Queue: q}, offset, state.Item{}, item)
		d.add(&record)
	}
}
