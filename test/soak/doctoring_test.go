//go:build linux

package soak

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// requireDoctoringIsNoticed shows that the rules can fail on this run's own records, each for its own reason.
func (s *soak) requireDoctoringIsNoticed(archive view) {
	notice := func(what, complaint string, faults []error) {
		if !strings.Contains(fmt.Sprint(faults), complaint) {
			s.t.Errorf("%s goes unnoticed: %v", what, faults)
		}
		s.tally.require("accounts: doctored records that were rejected").Add(1)
	}
	first := func(topic string, holds func(*entry) bool) int {
		at := slices.IndexFunc(archive[topic], func(r record) bool { return holds(s.ledger.find(r.Sum)) })
		if at < 0 {
			s.t.Fatalf("%s has too little to doctor", topic)
		}
		return at
	}
	changed := func(topic string, at int, change func(*record)) []record {
		rows := slices.Clone(archive[topic])
		change(&rows[at])
		return rows
	}
	without := func(topic string, at int) []record { return slices.Delete(slices.Clone(archive[topic]), at, at+1) }

	rows := archive[orders]
	plain := first(orders, func(e *entry) bool { return e.place.Load() != nil })
	timer := first(orders, func(e *entry) bool { return !e.due.IsZero() })
	lost, repeated := without(orders, plain), slices.Insert(slices.Clone(rows), plain, rows[plain])
	altered := changed(orders, plain, func(r *record) { r.Sum = sumOf(nil) })
	notice("a lost row", "lacks", s.ledger.checkArchive(orders, lost))
	notice("a repeated row", "too often", s.ledger.checkArchive(orders, repeated))
	notice("an altered row", "nobody sent", s.ledger.checkArchive(orders, altered))
	notice("a moved row", "its receipt", s.ledger.checkArchive(orders, changed(orders, plain, func(r *record) { r.Offset++ })))
	notice("an early timer", "before it was due", s.ledger.checkArchive(orders, changed(orders, timer, func(r *record) { r.StoredMs = 0 })))
	for _, job := range []string{"recalled timer", "transaction"} {
		entries := s.ledger.all()
		if at := slices.IndexFunc(entries, func(e *entry) bool { return e.is(forbidden) && strings.HasPrefix(e.sender, job) }); at >= 0 {
			notice("a forbidden "+job, "forbidden", s.ledger.checkArchive(orders, changed(orders, plain, func(r *record) { r.Sum = entries[at].sum })))
		}
	}
	reversed := slices.Clone(archive[steps])
	slices.Reverse(reversed)
	notice("a reversed lane", "before message", s.ledger.checkArchive(steps, reversed))

	now := time.Now()
	notice("a lost message", "lacks", s.ledger.checkQueues(orders, lost, rows, now))
	notice("a repeated message", "archive has not", s.ledger.checkQueues(orders, repeated, rows, now))
	notice("an altered message", "archive has not", s.ledger.checkQueues(orders, altered, rows, now))
	notice("an early expiry", "lacks", s.ledger.checkQueues(clicks, without(clicks, 0), archive[clicks], time.UnixMilli(archive[clicks][0].StoredMs)))
	notice("a key's lost value", "lacks", s.ledger.checkQueues(prices, nil, archive[prices], now))
}
