package broker

import "github.com/varvemq/varve/internal/state"

// young reports whether a queue still starts at offset 0, within state.YoungBytes of the log's end. A new group reads
// a young queue from the start whatever it asks for, as on RocketMQ: applications count on getting what was
// sent just before their consumer came up.
func (b *Broker) young(bounds state.Bounds) bool {
	return bounds.Max == 0 || bounds.Min == 0 && bounds.FirstPos > 0 && b.log.End().Pos-bounds.FirstPos < state.YoungBytes
}

// Commit accepts a group's new position, which is then replied to exactly once, or refuses it.
func (w *Writer) Commit(group string, q Queue, offset int64, token uint64) error {
	err := w.broker.commit(group, q, offset, &waiter{to: w.to, token: token})
	w.unflushed = true // even a refusal may have created the group
	return err
}

func (b *Broker) commit(group string, q Queue, offset int64, w *waiter) error {
	d, err := b.seq.begin(writeBacklogBytesMax)
	if err != nil {
		return err
	}
	if err = b.decideCommit(d, group, q, offset); err != nil {
		w = nil
	}
	b.seq.end(w)
	return err
}

func (b *Broker) decideCommit(d decision, groupName string, q Queue, offset int64) error {
	if err := b.checkFence(d, groupName, q, offset); err != nil {
		return err
	}
	if offset < 0 {
		return refuse(Invalid, "a position cannot be negative, and this one is %d", offset)
	}
	if d.topics[q.Topic] == nil {
		return errNoTopic(q.Topic)
	}
	group, err := b.useGroup(d, groupName)
	if err != nil {
		return err
	}
	claim, err := d.claim(group, q)
	if err != nil {
		return err
	}
	if target, waits := d.resets[claim]; waits && target != offset {
		return errSuperseded(group.Name, q, target)
	}
	// Idle consumers repeat their positions every few seconds, which need not cost a sync.
	if last, known := d.positions[claim]; known && last == offset {
		return nil
	}
	if len(d.positions) >= positionsRememberedMax {
		clear(d.positions)
	}
	d.positions[claim] = offset
	d.add(claimRecord(state.KindCommit, claim, offset))
	d.moved(claim)
	return nil
}

// Position returns a group's committed position. It counts every commit accepted before the call. For a group that
// has popped, it is the first message not acknowledged, so that a change to pulling loses nothing.
func (b *Broker) Position(groupName string, q Queue) (offset int64, stored bool, err error) {
	if err := b.confirm(); err != nil {
		return 0, false, err
	}
	key, err := b.queueKey(q)
	group := b.state.Group(groupName)
	if err != nil || group == nil {
		return 0, false, err
	}
	claim := state.Claim{Group: group.ID, Queue: key}
	if offset, stored, err = b.state.Position(claim); err == nil && b.state.Agenda(claim).Open > 0 {
		err = b.state.Items(claim, b.state.Bounds(key).Min, offset, func(leased int64, _ state.Item) bool {
			offset = leased
			return false
		})
	}
	return offset, stored, b.readError(q, err)
}

// StartPosition returns where a consumer should begin. NotFound leaves the choice to the consumer.
func (b *Broker) StartPosition(group string, q Queue, zeroIfYoung bool) (int64, error) {
	offset, stored, err := b.Position(group, q)
	if stored || err != nil {
		return offset, err
	}
	if key, err := b.queueKey(q); err == nil && zeroIfYoung && !b.members.startsFromTime(group) {
		if b.young(b.state.Bounds(key)) {
			return 0, nil
		}
	}
	return 0, refuse(NotFound, "group %.255s has no position in queue %d of %s", group, q.ID, q.Topic)
}
