package broker

import (
	"cmp"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// GiveUp accepts a consumer's word that a message which it holds is a dead letter, and is then replied to exactly
// once, or refuses it. The copy and the end of the lease are one entry, so repeating it makes no second copy.
// It may read the disk.
func (w *Writer) GiveUp(h Handle, offset int64, token uint64) error {
	b := w.broker
	claim, err := b.claimOf(&h)
	if err != nil {
		return err
	}
	l := newLoader(b)
	defer l.release()
	m, unreadable := l.at(claim.Queue, offset) // before the turn, since it may wait for the tier
	w.unflushed = true
	return b.withAgenda(claim, func(a *agenda) error {
		answer := &waiter{to: w.to, token: token}
		lease, err := a.leaseOf(&h, offset)
		if err != nil || !lease.Open() {
			return a.decline(answer, err)
		} else if err := cmp.Or(unreadable, b.space.Critical()); err != nil {
			return err
		}
		dead := l.draft(givenUpCopy(m, h.Queue.Topic, lease.Item))
		defer b.wakePops(claim)
		return a.decide(answer, func(d decision) error {
			if err := b.deadLetter(d, h.Group, &dead, b.now().UnixMilli()); err != nil {
				return refuse(Unavailable, "the dead letter cannot be stored, and stays in flight: %v", err)
			}
			a.replace(d, lease, state.Item{Status: state.GivenUp})
			return nil
		})
	})
}

// givenUpCopy is the dead letter of a message that was popped from a topic, with its lease's deliveries counted.
func givenUpCopy(m message.Message, topic string, lease state.Item) message.Message {
	m.Reconsumes += int32(lease.Count - 1)
	m = failedCopy(m)
	m.Properties = m.Properties.With(message.PropertyRetryTopic, topic, message.PropertyFirstPop, decimal(lease.Since))
	return m
}
