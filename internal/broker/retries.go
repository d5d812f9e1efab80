package broker

import (
	"cmp"
	"strings"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

const (
	defaultRetryMax = 16
	// firstRetryLevel is the delay level of a message's first retry. Each later one takes the next.
	firstRetryLevel = 3
)

// spentOnRetry are the properties that described an earlier wait or delivery.
var spentOnRetry = []string{
	message.PropertyDelayLevel, message.PropertyDelaySeconds, message.PropertyDelayMillis, message.PropertyDeliverAt, message.PropertyDue,
	message.PropertyParkedAt, message.PropertyReleasedAt, message.PropertyRealTopic, message.PropertyRealQueue, message.PropertyFirstPop,
}

// retryMax returns how often a group's message is delivered again before it is a dead letter.
func retryMax(group *state.Group) int32 {
	if group == nil || group.RetryMax < 0 {
		return defaultRetryMax
	}
	return group.RetryMax
}

// SendBack is a consumer's word that it has failed on a message.
type SendBack struct {
	Group         string
	Address       message.Address
	DelayLevel    int32 // 0 backs off by the number of retries, and below 0 gives up at once
	MaxReconsumes int32 // below 0, the group's
}

// SendBack accepts a failed message for a retry or as a dead letter, and is then replied to exactly once, or
// refuses it. It may read the disk.
func (w *Writer) SendBack(s SendBack, token uint64) error {
	b := w.broker
	if err := cmp.Or(b.checkWritable(), b.seq.checkServing(), b.space.Critical()); err != nil {
		return err
	}
	l := newLoader(b)
	defer l.release()
	m, q, err := l.byAddress(s.Address)
	if err != nil {
		return err
	} else if q.Parks() {
		return refuse(Invalid, "the message at address %d is parked, so no consumer can have failed on it", s.Address)
	}
	failed, now := l.draft(failedCopy(m)), b.now()
	d, err := b.seq.begin(writeBacklogBytesMax)
	if err != nil {
		return err
	}
	w.unflushed = true
	group, err := b.useGroup(d, s.Group)
	if s.MaxReconsumes < 0 {
		s.MaxReconsumes = retryMax(group)
	}
	switch {
	case err != nil || group.RetryQueues == 0: // the group has asked for failed messages to be dropped
	case s.DelayLevel < 0 || m.Reconsumes >= s.MaxReconsumes:
		err = b.deadLetter(d, group.Name, &failed, now.UnixMilli())
	default:
		level := cmp.Or(int64(s.DelayLevel), firstRetryLevel+int64(max(m.Reconsumes, 0)))
		err = b.retry(d, group, &failed, level)
	}
	if err != nil {
		b.seq.end(nil)
		return err
	}
	b.seq.end(&waiter{to: w.to, token: token})
	return nil
}

// failedCopy counts a failure, and notes where the message first lay.
func failedCopy(m message.Message) message.Message {
	topic, id := m.Properties.Get(message.PropertyRetryTopic), m.Properties.Get(message.PropertyOriginID)
	// An application that sends a retried message on to another topic leaves these in it.
	if !IsGroupTopic(string(m.Topic)) || topic == nil {
		topic = m.Topic
	}
	if !IsGroupTopic(string(m.Topic)) || id == nil {
		id = message.AppendID(nil, m.StoreHost, m.Address)
	}
	m.Properties = m.Properties.Without(spentOnRetry...).With(message.PropertyRetryTopic, string(topic), message.PropertyOriginID, string(id))
	m.Reconsumes, m.Prepared = max(m.Reconsumes, m.Reconsumes+1), 0
	return m
}

func (b *Broker) retry(d decision, group *state.Group, m *draft, level int64) error {
	topic, err := b.groupTopic(d, retryPrefix+group.Name, group.RetryQueues)
	if err != nil {
		return err
	}
	now := b.now()
	m.Topic, m.Queue = []byte(topic.Name), int32(m.Address%message.Address(max(topic.ReadQueues, 1)))
	m.Properties = m.Properties.With(message.PropertyDelayLevel, decimal(min(level, int64(len(b.Config().DelayLevels)))),
		message.PropertyRealTopic, topic.Name, message.PropertyRealQueue, decimal(int64(m.Queue)))
	timer := waitForLevel(level, now, b.Config().DelayLevels).item()
	d.store(topic, m, timer, now.UnixMilli())
	b.countParked(topic, timer, now.UnixMilli())
	b.failedIn(d, group.Name, m.Properties, topic).SentBack.Add(1)
	return nil
}

func (b *Broker) deadLetter(d decision, group string, m *draft, now int64) error {
	topic, err := b.groupTopic(d, DeadLetterTopic(group), 1)
	if err == nil {
		m.Topic, m.Queue = []byte(topic.Name), 0
		d.store(topic, m, state.Item{}, now)
		b.failedIn(d, group, m.Properties, topic).DeadLetters.Add(1)
	}
	return err
}

// groupTopic returns one of a group's own topics, and creates it if need be, whatever autoCreateTopicEnable says.
func (b *Broker) groupTopic(d decision, name string, queues int32) (*topicView, error) {
	if topic := d.topics[name]; topic != nil {
		return topic, nil
	}
	return b.putTopic(d, &state.Topic{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: permReadWrite, FilterType: singleTag})
}

// asDeadLetter returns the send that replaces one to a retry topic, if its message is to be retried no more.
// Clients send so when a send-back fails. A group that holds a lock consumes in order, and has done its own retries.
func (b *Broker) asDeadLetter(s *Send) *Send {
	name := strings.TrimPrefix(string(s.Topic), retryPrefix)
	group := b.state.Group(name)
	if group == nil || s.Reconsumes <= cmp.Or(max(s.MaxReconsumes, 0), retryMax(group)) && !b.holdsLock(group.ID) {
		return nil
	}
	dead := *s
	dead.Topic, dead.Queue, dead.deadLetter = []byte(DeadLetterTopic(name)), 0, true
	dead.Properties, dead.SysFlag = s.Properties.Without(spentOnRetry...), s.SysFlag&^message.FlagTransaction
	return &dead
}
