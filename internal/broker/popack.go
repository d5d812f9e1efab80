package broker

import (
	"slices"
	"time"

	"github.com/varvemq/varve/internal/state"
)

// AckOffsetsMax bounds one acknowledgement.
const AckOffsetsMax = 1024

// Handle names a delivery, but for its offset, as the pop described it.
type Handle struct {
	Group    string
	Queue    Queue // in the topic that was popped
	Redriven bool
	PopTime  int64 // of the pop, or of a later change of invisibility
}

// claimOf returns where the leases of a handle lie.
func (b *Broker) claimOf(h *Handle) (state.Claim, error) {
	if err := b.seq.checkServing(); err != nil {
		return state.Claim{}, err
	}
	q := h.Queue
	if h.Redriven {
		q.Topic = PopRetryTopic(h.Group, q.Topic)
	}
	key, err := b.queueKey(q)
	group := b.state.Group(h.Group)
	if err != nil {
		return state.Claim{}, err
	} else if group == nil {
		return state.Claim{}, errNoGroup(h.Group)
	}
	return state.Claim{Group: group.ID, Queue: key}, nil
}

// leaseOf returns the lease that a handle holds on an offset. It is zero if the message is done with.
// A handle stays good after its time is up, until the message is delivered again or becomes a dead letter.
func (a *agenda) leaseOf(h *Handle, offset int64) (entry, error) {
	item, err := a.item(offset)
	if err != nil {
		return entry{}, err
	} else if item.Open() && h.PopTime < item.Time {
		return entry{}, refuse(TooLate, "offset %d in queue %d of %s has been delivered again since that pop, and only the newer handle counts",
			offset, h.Queue.ID, h.Queue.Topic)
	} else if item.Open() {
		return entry{item, offset}, nil
	}
	return entry{}, a.checkDone(h, offset, item)
}

// checkDone refuses a message without a lease, unless the group is known to be done with it.
func (a *agenda) checkDone(h *Handle, offset int64, item state.Item) error {
	b := a.broker
	gaveUp, err := b.state.GaveUp(a.claim, offset) // before the bounds are read, since expiry deletes this
	if err == nil {
		_, err = a.position()
	}
	switch {
	case err != nil:
		return b.readError(Queue{}, err)
	case gaveUp || item.Status == state.GivenUp:
		return refuse(TooLate, "offset %d in queue %d of %s was not acknowledged in time, and has become a dead letter or a retry of group %s",
			offset, h.Queue.ID, h.Queue.Topic, h.Group)
	case offset < 0 || offset >= a.cursor:
		return refuse(NotFound, "group %s has not popped offset %d in queue %d of %s, or was moved back since", h.Group, offset, h.Queue.ID, h.Queue.Topic)
	case offset < b.state.Bounds(a.claim.Queue).Min:
		return refuse(NotFound, "offset %d in queue %d of %s is no longer retained, so what became of it is not known", offset, h.Queue.ID, h.Queue.Topic)
	}
	return nil
}

// Ack accepts an acknowledgement, which is then replied to exactly once, or refuses it. Success means that none
// of the messages will be delivered again or be a dead letter. If some offsets are refused, the others count. It may read the disk.
func (w *Writer) Ack(h Handle, offsets []int64, token uint64) error {
	b := w.broker
	if len(offsets) == 0 || len(offsets) > AckOffsetsMax {
		return refuse(Invalid, "an acknowledgement names 1 to %d offsets, not %d", AckOffsetsMax, len(offsets))
	} else if len(offsets) > 1 {
		offsets = slices.Compact(slices.Sorted(slices.Values(offsets)))
	}
	claim, err := b.claimOf(&h)
	if err != nil {
		return err
	}
	w.unflushed = true
	unblocks := false
	err = b.withAgenda(claim, func(a *agenda) error {
		leases, answer := make([]entry, 0, 1), &waiter{to: w.to, token: token}
		for _, offset := range offsets {
			if lease, err := a.leaseOf(&h, offset); err != nil {
				answer.refusal = err
			} else if lease.Open() {
				leases = append(leases, lease)
			}
		}
		return a.decide(answer, func(d decision) error {
			for _, lease := range leases {
				a.replace(d, lease, state.Item{})
				unblocks = unblocks || lease.Status == state.LeasedInOrder
			}
			return nil
		})
	})
	if unblocks {
		b.wakePops(claim)
	}
	return err
}

// ChangeInvisibility accepts a new end for a lease, counted from now, or refuses it. It is then replied to exactly
// once, with the new handle's pop time in Receipt.Time and that end in Receipt.Due. It may read the disk.
func (w *Writer) ChangeInvisibility(h Handle, offset int64, invisible time.Duration, token uint64) error {
	b := w.broker
	if err := checkInvisible(invisible, 0); err != nil {
		return err
	}
	claim, err := b.claimOf(&h)
	if err != nil {
		return err
	}
	w.unflushed = true
	return b.withAgenda(claim, func(a *agenda) error {
		lease, err := a.leaseOf(&h, offset)
		if err == nil && !lease.Open() {
			err = refuse(NotFound, "offset %d in queue %d of %s is no longer in flight for group %s", offset, h.Queue.ID, h.Queue.Topic, h.Group)
		}
		if err != nil {
			return a.decline(&waiter{to: w.to, token: token}, err)
		}
		// Whatever the clocks do, a delivery's handles are no older than it, and are older than the next delivery.
		now := max(b.now().UnixMilli(), lease.Time)
		due := now + max(invisible.Milliseconds(), 1)
		return a.decide(&waiter{to: w.to, token: token, receipt: Receipt{Time: now, Due: due}}, func(d decision) error {
			a.postpone(d, lease, due)
			return nil
		})
	})
}
