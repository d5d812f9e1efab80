//go:build !race

package sim

import (
	"bytes"
	"fmt"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// audit checks that a node which has applied all that is committed up to its term has every fact.
func (p *process) audit(mayBeDamaged bool) {
	var bounds [queues]state.Bounds
	for queue := range int32(queues) {
		bounds[queue] = p.bounds(queue)
		for offset := bounds[queue].Min; offset < bounds[queue].Max && p.member.Store() != nil && !p.over; {
			next, err := p.read(queue, offset, 32)
			if unexplained(err) && !mayBeDamaged && p.member.Store() != nil {
				p.fail(lost, "%v cannot read offset %d of queue %d: %v", p, offset, queue, err)
			}
			offset = max(next, offset+1)
		}
	}
	if p.layers != nil && p.member.Store() != nil {
		p.auditLayers(mayBeDamaged)
	}
	for _, f := range p.book.facts {
		if f.term > p.status.Term {
			continue
		}
		var err error
		switch {
		case f.message != nil:
			err = p.checkRetained(f.message, bounds[f.message.queue])
		case f.holds != nil:
			err = f.holds(p.store)
		default:
			err = p.checkPosition(f)
		}
		if p.member.Store() == nil {
			return // it has found its index damaged
		} else if err != nil {
			p.fail(lost, "on %v, in term %d: %v", p, p.status.Term, err)
		}
	}
}

func (p *process) queueKey(queue int32) state.QueueKey {
	if stored := p.store.State().Topic(topic); stored != nil {
		return state.QueueKey{Topic: stored.ID, ID: queue}
	}
	return state.QueueKey{}
}

func (p *process) bounds(queue int32) state.Bounds { return p.store.State().Bounds(p.queueKey(queue)) }

// checkRetained need not look at the message: reading the queue has shown that its offset names no other.
func (p *process) checkRetained(sent *send, bounds state.Bounds) error {
	expired := sent.at.Add(p.config.Retention).UnixMilli() <= p.ledger.latestClock.UnixMilli()
	if sent.offset >= bounds.Max || sent.offset < bounds.Min && !expired {
		return fmt.Errorf("%v is at offset %d, and queue %d runs from %d to %d", sent, sent.offset, sent.queue, bounds.Min, bounds.Max)
	}
	return nil
}

func (p *process) checkPosition(f fact) (err error) {
	var position int64
	if group := p.store.State().Group(f.claim.group); group != nil {
		position, _, err = p.store.State().Position(state.Claim{Group: group.ID, Queue: p.queueKey(f.claim.queue)})
	}
	if err == nil && position < f.position {
		err = fmt.Errorf("position %d of %v has gone back to %d", f.position, f.claim, position)
	}
	return err
}

// read delivers messages from an offset within the queue's bounds. What is delivered is a fact.
func (p *process) read(queue int32, offset int64, messagesMax int) (next int64, err error) {
	defer p.spareTier()()
	var batch reader.Batch
	defer batch.Release()
	query := reader.Query{Queue: p.queueKey(queue), Offset: offset, MessagesMax: messagesMax, BytesMax: p.config.PullBytesMax}
	result, err := p.store.Reader().Read(query, &batch) // the broker's own may wait
	if err != nil {
		return offset, err
	} else if len(batch.Messages) == 0 || result.Next != offset+int64(len(batch.Messages)) {
		p.fail(lost, "%v gives %d messages for offsets %d to %d of queue %d", p, len(batch.Messages), offset, result.Next, queue)
	}
	for i, encoded := range batch.Messages {
		var m message.Message
		_, err := m.Decode(encoded)
		if err != nil || m.Flag < 0 || int(m.Flag) >= len(p.ledger.sends) || !bytes.Equal(m.Body, p.ledger.sends[m.Flag].body) ||
			m.Queue != queue || m.Offset != offset+int64(i) {
			p.fail(diverged, "%v gives a message that nobody sent for offset %d of queue %d (%v)", p, offset+int64(i), queue, err)
			break
		}
		sent := p.ledger.sends[m.Flag]
		if sent.unstored {
			p.fail(diverged, "%v delivers %v, which was refused as not stored", p, sent)
		}
		p.place(sent, slot{queue, m.Offset}, m.Address)
		p.establish(p.book, fact{term: p.status.Term, index: p.status.Applied, message: sent})
	}
	return result.Next, nil
}
