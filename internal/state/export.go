package state

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/varvemq/varve/internal/commitlog"
)

// YoungBytes is how much log may follow a queue's first message while the queue counts as young.
const YoungBytes = 4 << 30

// exportedPrefixes are the keys that go to a new store, in an order that puts each after what it refers to.
// Queues go between the groups and the rest.
var exportedPrefixes = []byte{
	prefixUser, prefixSettings, prefixTopic, prefixGroup, prefixHead, prefixExtent, prefixQueueExtent, prefixPosition, prefixReset, prefixLock,
	prefixItem, prefixGivenUp, prefixDead, prefixCompacted, prefixTierObject, prefixTierBlock, prefixArchiveRun, prefixArchiveNote,
}

// Export is the state as one entry left it, being written out as the records that found a new store with the same
// contents. Its messages are not part of it: the new store has them in sealed objects.
type Export struct {
	Changes   uint64 // see Store.Changes
	Queues    []ExportedQueue
	TierBytes int64 // of the objects that Next has passed

	store    *Store
	stored   *pebble.Snapshot
	counters Counters
	endPos   commitlog.Pos

	begun     bool
	prefixes  []byte // those yet to be written
	nextKey   []byte
	nextQueue int
}

// ExportedQueue is a queue as an export has it.
type ExportedQueue struct {
	Key QueueKey
	Bounds
}

// Export takes a snapshot, which holds up nothing, with or without the tier's catalog. The caller must close it.
func (s *Store) Export(withTier bool) (*Export, error) {
	s.mu.RLock()
	stored, err := s.hold()
	e := &Export{Changes: s.changes, store: s, stored: stored, counters: s.marks.Counters, endPos: s.endPos, prefixes: exportedPrefixes}
	s.eachQueue(func(q QueueKey, b Bounds) { e.Queues = append(e.Queues, ExportedQueue{q, b}) })
	s.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	if !withTier {
		e.prefixes = slices.DeleteFunc(slices.Clone(e.prefixes), inTierCatalog)
	}
	slices.SortFunc(e.Queues, func(a, b ExportedQueue) int { return CompareQueues(a.Key, b.Key) })
	return e, nil
}

func inTierCatalog(prefix byte) bool { return prefix == prefixTierObject || prefix == prefixTierBlock }

// Changes counts the records that this process has applied and that may show in an export.
func (s *Store) Changes() uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.changes
}

// Close lets the store drop what only the export needed.
func (e *Export) Close() { e.store.release(e.stored) }

// Outlived reports whether a message in the spans that was live in the export has since expired, died or gone with
// its topic. If none has, reading the spans until now gave what the export owes.
func (e *Export) Outlived(spans []Span) (bool, error) {
	for _, span := range spans {
		now := e.store.Bounds(span.Queue)
		if now.Min > span.From || now.Max < span.To {
			return true, nil
		} else if now.DeadBelow <= span.From {
			continue
		}
		then, err := e.store.countDeadIn(e.stored, span.Queue, span.From, span.To)
		if err != nil {
			return false, err
		}
		// Expiry takes the marks away too, so the bounds are read again.
		dead, err := e.store.countDeadIn(e.store.db, span.Queue, span.From, span.To)
		if now = e.store.Bounds(span.Queue); dead != then || now.Min > span.From || now.Max < span.To || err != nil {
			return true, err
		}
	}
	return false, nil
}

// Next adds records to b until it has about this many bytes, and reports whether any are left.
func (e *Export) Next(b *Builder, bytes int) (more bool, err error) {
	if !e.begun {
		e.begun = true
		b.Add(importRecord(nil, []byte{prefixMarks}, appendVarints(nil, e.counters.LastID, e.counters.LastTime, int64(e.counters.NextAddress))))
		b.Add(&Record{Kind: KindSeal, Time: e.counters.LastTime + 1})
	}
	for len(e.prefixes) > 0 && b.Len() < bytes && err == nil {
		if e.prefixes[0] == prefixHead {
			e.addQueues(b, bytes)
		} else {
			err = e.addKeys(b, bytes)
		}
	}
	return len(e.prefixes) > 0, err
}

func (e *Export) addQueues(b *Builder, bytes int) {
	for ; e.nextQueue < len(e.Queues); e.nextQueue++ {
		if b.Len() >= bytes {
			return
		}
		q := e.Queues[e.nextQueue]
		young := q.FirstPos > 0 && e.endPos-q.FirstPos < YoungBytes
		q.Sealed[Cold], q.Hot, q.HotPos, q.HotTime, q.HotBytes, q.FirstPos = 0, q.Max, 0, 0, 0, 0
		if young {
			q.FirstPos = 1 // the start of the new log
		}
		b.Add(importRecord(nil, queueKey(prefixHead, q.Key), q.append(nil)))
	}
	e.prefixes = e.prefixes[1:]
}

func (e *Export) addKeys(b *Builder, bytes int) error {
	return e.store.iterate(e.stored, e.prefixes[:1], func(it *pebble.Iterator) (err error) {
		var room [256]byte
		for ok := it.SeekGE(e.nextKey); ok && err == nil; ok = it.Next() {
			key, value := it.Key(), it.Value()
			if b.Len() >= bytes {
				e.nextKey = slices.Clone(key)
				return nil
			}
			switch key[0] {
			case prefixItem: // applying it makes the due key and the count again
				r := ItemRecord(parseClaim(key), numberAfterClaim(key, 0), Item{}, Item{Status: Waiting})
				err = e.store.decode(key, value, r.Item.decode)
				b.Add(&r)
			case prefixTierObject:
				var o Object
				if err = e.store.decode(key, value, o.decode); o.Live > 0 {
					e.TierBytes += o.Size
					b.Add(importRecord(room[:0], key, value))
				}
			default:
				b.Add(importRecord(room[:0], key, value))
			}
		}
		e.prefixes, e.nextKey = e.prefixes[1:], nil
		return err
	})
}

// Manifests returns the data of the last KindManifests record, or nil.
func (s *Store) Manifests() (data []byte, err error) {
	_, err = s.get([]byte{prefixManifests}, func(in *varints) { data = slices.Clone(in.rest) })
	return data, err
}
