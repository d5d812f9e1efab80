//go:build linux

package soak

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// lookup goes back for acknowledged messages of any age, and so to every layer. The libraries report some failures
// as an empty answer, so it stays with a message until it has found it.
type lookup struct {
	name   string
	wanted atomic.Pointer[entry]
}

func (s *soak) startLookups() {
	admin := s.open(java5, driver.Options{Kind: "admin", Topic: orders})
	s.startLookup("by key", func(e *entry) (found []driver.Message) {
		_ = admin.call("byKey", driver.Args{Topic: orders, Key: e.key}, &found)
		return found
	})
	puller := s.open(java4, driver.Options{Kind: "pull", Topic: orders})
	s.startLookup("by offset", func(e *entry) []driver.Message {
		var pulled driver.Pulled
		_ = puller.call("pull", driver.Args{Queue: e.place.Load().Queue, Offset: e.place.Load().Offset, Count: 8}, &pulled)
		return pulled.Messages[:min(1, len(pulled.Messages))]
	})
}

func (s *soak) startLookup(name string, search func(*entry) []driver.Message) {
	l, random, count := &lookup{name: name}, seeded(name), s.tally.require("found: "+name)
	s.lookups = append(s.lookups, l)
	s.receiving.repeat(500*time.Millisecond, func() {
		e, entries := l.wanted.Load(), s.ledger.all()
		for tries := 0; e == nil; tries++ {
			if tries == 10 || len(entries) == 0 {
				return
			} else if drawn := pick(random, entries); drawn.topic == orders && drawn.place.Load() != nil {
				e = drawn
			}
		}
		l.wanted.Store(e)
		found := search(e)
		if slices.ContainsFunc(found, func(m driver.Message) bool { return sumOf(m.Body) != e.sum }) {
			s.t.Errorf("looking for %v %s gave another message", e, name)
		}
		if len(found) > 0 {
			count.Add(1)
			l.wanted.Store(nil)
		}
	})
}

// awaitProgress requires that the lookup is not stuck on a message that cannot be found.
func (s *soak) awaitProgress(l *lookup) {
	stuck := l.wanted.Load()
	eventually(s.t, func() error {
		if stuck != nil && l.wanted.Load() == stuck {
			return fmt.Errorf("%v is not found %s", stuck, l.name)
		}
		return nil
	})
}
