package state

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// A scan goes on past what is due, to find what comes next. Without a bound it could cross any number of deleted
// keys, again and again. So it looks only so many milliseconds ahead, and further while it finds few keys there.
const (
	lookAheadMin = 100
	lookAheadMax = 3_600_000
	fewKeys      = 1024
)

// Agenda sums up the open items of a claim.
type Agenda struct {
	Claim Claim
	Open  int64
	Next  int64 // none is due before this
}

// Agenda returns how many of a claim's items are open, without reading any.
func (s *Store) Agenda(c Claim) Agenda {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if a := s.agendas[c]; a != nil {
		return Agenda{c, a.open, a.from.due}
	}
	return Agenda{Claim: c, Next: Never}
}

// Agendas returns every claim that has open items, in the order of CompareClaims.
func (s *Store) Agendas() []Agenda {
	s.mu.RLock()
	all := make([]Agenda, 0, len(s.agendas))
	for c, a := range s.agendas {
		all = append(all, Agenda{c, a.open, a.from.due})
	}
	s.mu.RUnlock()
	slices.SortFunc(all, func(a, b Agenda) int { return CompareClaims(a.Claim, b.Claim) })
	return all
}

// Item returns a claim's item at an offset, or the zero Item.
func (s *Store) Item(c Claim, offset int64) (item Item, err error) {
	_, err = s.get(appendItemKey(make([]byte, 0, claimKeyBytes+8), c, offset), item.decode)
	return item, err
}

// A Visitor takes items until it returns false. It must not call the store.
type Visitor func(offset int64, item Item) (more bool)

// Items visits a claim's items, open or settled, at the offsets from from up to but not including to.
func (s *Store) Items(c Claim, from, to int64, visit Visitor) error {
	if from >= to {
		return nil
	}
	return s.between(s.db, appendItemKey(nil, c, from), appendItemKey(nil, c, to), func(it *pebble.Iterator) error {
		var item Item
		for ok := it.First(); ok; ok = it.Next() {
			if err := s.decode(it.Key(), it.Value(), item.decode); err != nil || !visit(numberAfterClaim(it.Key(), 0), item) {
				return err
			}
		}
		return nil
	})
}

// OpenItems visits a claim's open items by due time and then offset, starting at these. It is for listings.
func (s *Store) OpenItems(c Claim, due, offset int64, visit Visitor) error {
	start := place{due, offset}
	s.mu.RLock()
	a := s.agendas[c]
	if a != nil && start.before(a.from) {
		start = a.from
	}
	s.mu.RUnlock()
	if a == nil {
		return nil
	}
	_, err := s.walkDue(c, start, after(claimKey(prefixDue, c)), func(p place, item Item) bool { return visit(p.offset, item) })
	return err
}

// Due visits a claim's items that are due by a time, earliest first. Of the items that visit did not see, and the
// one that it refused, none is due before next.
func (s *Store) Due(c Claim, until int64, visit Visitor) (next int64, err error) {
	s.mu.RLock()
	a := s.agendas[c]
	s.mu.RUnlock()
	if a == nil {
		return Never, nil
	}
	a.scanning.Lock()
	defer a.scanning.Unlock()
	// Only this scan and Apply write from and added. Apply holds mu until its batch is in Pebble, so what it
	// adds is either seen by the iterator, or is in added.
	s.mu.Lock()
	start := a.from
	a.added = place{Never, Never}
	s.mu.Unlock()
	if start.due > until {
		return start.due, nil
	}

	a.lookAhead = max(a.lookAhead, lookAheadMin)
	horizon := place{due: min(until, Never-a.lookAhead) + a.lookAhead}
	first, next := horizon, horizon.due
	keys, err := s.walkDue(c, start, appendDueKey(nil, c, horizon), func(p place, item Item) bool {
		if p.before(first) {
			first = p
		}
		more := p.due <= until && visit(p.offset, item)
		if !more {
			next = p.due
		}
		return more
	})
	if err != nil {
		return 0, err
	}
	if a.lookAhead = min(2*a.lookAhead, lookAheadMax); next != horizon.due || keys > fewKeys {
		a.lookAhead = lookAheadMin
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.from = first; a.added.before(first) {
		a.from = a.added
	}
	return min(next, a.added.due), nil
}

// walkDue returns how many keys it stepped over, the deleted ones included.
func (s *Store) walkDue(c Claim, start place, end []byte, visit func(place, Item) bool) (keys int, err error) {
	err = s.between(s.db, appendDueKey(nil, c, start), end, func(it *pebble.Iterator) error {
		defer func() { keys = it.Stats().ForwardStepCount[pebble.InternalIterCall] }()
		var item Item
		for ok := it.First(); ok; ok = it.Next() {
			p := place{numberAfterClaim(it.Key(), 0), numberAfterClaim(it.Key(), 1)}
			if err := s.decode(it.Key(), it.Value(), item.decode); err != nil || !visit(p, item) {
				return err
			}
		}
		return nil
	})
	s.stepped.Add(int64(keys))
	return keys, err
}

// KeysScanned returns how many keys the scans by due time have stepped over since Open, the deleted ones included.
func (s *Store) KeysScanned() int64 { return s.stepped.Load() }
