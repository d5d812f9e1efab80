package state

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
)

// history writes random entries, and keeps in plain maps what a store that applied them must hold.
type history struct {
	*rand.Rand
	log       []commitlog.Entry
	builder   Builder
	lastID    int64
	address   message.Address
	topics    []TopicID
	queues    map[QueueKey]*modelQueue
	positions map[Claim]int64
	items     map[Claim]map[int64]Item
	keyed     []keyed
}

type modelQueue struct {
	min       int64
	entries   []IndexEntry
	addresses []message.Address
}

const modelGroup = GroupID(1 << 20)

func newHistory(seed uint64) *history {
	return &history{
		Rand: rand.New(rand.NewPCG(seed, 0)), queues: map[QueueKey]*modelQueue{}, positions: map[Claim]int64{}, items: map[Claim]map[int64]Item{},
	}
}

func (h *history) next() commitlog.Entry {
	e := commitlog.Entry{Index: uint64(len(h.log) + 1), Term: 1}
	if len(h.log) > 0 {
		e.Pos = h.log[len(h.log)-1].End()
	}
	h.builder = Builder{}
	for range 1 + h.IntN(3) {
		h.addRecords(e.PayloadPos())
	}
	e.Payload = h.builder.Finish()
	h.log = append(h.log, e)
	return e
}

func (h *history) addRecords(payloadPos commitlog.Pos) {
	if len(h.topics) == 0 || h.IntN(20) == 0 {
		h.lastID++
		h.topics = append(h.topics, TopicID(h.lastID))
		h.builder.Add(TopicRecord(&Topic{ID: TopicID(h.lastID), Name: fmt.Sprint("t", h.lastID), ReadQueues: 2}))
	}
	at := h.IntN(len(h.topics))
	key := QueueKey{h.topics[at], []int32{0, 1, TimerQueue}[h.IntN(3)]}
	if h.queues[key] == nil {
		h.queues[key] = new(modelQueue)
	}
	q := h.queues[key]
	switch choice := h.IntN(26); {
	case choice == 0:
		h.topics = slices.Delete(h.topics, at, at+1)
		maps.DeleteFunc(h.queues, func(k QueueKey, _ *modelQueue) bool { return k.Topic == key.Topic })
		maps.DeleteFunc(h.positions, func(c Claim, _ int64) bool { return c.Queue.Topic == key.Topic })
		maps.DeleteFunc(h.items, func(c Claim, _ map[int64]Item) bool { return c.Queue.Topic == key.Topic })
		h.builder.Add(&Record{Kind: KindDeleteTopic, Queue: QueueKey{Topic: key.Topic}})
	case choice < 4:
		q.min = min(q.min+h.Int64N(400), int64(len(q.entries)))
		h.expireItems(key, q.min)
		h.builder.Add(&Record{Kind: KindExpire, Queue: key, Offset: q.min})
	case choice < 7:
		h.move(Claim{modelGroup + GroupID(h.IntN(3)), key})
	case choice < 13:
		h.changeItems(key, q)
	default:
		h.addMessages(key, q, []int{1, 3, 40, 300}[h.IntN(4)], payloadPos)
	}
}

// move changes a position, or deletes its group. All but a pop end leases.
func (h *history) move(claim Claim) {
	kind := []Kind{KindCommit, KindCommit, KindReset, KindPopped, KindPopped, KindDeleteGroup}[h.IntN(6)]
	h.positions[claim] = h.Int64N(1000)
	if kind == KindDeleteGroup {
		h.builder.Add(GroupRecord(&Group{ID: claim.Group, Name: "g"}))
		maps.DeleteFunc(h.positions, func(c Claim, _ int64) bool { return c.Group == claim.Group })
	}
	for c, items := range h.items {
		if c == claim && kind != KindPopped || c.Group == claim.Group && kind == KindDeleteGroup {
			clear(items)
		}
	}
	h.builder.Add(&Record{Kind: kind, Group: claim.Group, Queue: claim.Queue, Offset: h.positions[claim]})
}

func (h *history) addMessages(key QueueKey, q *modelQueue, count int, payloadPos commitlog.Pos) {
	for i := range count {
		m := message.Message{Queue: key.ID, Offset: int64(len(q.entries)), StoreTime: int64(len(h.log))}
		if len(q.addresses) == 0 || i == 0 && h.IntN(3) == 0 {
			h.address += ExtentSize
			m.Address = h.address
		} else {
			m.Address = q.addresses[len(q.addresses)-1] + 1
		}
		pos := payloadPos + commitlog.Pos(len(h.builder.frames))
		q.entries = append(q.entries, IndexEntry{pos, m.StoreTime, uint32(frameCRCBytes + m.Size()), h.Uint32()})
		q.addresses = append(q.addresses, m.Address)
		h.builder.AddMessage(key, &m, q.entries[m.Offset].TagHash, h.randomKeys(key, &m))
	}
}

func (h *history) compare(t *testing.T, s *Store) {
	t.Helper()
	h.compareItems(t, s)
	h.compareKeys(t, s)
	floor := h.log[len(h.log)-1].End()
	for key, q := range h.queues {
		var got []IndexEntry
		for {
			window := make([]IndexEntry, 1+h.IntN(300))
			n, _, err := s.Index(key, q.min+int64(len(got)), window)
			if must(t, err); n == 0 {
				break
			}
			got = append(got, window[:n]...)
		}
		if b := s.Bounds(key); b.Min != q.min || b.Max != int64(len(q.entries)) || !slices.Equal(got, q.entries[q.min:]) {
			t.Fatalf("queue %v: bounds %+v with %d entries, want %d to %d", key, b, len(got), q.min, len(q.entries))
		}
		if len(got) == 0 {
			continue
		}
		floor = min(floor, got[0].Pos)
		for _, want := range []int64{q.min, q.min + h.Int64N(int64(len(got)))} {
			queue, offset, found, err := s.Resolve(q.addresses[want])
			if must(t, err); !found || queue != key || offset != want {
				t.Fatalf("the address of %v at %d resolves to %v at %d (found %v)", key, want, queue, offset, found)
			}
		}
	}
	positions, err := s.offsets([]byte{prefixPosition})
	if must(t, err); !maps.Equal(positions, h.positions) || s.Floor() != floor || len(s.Topics()) != len(h.topics) {
		t.Fatalf("positions %v, floor %d, %d topics; want %v, %d, %d", positions, s.Floor(), len(s.Topics()), h.positions, floor, len(h.topics))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openOn(t *testing.T, fsys disk.FS, log []commitlog.Entry) *Store {
	t.Helper()
	must(t, disk.MakeDir(fsys, "/store"))
	s, _, err := Open(Options{FS: fsys, Root: "/store", Group: 1, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) }})
	must(t, err)
	for _, e := range log[s.Progress().Replayed:] {
		_, err := s.Apply([]commitlog.Entry{e})
		must(t, err)
	}
	return s
}

func TestStateIsAFunctionOfTheLogWheneverItWasFlushed(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(seed)
			fsys := simdisk.New(seed)
			s := openOn(t, fsys, nil)
			for range 120 {
				s.journal.fewQueues = int(seed % 3 * 4) // so that some saves go to the journal
				_, err := s.Apply([]commitlog.Entry{h.next()})
				must(t, err)
				h.compareDue(t, s)
				s.Floor() // which is remembered, and must follow the next entries
				switch h.IntN(24) {
				case 0, 1:
					must(t, s.Save())
				case 2:
					must(t, s.Checkpoint())
				case 3, 4, 5: // as when Pebble flushes by itself, ahead of the tails
					must(t, s.db.Flush())
				case 6, 7:
					before := digestOf(t, s)
					fsys = fsys.AfterPowerLoss()
					must(t, s.Close())
					if h.IntN(3) == 0 {
						must(t, fsys.RemoveAll("/store/state"))
					}
					s = openOn(t, fsys, h.log)
					h.compare(t, s)
					if got := digestOf(t, s); got != before {
						t.Fatalf("a restart changed the digest from %v to %v", before, got)
					}
				}
			}
			h.compare(t, s)
			plain := openOn(t, simdisk.New(seed), h.log)
			if got, want := digestOf(t, s), digestOf(t, plain); got != want {
				t.Errorf("the digest is %v, and that of a store that never saved is %v", got, want)
			}
			must(t, plain.Close())

			// Nothing may outlive its topic.
			var b Builder
			for _, id := range h.topics {
				b.Add(&Record{Kind: KindDeleteTopic, Queue: QueueKey{Topic: id}})
			}
			_, err := s.Apply([]commitlog.Entry{{Index: uint64(len(h.log) + 1), Payload: b.Finish()}})
			must(t, err)
			for s.SweepingKeys() {
				_, err := s.Apply([]commitlog.Entry{{Index: s.Progress().Applied + 1}})
				must(t, err)
			}
			s.journal.fewQueues = fewQueues
			must(t, s.Save())
			if keys := countKeys(t, s); keys != 3 || s.keys.open.keys > 0 || s.keys.sealed == 0 {
				t.Errorf("%d keys are left, want only the two sets of marks and an empty open run", keys)
			}
			must(t, s.Close())
		})
	}
}

func countKeys(t *testing.T, s *Store) (keys int) {
	t.Helper()
	it, err := s.db.NewIter(nil)
	must(t, err)
	for ok := it.First(); ok; ok = it.Next() {
		keys++
	}
	must(t, it.Close())
	return keys
}

func TestASlowQueueDoesNotGetAKeyPerMessage(t *testing.T) {
	s := openOn(t, simdisk.New(1), nil)
	const messages = 2 * chunkEntriesMin
	for i := range int64(messages) {
		var b Builder
		b.Add(TopicRecord(&Topic{ID: 1, Name: "t"}))
		b.AddMessage(QueueKey{Topic: 1}, &message.Message{Offset: i, Address: message.Address(i)}, 0, nil)
		_, err := s.Apply([]commitlog.Entry{{Index: uint64(i + 1), Payload: b.Finish()}})
		must(t, err)
		must(t, s.Save())
	}
	// The marks, the topic, the head, one extent's two keys, and two chunks.
	if keys := countKeys(t, s); keys != 7 {
		t.Errorf("%d keys for %d messages", keys, messages)
	}
	must(t, s.Close())
}
