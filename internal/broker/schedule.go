package broker

import (
	"cmp"
	"time"

	"github.com/varvemq/varve/internal/state"
)

// What is due is done in rounds. Each topic with something due gets an equal share of a round, so a crowd of
// timers delays another topic's by one round. A round is read while the one before it is synced and applied, and no
// further ahead, so sends wait for two at most.
const (
	roundClaimsMax = 64
	roundItemsMax  = 512
	roundBytesMax  = 1 << 20

	// A round that fails is tried again after retryMillis, and a message that cannot be read after unreadableMillis.
	retryMillis      = 100
	unreadableMillis = 10_000
	// A message that is on its way from the tier is looked for every fetchMillis, and keeps those behind it waiting
	// until it is fetchPatienceMillis late. Up to fetchedAheadMax of them are fetched beside it.
	fetchMillis         = 5
	fetchPatienceMillis = 1000
	fetchedAheadMax     = 32
	// sleepMax bounds how long a jump of the clock goes unnoticed.
	sleepMax = time.Second
)

// share is what one agenda may take of a round. The first item is never kept back.
type share struct {
	now          int64
	items, bytes int
	loader       *loader
}

// KeepSchedule runs a round whenever something falls due, until stop is closed.
func (b *Broker) KeepSchedule(stop <-chan struct{}) {
	timer := time.NewTimer(sleepMax)
	defer timer.Stop()
	for previous := applied; ; {
		b.rounds <- struct{}{}
		current, _ := b.startRound(b.now().UnixMilli()) // what fails sets an alarm, and its cause shows in Status or to the next write
		<-b.rounds
		_, previous = previous(), current
		var due <-chan time.Time
		if next := b.alarms.next(); next != state.Never {
			timer.Reset(min(time.UnixMilli(next).Sub(b.now()), sleepMax))
			due = timer.C
		}
		select {
		case <-due:
		case <-b.alarms.sooner:
		case <-stop:
			return
		}
	}
}

func applied() error { return nil }

// startRound decides a round, for a caller that holds b.rounds. wait returns once that is applied, with any earlier one.
func (b *Broker) startRound(now int64) (wait func() error, err error) {
	claims := b.alarms.ring(now, roundClaimsMax)
	l, unsettled := newLoader(b), 0
	defer l.release()
	l.impatient = true
	for _, c := range claims {
		if c.Group != 0 {
			b.wakePops(c)
			continue
		}
		err = cmp.Or(b.runShare(c, share{now, roundItemsMax / len(claims), roundBytesMax / len(claims), l}), err)
		if unsettled += 1 + l.bytes(); unsettled > roundBytesMax {
			err, unsettled = cmp.Or(err, b.seq.settle()), 0
		}
	}
	s := b.seq
	s.mu.Lock()
	if unsettled > 0 {
		b.roundSerial = s.serial
	}
	if s.appliedSerial.Load() >= b.roundSerial {
		s.mu.Unlock()
		return applied, err
	}
	result := newOutcome()
	s.enlist(&waiter{to: result, reads: true})
	s.wakeIfWaiting()
	return func() error { return <-result.done }, err
}

func (b *Broker) runShare(c state.Claim, s share) error {
	var next int64
	err := b.withAgenda(c, func(a *agenda) (err error) {
		var due []entry
		if due, next, err = a.due(s.now, s.items); len(due) == 0 || err != nil {
			return err
		}
		s.loader.reset()
		run := b.releaseTimers
		if c.Queue.ID == state.HalfQueue {
			run = b.checkHalves
		}
		done, err := run(a, due, s)
		if done == 0 {
			next = s.now + fetchMillis
		} else if done < len(due) {
			next = s.now
		}
		return err
	})
	switch kind := KindOf(err); {
	case err == nil:
		b.alarms.set(c, max(next, s.now)) // behind those that have waited through this round
	case kind == NoTopic: // a deletion has left nothing to do
		return nil
	case kind != NotLeader:
		b.alarms.set(c, s.now+retryMillis)
	}
	return err
}

// awaitsFetch reports whether the first of the items should wait, given the error from reading its message.
func (s share) awaitsFetch(err error, q state.QueueKey, due []entry) bool {
	if fetchOf(err) == nil || s.now-due[0].Due >= fetchPatienceMillis {
		return false
	}
	for i, started := 1, 0; i < len(due) && started < fetchedAheadMax && s.loader.bytes() < s.bytes; i++ {
		if _, err := s.loader.at(q, due[i].offset); fetchOf(err) != nil {
			started++
		}
	}
	return true
}

// armAll starts a term's schedule. Later, each Apply says what it has added.
func (b *Broker) armAll() {
	for _, a := range b.state.Agendas() {
		b.alarms.set(a.Claim, a.Next)
	}
}
