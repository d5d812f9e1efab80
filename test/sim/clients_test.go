//go:build !race

package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

const lockLease = time.Minute

type lock struct {
	group   string
	expires time.Time
}

// actAsClient makes one request. Clients reach every node whatever the partition, and prefer those that
// think they lead, as a deposed leader does.
func (s *simulation) actAsClient() {
	open := s.running()
	if s.calm || len(open) == 0 {
		return
	}
	anyNode := pick(s.world, open...)
	p := anyNode
	if leaders := slices.DeleteFunc(open, func(p *process) bool { return !p.serving() }); len(leaders) > 0 && s.chance(0.95) {
		p = pick(s.world, leaders...)
	}
	var request func(*process)
	switch n := s.random.IntN(100); {
	case n < 55:
		request = (*process).produce
	case n < 70:
		p, request = anyNode, (*process).consume
	case n < 82:
		request = (*process).commit
	case n < 94:
		request = (*process).readPosition
	case n < 96:
		request = (*process).createTopic
	case n < 98:
		request = (*process).takeLock
	default:
		request = (*process).stealLock
	}
	p.soon(0, func() {
		if p.settle(); p.store != nil {
			request(p)
		}
	})
}

func (p *process) produce() {
	for range pick(p.world, 1, 1, 2, 5) {
		p.send()
	}
}

func (p *process) consume() {
	queue := p.random.Int32N(queues)
	bounds := p.bounds(queue)
	if bounds.Min == bounds.Max {
		return
	}
	offset := max(bounds.Min, bounds.Max-1-p.random.Int64N(pick[int64](p.world, 4, 200)))
	next, err := p.read(queue, offset, 8)
	p.note("%v: delivers offsets %d to %d of queue %d; failed: %t", p, offset, next, queue, err != nil)
	p.counts["delivered messages"] += int(next - offset)
	// A gap that never fills is found at the end, when every member must be whole.
	passing := errors.Is(err, reader.ErrAwaited) || errors.Is(err, reader.ErrBehind) && !p.serving() || p.removed()
	if unexplained(err) && !passing && p.harm == nil && p.member.Store() != nil {
		p.fail(lost, "%v cannot read offset %d of queue %d: %v", p, offset, queue, err)
	}
}

// removed reports whether the group has gone on without the node, and so may have deleted objects that it knows.
func (p *process) removed() bool {
	return slices.ContainsFunc(p.machines, func(m *machine) bool {
		members := replica.Membership{Members: m.members}
		return m.lastBook == p.book && m.applied > p.applied && members.ByID(p.identity.Node) == nil
	})
}

// write runs a request that changes something and, if it is acknowledged, makes a fact of it.
func (p *process) write(what string, f fact, call func(*broker.Broker) error) {
	store, b, before := p.store, p.book, p.status
	err := p.request(func() error { return call(store.Broker) })
	if p.note("%v: %s; error %v", p, what, err); err == nil {
		f.term, f.index, f.onBoth = before.Term, store.Replica().Status().Applied, p.waitsForBoth(before.Membership)
		p.counts["acknowledged "+what]++
		p.establish(b, f)
	}
}

func (p *process) anyClaim() claim {
	return claim{pick(p.world, "billing", "shipping"), p.random.Int32N(queues)}
}

// commit moves a position on, or repeats the last attempt, as an idle consumer does.
func (p *process) commit() {
	c := p.anyClaim()
	if p.ledger.attempted[c] == 0 || p.chance(0.7) {
		p.ledger.attempted[c]++
	}
	position := p.ledger.attempted[c]
	p.commitsOpen++
	defer func() { p.commitsOpen-- }()
	p.write("positions", fact{claim: c, position: position}, func(b *broker.Broker) error {
		return b.CommitAndWait(c.group, broker.Queue{Topic: topic, ID: c.queue}, position)
	})
}

func (p *process) readPosition() {
	c, store, b, term := p.anyClaim(), p.store, p.book, p.status.Term
	floor, standby := b.positions[c], store.Replica().Standby()
	var position int64
	err := p.request(func() (err error) {
		position, _, err = store.Broker.Position(c.group, broker.Queue{Topic: topic, ID: c.queue})
		return err
	})
	if p.note("%v: position of %v is %d; failed: %t", p, c, position, err != nil); err != nil || standby || store.Replica().Standby() {
		return // a pair's slave reads what it has
	}
	if p.counts["position reads"]++; position < floor || position > p.ledger.attempted[c] {
		p.fail(stale, "%v gives position %d for %v, which had reached %d", p, position, c, floor)
	} else if position > b.positions[c] {
		p.establish(b, fact{term: term, index: store.Replica().Status().Applied, claim: c, position: position})
	}
}

func (p *process) newName(prefix string) string {
	p.ledger.names++
	return fmt.Sprint(prefix, p.ledger.names)
}

func (p *process) createTopic() {
	count := 1 + p.random.Int32N(8)
	want := state.Topic{Name: p.newName("topic"), ReadQueues: count, WriteQueues: count, Perm: state.PermRead | state.PermWrite}
	holds := func(store *node.Store) error {
		if got := store.State().Topic(want.Name); got == nil || got.ReadQueues != count {
			return fmt.Errorf("%s, of %d queues, has become %+v", want.Name, count, got)
		}
		return nil
	}
	p.write("topics", fact{holds: holds}, func(b *broker.Broker) error {
		_, err := b.PutTopic(want, nil)
		return err
	})
}

var lockedQueues = []broker.Queue{{Topic: topic}}

func (l *lock) lapsed(s *simulation) bool {
	return s.ledger.latestClock.UnixMilli() >= l.expires.UnixMilli()
}

func (p *process) takeLock() {
	l := &lock{p.newName("ordered"), p.clock().Add(lockLease)}
	holds := func(store *node.Store) error {
		locks, err := store.State().Locks()
		group := store.State().Group(l.group)
		for held, lock := range locks {
			if group != nil && held.Group == group.ID && lock.Client == "owner" {
				return nil
			}
		}
		if err == nil && !l.lapsed(p.simulation) {
			err = fmt.Errorf("the lock of %s is gone", l.group)
		}
		return err
	}
	p.write("locks", fact{lock: l, holds: holds}, func(b *broker.Broker) error {
		granted, err := b.Lock(l.group, "owner", lockedQueues)
		if err == nil && len(granted) == 0 {
			err = errors.New("there is no such queue yet")
		}
		return err
	})
}

func (p *process) stealLock() {
	var held *lock
	for _, f := range p.book.facts {
		if f.lock != nil && (held == nil || p.chance(0.5)) {
			held = f.lock
		}
	}
	if held == nil {
		return
	}
	var granted []broker.Queue
	store := p.store
	err := p.request(func() (err error) {
		granted, err = store.Broker.Lock(held.group, "rival", lockedQueues)
		return err
	})
	if err == nil && len(granted) > 0 && !held.lapsed(p.simulation) {
		p.fail(lost, "%v gave the lock of %s to a second client", p, held.group)
	}
}
