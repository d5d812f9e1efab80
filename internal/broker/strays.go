package broker

import (
	"cmp"
	"fmt"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// A group's retries and redriven letters lie in a topic that only pulls read, or in one that only pops read. A group
// can change sides without a word to the broker, so the consumer that comes has the strays moved to where it reads.
// Whether a member subscribes to the retry topic decides the direction, so a mixed group moves nothing to and fro.

// One request moves at most strayRoundsMax rounds of strayRoundItemsMax, and the next goes on.
const (
	strayRoundsMax     = 32
	strayRoundItemsMax = 128
)

// fetchStraysForPull moves what was given back to a group while it popped a topic that it now pulls.
func (b *Broker) fetchStraysForPull(group *state.Group, topic string) {
	from := b.state.Topic(PopRetryTopic(group.Name, topic))
	if from != nil && b.members.subscription(group.Name, RetryTopic(group.Name)) != nil {
		b.moveStrays(group, from, func(*message.Message) string { return RetryTopic(group.Name) })
	}
}

// fetchStraysForPop moves what waits in a popping group's retry topic, if no member pulls that.
func (b *Broker) fetchStraysForPop(group *state.Group, topic string) {
	from := b.state.Topic(RetryTopic(group.Name))
	if from == nil || IsGroupTopic(topic) || b.members.subscription(group.Name, from.Name) != nil {
		return
	}
	b.moveStrays(group, from, func(m *message.Message) string {
		switch origin := string(m.Properties.Get(message.PropertyRetryTopic)); {
		case origin == "" || IsGroupTopic(origin): // it was sent straight to a group's topic, so any pop will do
			return PopRetryTopic(group.Name, topic)
		case b.state.Topic(origin) != nil:
			return PopRetryTopic(group.Name, origin)
		}
		return ""
	})
}

// moveStrays fails no request: what it cannot move stays where it is, and counts as lag.
// A message without a destination belongs to a deleted topic, and is passed over.
func (b *Broker) moveStrays(group *state.Group, from *state.Topic, destination func(*message.Message) string) {
	rounds := 0
	for id := range from.ReadQueues {
		c := state.Claim{Group: group.ID, Queue: state.QueueKey{Topic: from.ID, ID: id}}
		for bounds := b.state.Bounds(c.Queue); bounds.Min < bounds.Max && rounds < strayRoundsMax; rounds++ {
			moved := false
			err := b.withAgenda(c, func(a *agenda) (err error) {
				moved, err = b.moveSome(a, group.Name, destination)
				return err
			})
			if KindOf(err) == Invalid {
				b.Note(fmt.Sprintf("messages wait in %s, which group %s reads no more, and maxQueues leaves no room to move them", from.Name, group.Name))
			}
			if !moved || err != nil || b.seq.settle() != nil {
				break
			}
			b.pops.wakeWhere(func(waits state.Claim) bool { return waits.Group == group.ID })
		}
	}
}

// moveSome copies the messages whose leases have run out, and then the unread, in the entry that moves the group past them.
func (b *Broker) moveSome(a *agenda, group string, destination func(*message.Message) string) (moved bool, err error) {
	now, bounds := b.now().UnixMilli(), b.state.Bounds(a.claim.Queue)
	if _, err := a.position(); err != nil {
		return false, err
	}
	strays, _, err := a.due(now, strayRoundItemsMax)
	next := max(a.cursor, bounds.Min)
	for offset := next; offset < bounds.Max && len(strays) < strayRoundItemsMax; offset++ {
		strays = append(strays, entry{offset: offset})
	}
	if len(strays) == 0 || cmp.Or(err, b.space.Critical()) != nil {
		return false, err
	}
	l := newLoader(b)
	defer l.release()
	l.impatient = true
	var copies []draft
	done := 0
	for ; done < len(strays) && l.bytes() < roundBytesMax; done++ {
		stray := strays[done]
		m, err := l.at(a.claim.Queue, stray.offset)
		if err != nil { // it is on its way from the tier, has just expired, or has been reported as damaged
			break
		}
		m.Topic, m.Reconsumes = []byte(destination(&m)), max(m.Reconsumes, m.Reconsumes+int32(stray.Count))
		if len(m.Topic) > 0 {
			copies = append(copies, l.draft(returnedCopy(m)))
		}
	}
	if done == 0 {
		return false, nil
	}
	return true, a.decide(nil, func(d decision) error {
		if err := b.openReturnTopics(d, group, copies); err != nil {
			return err
		}
		for i := range copies {
			d.store(d.topics[string(copies[i].Topic)], &copies[i], state.Item{}, now)
		}
		for _, stray := range strays[:done] {
			if stray.Open() {
				a.replace(d, stray, state.Item{Status: state.GivenUp})
			} else {
				next = stray.offset + 1
			}
		}
		a.advance(d, next)
		return nil
	})
}
