package state

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// TopicID and GroupID are never reused, so what is recreated under an old name starts clean.
type (
	// TopicID identifies one life of a topic.
	TopicID int64
	// GroupID identifies one life of a consumer group.
	GroupID int64
)

// Bits of Topic.Perm.
const (
	PermInherit = 1 // topics may be auto-created with this one as their template
	PermWrite   = 2
	PermRead    = 4
)

// QueuesPerTopicMax bounds a topic's read and write queue counts.
const QueuesPerTopicMax = 1 << 16

// Topic is a topic's settings. One that the store hands out is never changed.
type Topic struct {
	ID          TopicID           `json:"id"`
	Name        string            `json:"name"`
	ReadQueues  int32             `json:"readQueues"`
	WriteQueues int32             `json:"writeQueues"`
	Perm        int32             `json:"perm"`
	SysFlag     int32             `json:"sysFlag,omitempty"`
	Order       bool              `json:"order,omitempty"`
	FilterType  string            `json:"filterType,omitempty"`
	Attributes  map[string]string `json:"attributes,omitempty"`
}

// Queues returns how many queues the topic has, readable or writable.
func (t *Topic) Queues() int32 { return max(t.ReadQueues, t.WriteQueues) }

// Group is a consumer group's settings. One that the store hands out is never changed.
type Group struct {
	ID              GroupID           `json:"id"`
	Name            string            `json:"name"`
	ConsumeEnable   bool              `json:"consume"`
	BroadcastEnable bool              `json:"broadcast"`
	FromMinEnable   bool              `json:"fromMin"`
	Orderly         bool              `json:"orderly,omitempty"`
	NotifyChanges   bool              `json:"notifyChanges"`
	RetryQueues     int32             `json:"retryQueues"`
	RetryMax        int32             `json:"retryMax"`
	TimeoutMinutes  int32             `json:"timeoutMinutes"`
	SysFlag         int32             `json:"sysFlag,omitempty"`
	RetryPolicy     string            `json:"retryPolicy,omitempty"` // the client's JSON, kept as it came
	Attributes      map[string]string `json:"attributes,omitempty"`
	// Filters holds what the group last subscribed to, by topic. It serves pulls until the next heartbeat.
	Filters map[string]Filter `json:"filters,omitempty"`
	// Modes holds, by topic, how the group's clients are told to consume, where that is not the default.
	Modes map[string]Mode `json:"modes,omitempty"`
}

// Mode says whether a group pops or pulls a topic.
type Mode struct {
	Pop bool `json:"pop"`
	// SharedQueues is how many other clients' queues each client pops too. With 0 or less, each pops all.
	SharedQueues int32 `json:"sharedQueues"`
}

// Filter is a subscription's expression.
type Filter struct {
	Type       string `json:"type,omitempty"`
	Expression string `json:"expression"`
}

type topicState struct {
	*Topic
	queues   queueTable
	archived bool // some of them
}

// TopicRecord returns the record that creates or updates t.
func TopicRecord(t *Topic) *Record { return &Record{Kind: KindPutTopic, Data: mustJSON(t)} }

// GroupRecord returns the record that creates or updates g.
func GroupRecord(g *Group) *Record { return &Record{Kind: KindPutGroup, Data: mustJSON(g)} }

func mustJSON(plain any) []byte {
	data, err := json.Marshal(plain)
	if err != nil {
		panic(err) // strings, numbers and booleans always encode
	}
	return data
}

func (s *Store) rememberTopic(data []byte) (TopicID, error) {
	topic := new(Topic)
	if err := json.Unmarshal(data, topic); err != nil {
		return 0, fmt.Errorf("decoding a topic: %w", err)
	}
	if s.topics[topic.ID] == nil {
		s.topics[topic.ID] = new(topicState)
	}
	s.topics[topic.ID].Topic, s.topicNames[topic.Name] = topic, topic
	s.marks.LastID = max(s.marks.LastID, int64(topic.ID))
	return topic.ID, nil
}

func (s *Store) rememberGroup(data []byte) (GroupID, error) {
	group := new(Group)
	if err := json.Unmarshal(data, group); err != nil {
		return 0, fmt.Errorf("decoding a group: %w", err)
	}
	s.groups[group.ID], s.groupNames[group.Name] = group, group
	s.marks.LastID = max(s.marks.LastID, int64(group.ID))
	return group.ID, nil
}

func (s *Store) putTopic(data []byte) error {
	id, err := s.rememberTopic(data)
	if err != nil {
		return err
	}
	return s.writes().Set(idKey(prefixTopic, id), data, nil)
}

func (s *Store) putGroup(data []byte) error {
	id, err := s.rememberGroup(data)
	if err != nil {
		return err
	}
	return s.writes().Set(idKey(prefixGroup, id), data, nil)
}

func (s *Store) deleteTopic(id TopicID) error {
	topic := s.topics[id]
	if topic == nil {
		return fmt.Errorf("there is no topic %d to delete", id)
	}
	for q := range topic.queues.all {
		q.unsaved = false // Save must not bring its keys back
	}
	s.knownHot.Store(nil)
	delete(s.topics, id)
	delete(s.topicNames, topic.Name)
	s.orderSweep(true)
	return errors.Join(
		s.deleteExtentsOf(id),
		s.deleteBlocksOf(topic),
		s.deleteAll(idKey(prefixDead, id)),
		s.deleteAll(idKey(prefixCompacted, id)),
		s.deleteAll(idKey(prefixGivenUp, id)),
		s.deleteClaimsOn(id),
		s.clearAgendas(func(c Claim) bool { return c.Queue.Topic == id }),
		s.deleteAll(binary.BigEndian.AppendUint64(idKey(prefixItem, GroupID(0)), uint64(id))),
		s.deleteAll(idKey(prefixHead, id)),
		s.deleteAll(idKey(prefixChunk, id)),
		s.writes().Delete(idKey(prefixTopic, id), nil))
}

func (s *Store) deleteGroup(id GroupID) error {
	group := s.groups[id]
	if group == nil {
		return fmt.Errorf("there is no group %d to delete", id)
	}
	delete(s.groups, id)
	delete(s.groupNames, group.Name)
	err := errors.Join(s.writes().Delete(idKey(prefixGroup, id), nil), s.clearAgendas(func(c Claim) bool { return c.Group == id }), s.deleteGivenUpBy(id))
	for _, prefix := range claimPrefixes {
		err = errors.Join(err, s.deleteAll(idKey(prefix, id)))
	}
	return err
}

func (s *Store) deleteAll(prefix []byte) error {
	return s.writes().DeleteRange(prefix, after(prefix), nil)
}

// Topic returns the topic with this name, or nil.
func (s *Store) Topic(name string) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topicNames[name]
}

// TopicByID returns the topic with this id, or nil.
func (s *Store) TopicByID(id TopicID) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if topic := s.topics[id]; topic != nil {
		return topic.Topic
	}
	return nil
}

// Group returns the group with this name, or nil.
func (s *Store) Group(name string) *Group {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.groupNames[name]
}

// GroupByID returns the group with this id, or nil.
func (s *Store) GroupByID(id GroupID) *Group {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.groups[id]
}

// Topics returns every topic, by name.
func (s *Store) Topics() []*Topic {
	s.mu.RLock()
	topics := slices.Collect(maps.Values(s.topicNames))
	s.mu.RUnlock()
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// Groups returns every group, by name.
func (s *Store) Groups() []*Group {
	s.mu.RLock()
	groups := slices.Collect(maps.Values(s.groupNames))
	s.mu.RUnlock()
	slices.SortFunc(groups, func(a, b *Group) int { return cmp.Compare(a.Name, b.Name) })
	return groups
}
