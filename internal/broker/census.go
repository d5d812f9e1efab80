package broker

import (
	"maps"
	"slices"

	"github.com/varvemq/varve/internal/state"
)

// Connection is a kind of client. Group and Type are empty for a producer.
type Connection struct {
	Group, Type       string
	Language, Release string
	Version           int
}

// Connections counts the members of consumer groups, and of producer groups, that have sent a heartbeat.
func (b *Broker) Connections() map[Connection]int64 {
	counts := map[Connection]int64{}
	b.members.mu.RLock()
	for name, group := range b.members.groups {
		for _, m := range group.members {
			counts[Connection{name, m.consumer.Type, m.client.Language, m.client.Release, m.client.Version}]++
		}
	}
	b.members.mu.RUnlock()
	b.producers.mu.RLock()
	defer b.producers.mu.RUnlock()
	for _, p := range b.producers.connections {
		if p.client.ID != "" && len(p.heard) > 0 {
			counts[Connection{Language: p.client.Language, Release: p.client.Release, Version: p.client.Version}] += int64(len(p.heard))
		}
	}
	return counts
}

// Parked counts a topic's messages that wait for their time, or for a decision.
type Parked struct {
	Topic          string
	Timers, Halves int64
}

// Stock is what the state holds now.
type Stock struct {
	Parked []Parked // of the topics that have ever parked a message, oldest first
	// Oldest is the store time of the oldest message on this node's disks, or 0.
	Oldest    int64
	ColdBytes int64
}

// Stock makes one pass over the queues, in memory.
func (b *Broker) Stock() (s Stock) {
	parked := map[state.TopicID]bool{}
	b.state.EachQueue(func(q state.QueueKey, bounds state.Bounds) {
		if q.Parks() {
			parked[q.Topic] = true
		}
		s.ColdBytes += bounds.Sealed[state.Cold]
		oldest := bounds.OldestTime
		if bounds.Sealed[state.Cold] == 0 && bounds.Hot > bounds.Min {
			oldest = bounds.HotTime
		}
		if (bounds.Hot < bounds.Max || bounds.Sealed[state.Cold] > 0) && (s.Oldest == 0 || oldest < s.Oldest) {
			s.Oldest = oldest
		}
	})
	for _, id := range slices.Sorted(maps.Keys(parked)) {
		open := func(queue int32) int64 {
			return b.state.Agenda(state.Claim{Queue: state.QueueKey{Topic: id, ID: queue}}).Open
		}
		if topic := b.state.TopicByID(id); topic != nil {
			s.Parked = append(s.Parked, Parked{topic.Name, open(state.TimerQueue), open(state.HalfQueue)})
		}
	}
	return s
}

// CatalogSize returns how many topics and groups are stored.
func (b *Broker) CatalogSize() (topics, groups int) {
	return len(b.state.Topics()), len(b.state.Groups())
}
