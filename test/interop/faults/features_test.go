package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

const (
	// parkedFor is how long timers, retries and leases wait: long enough to outlast the leader that took them.
	parkedFor = 30 * time.Second
	// Requests share the topic with the rest, and only this filter keeps them from the other consumers.
	noRequests = "TAGS <> 'request'"
)

func TestEveryFeatureOutlivesAKilledLeader(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, fmt.Sprint("messageDelayLevel=", parkedFor),
		"transactionTimeOut=1000", "transactionCheckInterval=1000", "transactionCheckMax=1000", "traceTopicEnable=true").start()
	admin := g.open(java5, driver.Options{Kind: "admin", RoutePollMillis: quickRoutes})
	oldAdmin := g.open(java4, driver.Options{Kind: "admin", RoutePollMillis: quickRoutes})
	g.insist(admin, "usePop", driver.Args{Topic: topic, Group: "popping"}, nil)
	g.insist(admin, "createGroup", driver.Args{Group: "leasing"}, nil)
	var applications []*application
	for _, l := range libraries {
		applications = append(applications, g.newApplication(l))
	}
	options := driver.Options{SQL: true, Filter: noRequests, Failures: 1, Trace: true, RoutePollMillis: quickRoutes}
	pulling := g.consumeWithEach(options)

	traced := g.traceWithEach(admin, applications)

	// A consumer moves past a failed message only once the broker has taken it back.
	failing := g.store(java5Of(applications).producer, "sync", driver.Message{Tag: driver.FailingTag}, "")
	old := g.AwaitWhole()
	g.awaitPositions(old, g.readFrom(old))
	options.Group, options.Pop = "popping", true
	popping := g.consume(java5, options)
	popping.await([]string{failing.body})
	for _, a := range applications {
		a.beginTransactions()
	}
	leases := g.lease(java5Of(applications).producer)
	recalled := g.store(java5Of(applications).producer, "sync", driver.Message{Tag: "recalled", Keys: "recalled",
		Delay: &driver.Delay{Kind: driver.DelaySeconds, Value: 3600}}, "")
	for _, a := range applications {
		a.setTimers()
	}

	old = g.AwaitWhole()
	old.Kill()
	killed := time.Now()
	t.Logf("killed %s %v before the retries were due", old, time.Until(failing.start.Add(parkedFor)).Round(time.Millisecond))
	g.LeaderAmong(g.Others(old)...)

	leases.requireOnlyUnacknowledgedReturn()
	g.requireFound(admin, recalled)
	g.requireFound(oldAdmin, recalled)
	g.requireRecalled(java5Of(applications).producer, recalled)
	for _, a := range applications {
		a.decideTransactions()
	}
	for _, id := range traced {
		eventually(t, func() error { return g.checkTrace(admin, id) })
	}
	for _, c := range append(pulling, popping) {
		retry := c.awaitRetry(failing.body)
		if c != popping && retry.StoreTime < c.first(failing.body).ArrivalTime+parkedFor.Milliseconds() {
			t.Errorf("%s failed at %d, and its retry was released at %d", c.library.name, c.first(failing.body).ArrivalTime, retry.StoreTime)
		}
		for _, a := range applications {
			a.requireDelivered(c)
		}
	}
	for _, a := range applications {
		a.requireCheckedAfter(killed)
		a.requireReply()
	}

	old.Start()
	// Go's tracer never asks for its route again, so its traces reach the new leader only through the old one.
	g.traceWithEach(admin, applications)
	stored := g.readFromEach()
	for _, a := range applications {
		a.requireStoredOnce(slices.Concat(stored[:]...))
	}
	for _, c := range append(pulling, popping) {
		for _, a := range applications {
			c.requireEach(a.requests, 0)
		}
	}
}

func java5Of(applications []*application) *application {
	return applications[slices.Index(libraries, java5)]
}

// insist repeats a call until it succeeds, since a busy machine can cause an election at any time.
func (g *group) insist(c *client, op string, args driver.Args, result any) {
	g.t.Helper()
	eventually(g.t, func() error { return c.call(patience, op, args, result) })
}

// store sends a message until it is acknowledged. Each attempt has a body of its own, as a failed one may be stored too.
func (g *group) store(producer *client, op string, message driver.Message, verdict string) (s send) {
	g.t.Helper()
	eventually(g.t, func() error {
		s = send{producer: producer, body: newBody(), start: time.Now()}
		message.Body = []byte(s.body)
		receipts := make([]driver.Receipt, 1)
		s.err = producer.call(patience, op, driver.Args{Messages: []driver.Message{message}, Verdict: verdict}, &receipts)
		s.receipt = receipts[0]
		return s.err
	})
	return s
}

// requireFound uses a key that the old leader was given.
func (g *group) requireFound(admin *client, timer send) {
	g.t.Helper()
	eventually(g.t, func() error {
		var found []driver.Message
		if err := admin.call(patience, "byKey", driver.Args{Topic: topic, Key: "recalled"}, &found); err != nil {
			return err
		} else if !slices.ContainsFunc(found, func(m driver.Message) bool { return m.ID == timer.receipt.ID }) {
			return fmt.Errorf("the waiting timer is not among the %d messages with its key", len(found))
		}
		return nil
	})
}

// requireRecalled uses a handle that the old leader gave.
func (g *group) requireRecalled(producer *client, timer send) {
	g.t.Helper()
	var id string
	if g.insist(producer, "recall", driver.Args{RecallHandle: timer.receipt.RecallHandle}, &id); id != timer.receipt.ID {
		g.t.Errorf("recalling %s gave %q", timer.receipt.ID, id)
	}
}

// find returns the first delivery of a body with at least so many retries behind it.
func (c *consumer) find(body string, retries int) (driver.Message, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, d := range c.got {
		if d.body == body && d.message.Retries >= retries {
			return d.message, true
		}
	}
	return driver.Message{}, false
}

func (c *consumer) first(body string) driver.Message {
	c.t.Helper()
	c.await([]string{body})
	message, _ := c.find(body, 0)
	return message
}

func (c *consumer) awaitRetry(body string) (retry driver.Message) {
	c.t.Helper()
	eventually(c.t, func() error {
		var found bool
		if retry, found = c.find(body, 1); !found {
			return fmt.Errorf("the %s consumer has had no retry of %.20q", c.library.name, body)
		}
		return nil
	})
	return retry
}
