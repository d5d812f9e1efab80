//go:build linux

package soak

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// record is a stored message, or a row of the archive.
type record struct {
	driver.Position
	Sum      string
	StoredMs int64
}

func inOrder(a, b record) int {
	return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Offset, b.Offset))
}

// checkArchive holds a topic's rows, which are in order, to the ledger.
func (l *ledger) checkArchive(topic string, rows []record) (faults []error) {
	fault := func(format string, args ...any) { faults = append(faults, fmt.Errorf(format, args...)) }
	places, next := map[*entry][]driver.Position{}, map[int]int64{}
	var firsts []*entry
	for _, row := range rows {
		if row.Offset != next[row.Queue] {
			fault("has offset %d of queue %d where %d is due", row.Offset, row.Queue, next[row.Queue])
		}
		next[row.Queue] = row.Offset + 1
		e := l.find(row.Sum)
		if e == nil || e.topic != topic {
			fault("has a body at %v that nobody sent there", row.Position)
			continue
		} else if time.UnixMilli(row.StoredMs).Before(e.due) {
			fault("has %v from %d, before it was due at %d", e, row.StoredMs, e.due.UnixMilli())
		}
		if places[e] = append(places[e], row.Position); len(places[e]) == 1 {
			firsts = append(firsts, e)
		}
	}
	for _, e := range l.of(topic) {
		switch at, promised := places[e], e.place.Load(); {
		case e.is(owed) && len(at) == 0:
			fault("lacks %v", e)
		case e.is(forbidden) && len(at) > 0:
			fault("has %v, which is forbidden, at %v", e, at)
		case len(at) > e.copiesMax:
			fault("has %v too often, at %v", e, at)
		case promised != nil && !slices.Contains(at, *promised):
			fault("has %v at %v, and its receipt says %v", e, at, *promised)
		}
	}
	return append(faults, checkOrder(firsts)...)
}

// checkOrder requires that the acknowledged messages of each lane come as they were sent.
func checkOrder(entries []*entry) (faults []error) {
	last := map[string]*entry{}
	for _, e := range entries {
		if e.lane == "" || !e.is(owed) {
			continue
		} else if before := last[e.lane]; before != nil && before.id > e.id {
			faults = append(faults, fmt.Errorf("has %v before %v", before, e))
		}
		last[e.lane] = e
	}
	return faults
}

// checkQueues holds what a broker has served of a topic, up to a time, to the rows that checkArchive has accepted.
// It may lack only what retention or compaction may have taken.
func (l *ledger) checkQueues(topic string, served, rows []record, read time.Time) (faults []error) {
	left := map[record]int{}
	for _, r := range served {
		left[r]++
	}
	latest, kept := map[string]record{}, map[string]bool{} // by key
	for _, row := range rows {
		latest[l.find(row.Sum).key] = row
	}
	for _, row := range rows {
		e, old := l.find(row.Sum), row.StoredMs+shortMs <= read.UnixMilli()
		switch {
		case left[row] > 0:
			left[row]--
			kept[e.key] = true
		case topic == clicks && old:
		case topic == prices && latest[e.key] != row:
		case topic == prices && e.deletes && old && !kept[e.key]:
		default:
			faults = append(faults, fmt.Errorf("lacks %v at %v", e, row.Position))
		}
	}
	for _, r := range served {
		if left[r] > 0 {
			faults = append(faults, fmt.Errorf("has a message at %v that the archive has not", r.Position))
		}
	}
	return faults
}

// summarize joins the first few faults, and is nil if there are none.
func summarize(subject string, faults []error) error {
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("%s has %d faults, beginning with:\n%w", subject, len(faults), errors.Join(faults[:min(5, len(faults))]...))
}
