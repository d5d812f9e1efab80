package broker

import (
	"maps"
	"slices"

	"github.com/varvemq/varve/internal/metrics"
	"github.com/varvemq/varve/internal/state"
)

// Lag is how far a group is behind in a topic.
type Lag struct {
	Group, Topic string
	// Ready were never delivered, and InFlight were, but are not acknowledged or committed.
	Ready, InFlight int64
	// These are the store times of the oldest message of either kind, and of the oldest that is ready; or 0.
	Oldest, OldestReady int64
}

type queueBounds struct {
	key    state.QueueKey
	bounds state.Bounds
}

// lagSurvey is one pass over every group. It reads the index, but no message.
type lagSurvey struct {
	*Broker
	timed     bool
	positions map[state.Claim]int64
	leases    map[state.Claim]int64
	queues    map[state.TopicID][]queueBounds
	err       error
}

// Lags covers what Progress does, for every group, oldest first. Only if timed does it find the store times.
func (b *Broker) Lags(timed bool) ([]Lag, error) {
	s := lagSurvey{Broker: b, timed: timed, leases: map[state.Claim]int64{}, queues: map[state.TopicID][]queueBounds{}}
	s.positions, s.err = b.state.AllPositions()
	for _, a := range b.state.Agendas() {
		s.leases[a.Claim] = a.Open
	}
	read := map[metrics.Key]bool{}
	for c := range s.positions {
		read[metrics.Key{Group: int64(c.Group), Topic: int64(c.Queue.Topic)}] = true
	}
	for group, topics := range b.members.sharedTopics() {
		for _, topic := range topics {
			if g, t := b.state.Group(group), b.state.Topic(topic); g != nil && t != nil {
				read[metrics.Key{Group: int64(g.ID), Topic: int64(t.ID)}] = true
			}
		}
	}
	var lags []Lag
	for _, key := range slices.SortedFunc(maps.Keys(read), metrics.Key.Compare) {
		group, topic := b.state.GroupByID(state.GroupID(key.Group)), b.state.TopicByID(state.TopicID(key.Topic))
		if group == nil || topic == nil || s.err != nil || IsGroupTopic(topic.Name) && len(s.queuesOf(topic)) == 0 {
			continue
		}
		lag, pulls := Lag{Group: group.Name, Topic: topic.Name}, b.meter.FindReading(key)
		for i, queues := 0, s.queuesOf(topic); i < len(queues); i++ {
			s.add(&lag, state.Claim{Group: group.ID, Queue: queues[i].key}, &queues[i].bounds, pulls)
		}
		lags = append(lags, lag)
	}
	return lags, b.readError(Queue{}, s.err)
}

// queuesOf returns the readable queues that have ever held a message.
func (s *lagSurvey) queuesOf(topic *state.Topic) []queueBounds {
	queues, known := s.queues[topic.ID]
	if !known {
		s.state.EachQueueOf(topic.ID, func(q state.QueueKey, bounds state.Bounds) {
			if q.ID < topic.ReadQueues && bounds.Max > 0 {
				queues = append(queues, queueBounds{q, bounds})
			}
		})
		s.queues[topic.ID] = queues
	}
	return queues
}

func (s *lagSurvey) add(lag *Lag, c state.Claim, bounds *state.Bounds, pulls *metrics.Reading) {
	position, leased := s.positions[c], s.leases[c]
	delivered := max(position, pulls.LastPull(c.Queue.ID))
	waiting, ready := s.countLive(c.Queue, *bounds, position), s.countLive(c.Queue, *bounds, delivered)
	lag.Ready, lag.InFlight = lag.Ready+ready, lag.InFlight+leased+max(waiting-ready, 0)
	if !s.timed {
		return
	}
	if leased > 0 {
		s.note(s.state.Items(c, bounds.Min, position, func(offset int64, _ state.Item) bool {
			position = offset
			return false
		}))
	}
	if ready > 0 {
		lag.OldestReady = s.older(lag.OldestReady, c.Queue, bounds, delivered)
	}
	if lag.Oldest == 0 || lag.OldestReady != 0 && lag.OldestReady < lag.Oldest {
		lag.Oldest = lag.OldestReady
	}
	if waiting+leased > ready {
		lag.Oldest = s.older(lag.Oldest, c.Queue, bounds, position)
	}
}

// older returns the store time at an offset, if that is before than or than is 0. For a sealed message it takes
// that of its block's first, since a scrape must not wait for the tier.
func (s *lagSurvey) older(than int64, q state.QueueKey, bounds *state.Bounds, offset int64) int64 {
	if than != 0 && than <= bounds.OldestTime {
		return than
	}
	at := bounds.OldestTime
	if offset > bounds.Min && offset >= bounds.Hot {
		var entry [1]state.IndexEntry
		found, _, err := s.state.Index(q, offset, entry[:])
		if s.note(err); found > 0 {
			at = entry[0].Time
		}
	} else if offset > bounds.Min {
		for _, layer := range []state.Layer{state.Cold, state.Tier} {
			piece, found, err := s.state.PieceAfter(layer, q, offset)
			if s.note(err); found && piece.From <= offset {
				at = max(at, piece.Block.FirstTime)
			}
		}
	}
	if than != 0 {
		return min(than, at)
	}
	return at
}

func (s *lagSurvey) note(err error) {
	if s.err == nil {
		s.err = err
	}
}

// sharedTopics returns, by group, the topics that its members divide among them. Those who broadcast keep their own positions.
func (m *members) sharedTopics() map[string][]string {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := map[string][]string{}
	for name, group := range m.groups {
		if !group.latest.broadcasts() {
			all[name] = slices.Collect(maps.Keys(group.subscriptions))
		}
	}
	return all
}
