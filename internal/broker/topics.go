package broker

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/state"
)

const (
	permReadWrite = state.PermRead | state.PermWrite
	permAll       = permReadWrite | state.PermInherit
	singleTag     = "SINGLE_TAG"
)

// builtinTopics have a route without being stored, because settings decide whether they exist. All but the
// template are stored on their first send.
func builtinTopics(c config.Config) map[string]*state.Topic {
	topics := map[string]*state.Topic{}
	add := func(enabled bool, name string, queues int, perm int32) {
		if enabled {
			topics[name] = &state.Topic{Name: name, ReadQueues: int32(queues), WriteQueues: int32(queues), Perm: perm, FilterType: singleTag}
		}
	}
	add(c.ClusterTopic, c.ClusterName, 16, permReadWrite)
	add(c.BrokerTopic, c.BrokerName, 1, permReadWrite)
	add(c.TraceTopic, c.TraceTopicName, 1, permReadWrite)
	add(true, c.ClusterName+replyTopicSuffix, 1, permReadWrite)
	add(c.AutoCreateTopics, templateTopic, c.DefaultQueues, permAll)
	return topics
}

// Route returns the topic as clients should see it: built-in ones count, and brokerPermission applies.
func (b *Broker) Route(name string) (*state.Topic, bool) {
	topic := b.topic(name)
	if allowed := int32(b.Config().Permission) | state.PermInherit; topic != nil && topic.Perm&^allowed != 0 {
		limited := *topic
		limited.Perm &= allowed
		topic = &limited
	}
	return topic, topic != nil
}

// topic returns a stored or built-in topic, or nil. An unstored one has id 0, whose queues are all empty.
func (b *Broker) topic(name string) *state.Topic {
	return cmp.Or(b.state.Topic(name), b.builtin()[name])
}

// unstoredQueues returns the keys under which pulls wait for a built-in topic's first send.
func (b *Broker) unstoredQueues() (keys []state.QueueKey) {
	for name, topic := range b.builtin() {
		for id := int32(len(keys)); name != templateTopic && id < topic.ReadQueues; id++ {
			keys = append(keys, state.QueueKey{ID: id})
		}
	}
	return keys
}

// Topics returns the stored topics, by name.
func (b *Broker) Topics() []*state.Topic { return b.state.Topics() }

// BuiltinNames returns the topics that settings offer, whether or not they are stored.
func (b *Broker) BuiltinNames() []string { return slices.Sorted(maps.Keys(b.builtin())) }

// BuiltinTopics returns the topics that have a route but are not stored, by name.
func (b *Broker) BuiltinTopics() (topics []*state.Topic) {
	builtin := b.builtin()
	for _, name := range slices.Sorted(maps.Keys(builtin)) {
		if b.state.Topic(name) == nil {
			topics = append(topics, builtin[name])
		}
	}
	return topics
}

// TopicChange creates or updates a topic. Its attributes are merged into those that the topic already has.
type TopicChange struct {
	state.Topic
	RemoveAttributes []string
}

// PutTopic makes one TopicChange.
func (b *Broker) PutTopic(t state.Topic, removeAttributes []string) (*state.Topic, error) {
	changes := []TopicChange{{t, removeAttributes}}
	if err := b.PutTopics(changes); err != nil {
		return nil, err
	}
	return &changes[0].Topic, nil
}

// PutTopics takes the changes over, and makes them as putAll does.
func (b *Broker) PutTopics(changes []TopicChange) error {
	return putAll(b, b.meter.TopicPuts, changes, func(c *TopicChange) error {
		c.FilterType = cmp.Or(c.FilterType, singleTag)
		return cmp.Or(CheckTopic(&c.Topic), b.checkArchiveAttributes(&c.Topic))
	}, func(d decision, c *TopicChange) error {
		attributes := map[string]string{}
		if existing := d.topics[c.Name]; existing != nil {
			maps.Copy(attributes, existing.Attributes)
		}
		maps.Copy(attributes, c.Attributes)
		maps.DeleteFunc(attributes, func(name, _ string) bool { return slices.Contains(c.RemoveAttributes, name) })
		if c.Attributes = nil; len(attributes) > 0 {
			c.Attributes = attributes
		}
		_, err := b.putTopic(d, &c.Topic)
		return err
	})
}

// CheckTopic says why no topic that users make can have these settings.
func CheckTopic(t *state.Topic) error {
	if err := checkAttributes(t.Attributes); err != nil {
		return err
	}
	switch {
	case min(t.ReadQueues, t.WriteQueues) < 0 || t.Queues() < 1 || t.Queues() > state.QueuesPerTopicMax:
		return refuse(Invalid, "a topic has 1 to %d queues, not %d to read and %d to write", state.QueuesPerTopicMax, t.ReadQueues, t.WriteQueues)
	case t.Perm&^permAll != 0:
		return refuse(Invalid, "the permission %d is not a sum of 4 (read), 2 (write) and 1 (inherit)", t.Perm)
	case t.FilterType != singleTag && t.FilterType != "MULTI_TAG":
		return refuse(Invalid, "the filter type %.40q is neither SINGLE_TAG nor MULTI_TAG", t.FilterType)
	}
	for name, value := range t.Attributes {
		if err := checkTopicAttribute(name, value); err != nil && !isArchiveAttribute(name) {
			return err
		}
	}
	return CheckTopicName(t.Name)
}

// putTopic gives t its id and takes it over.
func (b *Broker) putTopic(d decision, t *state.Topic) (*topicView, error) {
	topic, count := d.topics[t.Name], d.queueCount+int(t.Queues())
	if topic != nil {
		t.ID, count = topic.ID, count-int(topic.Queues())
		if reflect.DeepEqual(t, topic.Topic) {
			return topic, nil
		}
	}
	if count > b.Config().QueuesMax && count > d.queueCount {
		return nil, refuse(Invalid, "topic %s would bring the broker to %d queues, and maxQueues is %d", t.Name, count, b.Config().QueuesMax)
	}
	if topic == nil {
		d.LastID++
		t.ID, topic = state.TopicID(d.LastID), new(topicView)
		d.topics[t.Name], d.topicsByID[t.ID] = topic, topic
	}
	topic.Topic, topic.compacts, d.queueCount = t, compacts(t), count
	d.add(state.TopicRecord(t))
	return topic, nil
}

// topicForSend returns what a send to a missing topic would create, if it may.
func (b *Broker) topicForSend(d decision, s *Send) (*state.Topic, error) {
	name := string(s.Topic)
	if err := CheckTopicName(name); err != nil {
		return nil, err
	}
	if builtin := b.builtin()[name]; builtin != nil {
		return new(*builtin), nil
	}
	if !b.Config().AutoCreateTopics {
		return nil, refuse(NoTopic, "there is no topic %q: create it, or turn on autoCreateTopicEnable", name)
	}
	template := b.builtin()[string(s.DefaultTopic)]
	if stored := d.topics[string(s.DefaultTopic)]; stored != nil {
		template = stored.Topic
	}
	if template == nil || template.Perm&state.PermInherit == 0 {
		return nil, refuse(NoTopic, "there is no topic %q, and %.127q cannot be its template", name, s.DefaultTopic)
	}
	queues := template.WriteQueues
	if s.DefaultQueues > 0 {
		queues = min(queues, s.DefaultQueues)
	}
	return &state.Topic{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: template.Perm &^ state.PermInherit, FilterType: template.FilterType}, nil
}

// DeleteTopic removes a topic with its messages, parked ones too, and every group's positions, locks, leases and
// consume mode in it.
func (b *Broker) DeleteTopic(name string) (existed bool, err error) {
	if err := b.checkArchived(name); err != nil {
		return true, err
	}
	var gone []state.TopicID
	err = b.seq.decide(func(d decision) error {
		if existed = d.topics[name] != nil; !existed && b.builtin()[name] != nil {
			return refuse(Forbidden, "topic %s is built in: a setting turns it off", name)
		}
		suffix := popRetrySeparator + name
		gone = d.deleteTopics(func(other string) bool { return other == name || strings.HasSuffix(other, suffix) })
		b.forgetModes(d, name)
		return nil
	})
	b.afterDeletion(gone)
	return existed, err
}

func (d decision) deleteTopics(chosen func(name string) bool) (gone []state.TopicID) {
	for name, topic := range d.topics {
		if chosen(name) {
			gone, d.queueCount = append(gone, topic.ID), d.queueCount-int(topic.Queues())
			delete(d.topics, name)
			delete(d.topicsByID, topic.ID)
		}
	}
	slices.Sort(gone)
	for _, id := range gone {
		d.forgetClaims(func(c state.Claim) bool { return c.Queue.Topic == id })
		d.add(&state.Record{Kind: state.KindDeleteTopic, Queue: state.QueueKey{Topic: id}})
	}
	return gone
}

// afterDeletion ends what waits on topics that are gone.
func (b *Broker) afterDeletion(gone []state.TopicID) {
	for _, id := range gone {
		b.wakeTopic(id)
		if b.state.TopicByID(id) == nil {
			b.alarms.forget(func(c state.Claim) bool { return c.Queue.Topic == id })
		}
	}
}

func (b *Broker) wakeTopic(id state.TopicID) {
	b.held.wakeTopic(id)
	b.pops.wakeWhere(func(c state.Claim) bool { return c.Queue.Topic == id })
}

// describe names a queue for an error's text.
func (b *Broker) describe(q state.QueueKey) Queue {
	if topic := b.state.TopicByID(q.Topic); topic != nil {
		return Queue{topic.Name, q.ID}
	}
	return Queue{ID: q.ID}
}
