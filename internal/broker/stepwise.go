package broker

import (
	"cmp"

	"github.com/varvemq/varve/internal/reader"
)

// These block until one step is done. They are for the tests and simulations of other packages, which have no port and no scheduler.

// CommitAndWait stores a group's position, and returns once it is durable.
func (b *Broker) CommitAndWait(group string, q Queue, offset int64) error {
	return b.seq.decide(func(d decision) error { return b.decideCommit(d, group, q, offset) })
}

// Browse reads a queue without a group, and without waiting.
func (b *Broker) Browse(q Queue, offset int64, maxMessages int, tags string, into *reader.Batch) (PullResult, error) {
	p, err := b.NewBrowse(q, offset, maxMessages, tags, 0)
	if err != nil {
		return PullResult{}, err
	}
	result, _, err := p.Run(into, nil)
	return result, err
}

// RunDue does one round of what has fallen due, and returns once that is applied: it releases timers, checks
// transactions, and wakes pops whose messages are visible again. more says that another round has work.
func (b *Broker) RunDue() (more bool, err error) {
	b.rounds <- struct{}{}
	defer func() { <-b.rounds }()
	now := b.now().UnixMilli()
	wait, err := b.startRound(now)
	err = cmp.Or(err, wait())
	return b.alarms.next() <= now, err
}
