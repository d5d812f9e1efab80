//go:build linux

package soak

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// job is one kind of sending, which each of its libraries does one request at a time.
type job struct {
	name, topic string
	libraries   []*library
	rest        time.Duration
	step        func(*sender)
}

// Together they send about 130 messages a second.
var jobs = []job{
	{"plain", orders, libraries, 150 * time.Millisecond, (*sender).plain},
	{"batch", orders, []*library{goClient, java4, java5}, 800 * time.Millisecond, (*sender).batch},
	{"timer", orders, libraries, time.Second, (*sender).timer},
	{"recalled timer", orders, []*library{java5, javaSDK, nodeJS}, time.Second, (*sender).recalledTimer},
	{"transaction", orders, libraries, 700 * time.Millisecond, (*sender).transaction},
	{"ordered", steps, []*library{goClient, java5, javaSDK, python}, 400 * time.Millisecond, (*sender).ordered},
	{"failing", chores, []*library{java4, nodeJS}, time.Second, (*sender).plain},
	{"compacted", prices, []*library{java5}, 100 * time.Millisecond, (*sender).price},
	{"short-lived", clicks, []*library{goClient, java4}, 800 * time.Millisecond, (*sender).batch},
	{"against the rules", orders, []*library{goClient, nodeJS}, 2 * time.Second, (*sender).againstTheRules},
}

// sender is one library at one job.
type sender struct {
	*client
	soak   *soak
	label  string
	random *rand.Rand
	done   *atomic.Int64
}

func (s *soak) startProducers() {
	s.tally.require(refusedForSpace)
	for _, name := range []string{committed, rolledBack, checked} {
		s.tally.require(name)
	}
	type use struct {
		library           *library
		kind, topic, user string
	}
	shared := map[use]*client{}
	var starts []func()
	for _, j := range jobs {
		for _, l := range j.libraries {
			u := use{l, "producer", j.topic, application}
			if j.name == "transaction" && !l.grpc {
				u.kind = "transactional"
			} else if j.name == "against the rules" {
				u.user = onlooker
			}
			if shared[u] == nil {
				shared[u] = s.open(l, driver.Options{Kind: u.kind, Topic: u.topic, User: u.user})
			}
			label := j.name + " by " + l.name
			sender := &sender{shared[u], s, label, seeded(label), s.tally.require("sent: " + label)}
			starts = append(starts, func() { s.sending.repeat(j.rest, func() { j.step(sender) }) })
			if j.name == "transaction" {
				s.receiving.repeat(500*time.Millisecond, sender.answerChecks)
			}
		}
	}
	for _, start := range starts { // only now, as a library is slow to open on a busy machine
		start()
	}
}

const refusedForSpace = "sends: refused for lack of space"

func (s *sender) draft(e *entry) driver.Message {
	e.topic, e.sender, e.copiesMax = s.options.Topic, s.label, s.copiesMax
	return s.soak.ledger.add(e, s.random)
}

// send makes one request, and reports whether it was acknowledged.
func (s *sender) send(op, verdict string, messages ...driver.Message) (driver.Receipt, bool) {
	var receipts []driver.Receipt
	if err := s.call(op, driver.Args{Messages: messages, Verdict: verdict}, &receipts); err != nil {
		s.soak.tally.counter("sends: failed for " + s.name).Add(1)
		if strings.Contains(err.Error(), "sends are refused") {
			s.soak.tally.counter(refusedForSpace).Add(1)
		}
		return driver.Receipt{}, false
	}
	s.soak.ledger.acknowledged.Add(int64(len(messages)))
	return receipts[0], true
}

// store sends messages that go straight to one queue.
func (s *sender) store(op string, entries []*entry, messages ...driver.Message) {
	receipt, ok := s.send(op, "", messages...)
	if !ok {
		return
	}
	for i, e := range entries {
		if !s.grpc {
			e.place.Store(&driver.Position{Queue: receipt.Queue, Offset: receipt.Offset + int64(i)})
		}
		e.fate.Store(int32(owed))
		s.done.Add(1)
	}
}

func (s *sender) plain() {
	e := &entry{}
	s.store("sync", []*entry{e}, s.draft(e))
}

func (s *sender) batch() {
	entries := make([]*entry, 2+s.random.IntN(16))
	var messages []driver.Message
	for i := range entries {
		entries[i] = &entry{}
		messages = append(messages, s.draft(entries[i]))
		messages[i].Queue = messages[0].Queue
	}
	s.store("batch", entries, messages...)
}

func (s *sender) ordered() {
	e := &entry{lane: s.label}
	message := s.draft(e)
	message.Queue = slices.Index(libraries, s.library) % queues
	if s.grpc {
		message.Group = e.lane
	}
	s.store("sync", []*entry{e}, message)
}

// price sets or deletes a key. A few keys change all the time, and most seldom.
func (s *sender) price() {
	key := s.random.IntN(1 + s.random.IntN(500))
	e := &entry{key: fmt.Sprint("item-", key), deletes: s.random.IntN(8) == 0}
	message := s.draft(e)
	if message.Queue = key % queues; e.deletes {
		message.Properties["VARVE_TOMBSTONE"] = "true"
	}
	s.store("sync", []*entry{e}, message)
}

// draftTimer uses a delay level where the library has nothing else. Level n is n seconds.
func (s *sender) draftTimer(seconds int) (*entry, driver.Message) {
	level := s.library == goClient || s.library == java4
	if level {
		seconds = 1 + seconds%5
	}
	e := &entry{due: time.Now().Add(time.Duration(seconds) * time.Second).Truncate(time.Second)}
	message := s.draft(e)
	if message.Delay = (&driver.Delay{Kind: driver.DeliverAt, Value: e.due.UnixMilli()}); level {
		message.Delay = &driver.Delay{Kind: driver.DelayLevel, Value: int64(seconds)}
	}
	return e, message
}

// timer waits long enough, at times, to be sealed and uploaded meanwhile.
func (s *sender) timer() {
	e, message := s.draftTimer(2 + s.random.IntN(40))
	if _, ok := s.send("sync", "", message); ok {
		e.fate.Store(int32(owed))
		s.done.Add(1)
	}
}

// recalledTimer at times races the release.
func (s *sender) recalledTimer() {
	e, message := s.draftTimer(1 + s.random.IntN(10))
	receipt, ok := s.send("sync", "", message)
	if !ok {
		return
	}
	time.Sleep(time.Duration(s.random.IntN(1000)) * time.Millisecond)
	if s.call("recall", driver.Args{RecallHandle: receipt.RecallHandle}, nil) == nil {
		e.fate.Store(int32(forbidden))
		s.done.Add(1)
	}
}

func (s *sender) againstTheRules() {
	e := &entry{}
	message := s.draft(e)
	e.fate.Store(int32(forbidden))
	err := s.call("sync", driver.Args{Messages: []driver.Message{message}}, nil)
	if err == nil {
		s.soak.t.Errorf("%v was acknowledged", e)
	} else if strings.Contains(err.Error(), "needs Pub") {
		s.done.Add(1)
	}
}
