package broker

import (
	"time"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// busyCheckMillis is how long a check waits when its producers are connected but take no more.
const busyCheckMillis = 1000

// firstCheck returns the item of a half message that is stored now.
func (b *Broker) firstCheck(found *findings, now time.Time) (state.Item, error) {
	if b.Config().RejectTransactions {
		return state.Item{}, refuse(Forbidden, "transactional messages are turned off by rejectTransactionMessage")
	}
	if size := len(found.producerGroup); size == 0 || size > producerGroupBytesMax {
		return state.Item{}, refuse(Illegal, "a half message names its producer group in PGROUP, in 1 to %d bytes, not %d", producerGroupBytesMax, size)
	}
	immunity := b.Config().FirstCheckAfter
	if found.immunity != nil {
		switch seconds, err := parseNumber(message.PropertyImmunity, found.immunity); {
		case err != nil:
			return state.Item{}, err
		case seconds > int64(b.Config().DelayMax.Seconds()):
			return state.Item{}, refuse(Illegal, "%s=%d lies beyond timerMaxDelaySec, which is %d; the message was not stored",
				message.PropertyImmunity, seconds, int64(b.Config().DelayMax.Seconds()))
		case seconds >= 0:
			immunity = time.Duration(seconds) * time.Second
		}
	}
	return state.Item{Status: state.Undecided, Due: ceilMillis(now.Add(immunity))}, nil
}

// End is the decision on a transaction. An operator leaves Group empty and Offset unset, and may then also roll
// back a damaged message.
type End struct {
	Address message.Address
	Offset  int64  // as the receipt had it
	Group   string // of the producer
	Commit  bool   // else roll back
}

// EndTransaction accepts a decision, which is then replied to exactly once, or refuses it. The first decision
// wins: repeating it changes nothing, and the opposite is TooLate. It may read the disk.
func (w *Writer) EndTransaction(e End, token uint64) error {
	b, byOperator := w.broker, e.Group == ""
	l := newLoader(b)
	defer l.release()
	m, claim, err := l.parked(e.Address, state.HalfQueue, "a half message")
	switch {
	case byOperator && !e.Commit && KindOf(err) == Damaged:
	case err != nil:
		return err
	case !byOperator && (string(m.Properties.Get(message.PropertyProducerGroup)) != e.Group || m.Offset != e.Offset):
		return refuse(Invalid, "the half message at address %d is not that of producer group %.255q at offset %d", e.Address, e.Group, e.Offset)
	}
	now := b.now()
	outcome := state.Item{Status: state.RolledBack, Time: now.UnixMilli()}
	var committed draft
	var timer wait
	if e.Commit {
		if err := b.space.Critical(); err != nil {
			return err
		}
		outcome.Status = state.Committed
		committed, timer = b.committedCopy(l, m, now)
	}
	w.unflushed = true
	return b.withAgenda(claim, func(a *agenda) error {
		answer := &waiter{to: w.to, token: token}
		half, err := a.item(m.Offset)
		if err != nil {
			return err
		} else if !half.Open() && half.Status != outcome.Status {
			return a.decline(answer, errSettled(outcome.Status.String(), half))
		}
		return a.decide(answer, func(d decision) error {
			if !half.Open() {
				return nil
			}
			topic := d.topicsByID[claim.Queue.Topic]
			if outcome.Count = half.Count; e.Commit {
				outcome.Ref = int64(d.store(topic, &committed, timer.item(), outcome.Time))
				b.countParked(topic, timer.item(), outcome.Time)
			}
			a.replace(d, entry{half, m.Offset}, outcome)
			b.countDecision(topic, e.Commit, outcome.Time-m.StoreTime)
			return nil
		})
	})
}

// committedCopy starts the delay that a half message asks for.
func (b *Broker) committedCopy(l *loader, m message.Message, now time.Time) (draft, wait) {
	m.Prepared, m.SysFlag = m.Address, m.SysFlag&^message.FlagTransaction|message.FlagCommitted
	found := inspect(m.Properties)
	timer, _ := found.delay.wait(now, b.Config().DelayLevels) // it was checked when it was sent, and is honoured whatever the settings are now
	if timer.due != 0 && !timer.byLevel {
		m.Properties = m.Properties.With(message.PropertyDue, decimal(timer.due))
	}
	return l.draft(m), timer
}

// checkHalves asks producers about transactions that are still open. A check is counted after it is sent, so a
// crash can cost an extra one, and never one that nobody got. It returns how many of the items it dealt with.
func (b *Broker) checkHalves(a *agenda, due []entry, s share) (done int, err error) {
	if err := b.space.Critical(); err != nil { // each commit would be refused, and the checks used up
		return 0, err
	}
	b.halves.add(a.claim) // before any is found to have no producer
	next := make([]state.Item, 0, len(due))
	for _, half := range due {
		if s.loader.bytes() >= s.bytes {
			break
		}
		next = append(next, b.check(a.claim.Queue, half, s))
	}
	return len(next), a.decide(nil, func(d decision) error {
		for i, item := range next {
			if a.replace(d, due[i], item); item.Status == state.Abandoned {
				b.tally.abandoned.Add(1)
			}
		}
		return nil
	})
}

// check returns what a due half message's item becomes.
func (b *Broker) check(q state.QueueKey, half entry, s share) state.Item {
	item := half.Item
	if item.Count >= int64(b.Config().ChecksMax) { // the last check has had a whole interval for its answer
		return state.Item{Status: state.Abandoned, Due: state.Never, Count: item.Count, Time: s.now}
	}
	item.Due, item.Ref = s.now+max(b.Config().CheckInterval.Milliseconds(), 1), 0
	m, err := s.loader.at(q, half.offset)
	if fetchOf(err) != nil {
		item.Due = min(item.Due, s.now+retryMillis)
	}
	if err != nil {
		return item
	}
	group := string(m.Properties.Get(message.PropertyProducerGroup))
	producers := b.producers.of(group)
	m.Properties = m.Properties.With(message.PropertyChecks, decimal(item.Count+1))
	for i := range producers {
		// Each check goes to the next producer, so that one that has hung cannot use them all up.
		if producers[(int(half.offset+item.Count)+i)%len(producers)].Check(&m) {
			item.Count, item.Time = item.Count+1, s.now
			b.tally.checks.Add(1)
			return item
		}
	}
	if len(producers) > 0 {
		item.Due = min(item.Due, s.now+busyCheckMillis)
	} else if half.Due != state.Unasked { // else two groups with one hash would have it found again at once, for ever
		item.Due, item.Ref = state.Unasked, producerGroupHash(group)
	}
	return item
}

// ResumeTransaction has an open or abandoned transaction checked at once, and as often as a new one.
func (b *Broker) ResumeTransaction(address message.Address) error {
	l := newLoader(b)
	defer l.release()
	m, claim, err := l.parked(address, state.HalfQueue, "a half message")
	if err != nil {
		return err
	}
	_, err = b.Await(func(w *Writer) error {
		return b.withAgenda(claim, func(a *agenda) error {
			half, err := a.item(m.Offset)
			if err != nil {
				return err
			} else if !half.Open() {
				return a.decline(&waiter{to: w.to}, errSettled("checked", half))
			}
			return a.decide(&waiter{to: w.to}, func(d decision) error {
				a.replace(d, entry{half, m.Offset}, state.Item{Status: state.Undecided, Due: b.now().UnixMilli()})
				return nil
			})
		})
	})
	return err
}
