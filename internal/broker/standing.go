package broker

import (
	"cmp"
	"slices"

	"github.com/varvemq/varve/internal/state"
)

var errRetired = refuse(Unavailable, "this broker is retired, so nothing was stored: send to another, or run varve cluster undrain")

// Standing returns the broker's place in its cluster, as applied on this node.
func (b *Broker) Standing() state.Standing { return b.state.Standing() }

// SetStanding changes the broker's place in its cluster, whatever is left to consume.
func (b *Broker) SetStanding(standing state.Standing) error {
	if standing < state.Serving || standing > state.Retired {
		return refuse(Invalid, "there is no standing %d", standing)
	}
	return b.seq.decide(func(d decision) error {
		d.stand(standing)
		return nil
	})
}

// Retire retires a draining broker, unless it has taken a send since it was found to hold this backlog.
func (b *Broker) Retire(found Backlog) error {
	return b.seq.decide(func(d decision) error {
		switch {
		case d.standing == state.Serving:
			return refuse(Forbidden, "the broker is not draining")
		case d.LastTime != found.LastSend:
			return refuse(Forbidden, "the broker is not drained: a message has just arrived")
		}
		d.stand(state.Retired)
		return nil
	})
}

func (d decision) stand(standing state.Standing) {
	if d.standing != standing {
		d.standing = standing
		d.add(&state.Record{Kind: state.KindStanding, Offset: int64(standing)})
	}
}

// Backlog is what would be lost if the broker were removed.
type Backlog struct {
	LastSend int64    // store time of the newest message ever stored, or 0
	Unread   []Unread // by topic and group
}

// Unread counts a topic's retained messages that a group has yet to consume.
type Unread struct {
	Topic    string `json:"topic"`
	Group    string `json:"group,omitempty"` // empty if no group reads the topic
	Messages int64  `json:"messages"`
	Parked   bool   `json:"parked,omitempty"` // they are timers, retries or open transactions, which no group can read yet
}

// Backlog counts every write answered before the call. It needs the leader.
func (b *Broker) Backlog() (Backlog, error) {
	if err := b.seq.confirm(nil); err != nil {
		return Backlog{}, err
	}
	backlog := Backlog{LastSend: b.state.Progress().LastTime}
	// Queues that a shrunken topic hides from consumers count too.
	queues, retained := map[state.QueueKey]state.Bounds{}, map[state.TopicID]int64{}
	b.state.EachQueue(func(key state.QueueKey, bounds state.Bounds) {
		if !key.Parks() {
			queues[key] = bounds
		}
	})
	for key, bounds := range queues {
		retained[key.Topic] += b.countLive(key, bounds, 0)
	}
	hasReader := map[state.TopicID]bool{}
	note := func(id state.TopicID, group string, messages int64) {
		if topic := b.state.TopicByID(id); topic != nil && messages > 0 {
			backlog.Unread = append(backlog.Unread, Unread{Topic: topic.Name, Group: group, Messages: messages})
		}
	}
	for _, group := range b.state.Groups() {
		consumed, err := b.consumedBy(group, queues)
		if err != nil {
			return Backlog{}, b.readError(Queue{}, err)
		}
		for id, count := range consumed {
			hasReader[id] = true
			note(id, group.Name, retained[id]-count)
		}
	}
	for id, count := range retained {
		if !hasReader[id] {
			note(id, "", count)
		}
	}
	backlog.Unread = append(backlog.Unread, b.parkedByTopic()...)
	slices.SortStableFunc(backlog.Unread, func(a, b Unread) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group))
	})
	return backlog, nil
}

func (b *Broker) parkedByTopic() (parked []Unread) {
	for _, a := range b.state.Agendas() {
		topic := b.state.TopicByID(a.Claim.Queue.Topic)
		if topic == nil || !a.Claim.Queue.Parks() {
			continue
		}
		if len(parked) == 0 || parked[len(parked)-1].Topic != topic.Name {
			parked = append(parked, Unread{Topic: topic.Name, Parked: true})
		}
		parked[len(parked)-1].Messages += a.Open
	}
	return parked
}

// consumedBy counts the retained messages that a group is past, in each topic that it has a position in or
// subscribes to. Its logged subscriptions count, because its consumers may be down.
func (b *Broker) consumedBy(group *state.Group, queues map[state.QueueKey]state.Bounds) (map[state.TopicID]int64, error) {
	if group.Name == toolsGroup {
		return nil, nil
	}
	consumed := map[state.TopicID]int64{}
	subscribe := func(name string) {
		if topic := b.state.Topic(name); topic != nil {
			consumed[topic.ID] = 0
		}
	}
	for name := range group.Filters {
		subscribe(name)
	}
	live, _ := b.Members(group.Name)
	for _, subscription := range live.Subscriptions {
		subscribe(subscription.Topic)
	}
	positions, err := b.state.Positions(group.ID)
	for claim, position := range positions {
		bounds := queues[claim.Queue]
		bounds.Max = min(position, bounds.Max)
		consumed[claim.Queue.Topic] += b.countLive(claim.Queue, bounds, 0) - b.state.Agenda(claim).Open
	}
	return consumed, err
}

// ProducerTopics returns, by name, the writable topics that another broker must have before this one drains.
// Those that each broker makes for itself are left out.
func (b *Broker) ProducerTopics() (names []string) {
	for _, t := range b.state.Topics() {
		own := b.builtin()[t.Name] != nil || IsGroupTopic(t.Name)
		if !own && t.Perm&state.PermWrite != 0 && t.WriteQueues > 0 {
			names = append(names, t.Name)
		}
	}
	return names
}
