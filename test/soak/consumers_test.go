//go:build linux

package soak

import (
	"fmt"
	"sync"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// always is more failures than any group has retries.
const always = 1000

// consumer is the one member of a consumer group, and what it has been given.
type consumer struct {
	group   string
	library *library
	options driver.Options
	wants   func(*entry) bool // what its filter takes; nil for everything

	mu         sync.Mutex
	deliveries map[*entry]int
	firsts     []*entry // in the order of their first deliveries
	acked      map[*entry]bool
	faults     []error
}

func newConsumers() []*consumer {
	tagged := func(tag string) func(*entry) bool { return func(e *entry) bool { return e.tag == tag } }
	return []*consumer{
		{group: "pulling-all", library: goClient, options: driver.Options{Kind: "push", Topic: orders}},
		{group: "pulling-by-sql", library: java4, options: driver.Options{Kind: "push", Topic: orders, SQL: true, Filter: "amount < 30 AND TAGS <> 'a'"},
			wants: func(e *entry) bool { return e.amount < 30 && e.tag != "a" }},
		{group: "popping-by-tag", library: java5, options: driver.Options{Kind: "push", Topic: orders, Pop: true, Filter: "a"}, wants: tagged("a")},
		{group: "receiving-by-tag", library: javaSDK, options: driver.Options{Kind: "push", Topic: orders, Filter: "b"}, wants: tagged("b")},
		{group: "acking-by-sql", library: python, options: driver.Options{Kind: "simple", Topic: orders, SQL: true, Filter: "amount >= 95"},
			wants: func(e *entry) bool { return e.amount >= 95 }},
		{group: "acking-in-node", library: nodeJS, options: driver.Options{Kind: "simple", Topic: orders, SQL: true, Filter: "amount < 10"},
			wants: func(e *entry) bool { return e.amount < 10 }},
		{group: "pulling-in-order", library: java5, options: driver.Options{Kind: "push", Topic: steps, Orderly: true}},
		{group: "receiving-in-order", library: javaSDK, options: driver.Options{Kind: "push", Topic: steps, Orderly: true}},
		{group: "pulling-with-a-retry", library: goClient, options: driver.Options{Kind: "push", Topic: chores, Failures: 1}},
		{group: "receiving-with-a-retry", library: python, options: driver.Options{Kind: "push", Topic: chores, Failures: 1}},
		{group: "pulling-in-vain", library: java4, options: driver.Options{Kind: "push", Topic: chores, Failures: always, RetriesMax: 1}},
		{group: "receiving-in-vain", library: javaSDK, options: driver.Options{Kind: "push", Topic: chores, Failures: always, RetriesMax: 1}},
	}
}

func (s *soak) startConsumers() {
	s.consumers = newConsumers()
	for _, c := range s.consumers {
		c.options.Group, c.deliveries, c.acked = c.group, map[*entry]int{}, map[*entry]bool{}
		s.createGroup(c.options)
		client, delivered := s.open(c.library, c.options), s.tally.require(fmt.Sprintf("delivered: %s (%s)", c.group, c.library.name))
		simple := c.options.Kind == "simple"
		op, rest := "take", 500*time.Millisecond
		if simple {
			op, rest = "pop", 100*time.Millisecond
		}
		s.receiving.repeat(rest, func() {
			var messages []driver.Message
			_ = client.call(op, driver.Args{Count: 32, InvisibleMillis: 10_000}, &messages) // A pop may fail, and then gives nothing.
			for _, m := range messages {
				delivered.Add(1)
				// One in twenty is dropped, and must come again.
				acked := simple && delivered.Load()%20 != 0 && client.call("ack", driver.Args{OffsetID: m.OffsetID}, nil) == nil
				c.record(s.ledger.find(sumOf(m.Body)), m, acked)
			}
		})
	}
}

func (s *site) createGroup(options driver.Options) {
	create := []string{"group", "create", options.Group, fmt.Sprint("--ordered=", options.Orderly)}
	if options.RetriesMax > 0 {
		create = append(create, fmt.Sprint("--max-retries=", options.RetriesMax))
	}
	s.survivor.Insist(create...)
	s.survivor.Insist("group", "reset", options.Group, "--topic", options.Topic, "--to", "earliest")
	if options.Pop {
		s.survivor.Insist("group", "mode", options.Group, options.Topic, "pop")
	}
}

func (c *consumer) takes(e *entry) bool {
	return e.topic == c.options.Topic && (c.wants == nil || c.wants(e))
}

func (c *consumer) record(e *entry, m driver.Message, acked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case e == nil:
		c.faults = append(c.faults, fmt.Errorf("got %.40q, which nobody sent", m.Body))
		return
	case !c.takes(e):
		c.faults = append(c.faults, fmt.Errorf("got %v, which its filter does not take", e))
	case time.UnixMilli(m.ArrivalTime).Before(e.due):
		c.faults = append(c.faults, fmt.Errorf("got %v at %d, before %d", e, m.ArrivalTime, e.due.UnixMilli()))
	case c.acked[e] && e.copiesMax == 1:
		c.faults = append(c.faults, fmt.Errorf("got %v again after acknowledging it", e))
	}
	if c.deliveries[e]++; c.deliveries[e] == 1 {
		c.firsts = append(c.firsts, e)
	}
	if acked {
		c.acked[e] = true
	}
}

// lacking reports what the consumer is still owed: a delivery, and one more after each failure.
func (c *consumer) lacking(entries []*entry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var faults []error
	for _, e := range entries {
		if e.is(owed) && c.takes(e) && c.deliveries[e] <= c.options.Failures {
			faults = append(faults, fmt.Errorf("was given %v %d times", e, c.deliveries[e]))
		}
	}
	return summarize(c.group, faults)
}

// judge reports what the consumer should not have been given.
func (c *consumer) judge() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	faults := append(checkOrder(c.firsts), c.faults...)
	for _, e := range c.firsts {
		if e.is(forbidden) {
			faults = append(faults, fmt.Errorf("got %v, which is forbidden", e))
		}
	}
	return summarize(c.group, faults)
}
