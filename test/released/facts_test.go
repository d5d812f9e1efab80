package released

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/archive"
	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// facts is what a store holds, a line each. The first word is the kind. Released lines never change: to show more,
// add a kind, which the specimens that are older than it are not asked for.
type facts []string

func (f *facts) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func kindOf(line string) string { kind, _, _ := strings.Cut(line, " "); return kind }

// ofTheNode are the kinds that a manifest leaves behind.
var ofTheNode = []string{"standing", "member", "event"}

// compare wants just the expected lines, of each kind that they have and that is not excused.
func compare(t *testing.T, found, expected []string, excused ...string) {
	t.Helper()
	balance, kinds := map[string]int{}, map[string]bool{}
	for _, line := range expected {
		balance[line]--
		kinds[kindOf(line)] = !slices.Contains(excused, kindOf(line))
	}
	for _, line := range found {
		balance[line]++
	}
	for _, line := range slices.Sorted(maps.Keys(balance)) {
		if n := balance[line]; n < 0 && kinds[kindOf(line)] {
			t.Errorf("missing:    %s", line)
		} else if n > 0 && kinds[kindOf(line)] {
			t.Errorf("unexpected: %s", line)
		}
	}
}

// observe changes nothing.
func (s *site) observe() (f facts) {
	s.observeCatalog(&f)
	for _, topic := range s.State().Topics() {
		var its facts
		if s.observeTopic(&its, topic); topic.Queues() >= wideQueues {
			slices.Sort(its)
			its = facts{fmt.Sprintf("wide %s facts=%d sum=%08x", topic.Name, len(its), crc32.ChecksumIEEE([]byte(strings.Join(its, "\n"))))}
		}
		f = append(f, its...)
	}
	s.observeNode(&f)
	return f
}

func (s *site) observeCatalog(f *facts) {
	for _, t := range s.State().Topics() {
		f.add("topic %s id=%d queues=%d/%d perm=%d flag=%d ordered=%v filter=%q %v",
			t.Name, t.ID, t.ReadQueues, t.WriteQueues, t.Perm, t.SysFlag, t.Order, t.FilterType, t.Attributes)
	}
	for _, g := range s.State().Groups() {
		f.add("group %s id=%d consume=%v broadcast=%v fromMin=%v orderly=%v notify=%v retries=%d/%d timeout=%d flag=%d policy=%q %v",
			g.Name, g.ID, g.ConsumeEnable, g.BroadcastEnable, g.FromMinEnable, g.Orderly, g.NotifyChanges, g.RetryQueues, g.RetryMax,
			g.TimeoutMinutes, g.SysFlag, g.RetryPolicy, g.Attributes)
		for topic, filter := range g.Filters {
			f.add("subscription %s %s %s %q", g.Name, topic, filter.Type, filter.Expression)
		}
		for topic, mode := range g.Modes {
			f.add("mode %s %s pop=%v shared=%d", g.Name, topic, mode.Pop, mode.SharedQueues)
		}
	}
	for _, u := range s.State().Users() {
		f.add("user %s password=%q super=%v disabled=%v", u.Name, string(u.Password), u.Super, u.Disabled)
		for _, r := range u.Rules {
			f.add("rule %s %s %v from=%v deny=%v default=%v", u.Name, r.Resource, r.Actions, r.SourceIPs, r.Deny, r.Default)
		}
	}
	settings, err := s.Broker.Settings()
	ok(s.t, err)
	for _, setting := range settings {
		if setting.Source == "online" {
			f.add("setting %s=%s", setting.Name, setting.Value)
		}
	}
	s.observeClaims(f)
}

func (s *site) observeClaims(f *facts) {
	name := func(c state.Claim) string {
		return fmt.Sprintf("%s %s/%d", s.State().GroupByID(c.Group).Name, s.State().TopicByID(c.Queue.Topic).Name, c.Queue.ID)
	}
	positions, err := s.State().AllPositions()
	ok(s.t, err)
	for c, offset := range positions {
		f.add("position %s %d", name(c), offset)
	}
	resets, err := s.State().Resets()
	ok(s.t, err)
	for c, offset := range resets {
		f.add("reset %s %d", name(c), offset)
	}
	locks, err := s.State().Locks()
	ok(s.t, err)
	for c, lock := range locks {
		f.add("lock %s %s until=%d", name(c), lock.Client, lock.Expires)
	}
}

func (s *site) observeTopic(f *facts, topic *state.Topic) {
	bounds := map[state.QueueKey]state.Bounds{}
	s.State().EachQueueOf(topic.ID, func(q state.QueueKey, b state.Bounds) { bounds[q] = b })
	keys := map[string]bool{}
	for q, b := range bounds {
		name := fmt.Sprintf("%s/%d", topic.Name, q.ID)
		f.add("queue %s %d-%d", name, b.Min, b.Max)
		for _, m := range s.messages(topic, q, b) {
			f.add("message %s/%d address=%d prepared=%d flags=%d/%d born=%d@%v stored=%d@%v reconsumes=%d body=%s properties=%s",
				name, m.Offset, m.Address, m.Prepared, m.Flag, m.SysFlag, m.BornTime, m.BornHost, m.StoreTime, m.StoreHost, m.Reconsumes,
				brief(m.Body), brief(m.Properties))
			for _, key := range state.MessageKeys(m.Properties) {
				keys[string(key)] = true
			}
			if !q.Parks() {
				offset, err := s.Broker.OffsetAt(broker.Queue{Topic: topic.Name, ID: q.ID}, m.StoreTime, false)
				ok(s.t, err)
				f.add("seek %s/%d %d", name, m.Offset, offset)
			}
		}
		s.observeItems(f, name, state.Claim{Queue: q}, b)
		for _, g := range s.State().Groups() {
			if topic.Queues() < wideQueues { // no group reads that one
				s.observeItems(f, g.Name+" "+name, state.Claim{Group: g.ID, Queue: q}, b)
			}
		}
	}
	for key := range keys {
		var batch reader.Batch
		hits, err := s.Broker.FindByKey(broker.KeyQuery{Topic: topic.Name, Key: key, Settled: true}, &batch)
		ok(s.t, err)
		batch.Release()
		var places []string
		for _, hit := range hits {
			places = append(places, fmt.Sprintf("%d/%d", hit.Queue.ID, hit.Offset))
		}
		slices.Sort(places)
		f.add("key %s %s %v", topic.Name, key, places)
	}
}

func brief(text []byte) string {
	if len(text) > 400 {
		return fmt.Sprintf("%q+%d:%08x", text[:20], len(text)-20, crc32.ChecksumIEEE(text))
	}
	return fmt.Sprintf("%q", text)
}

// messages reads a queue by offset, as a consumer does, and each message again by its address.
func (s *site) messages(topic *state.Topic, q state.QueueKey, b state.Bounds) (all []message.Message) {
	var addresses []message.Address
	for offset := b.Min; offset < b.Max && !q.Parks(); {
		var batch reader.Batch
		result, err := s.Broker.Browse(broker.Queue{Topic: topic.Name, ID: q.ID}, offset, 32, "", &batch)
		if ok(s.t, err); result.Next <= offset {
			s.t.Fatalf("a read of %s/%d at %d went nowhere", topic.Name, q.ID, offset)
		}
		for _, m := range s.decode(&batch) {
			all, addresses = append(all, m), append(addresses, m.Address)
		}
		offset = result.Next
	}
	for offset := b.Min; offset < b.Max && q.Parks(); offset++ {
		address, _, err := s.State().AddressAt(q, offset)
		ok(s.t, err)
		addresses = append(addresses, address)
	}
	for i, address := range addresses {
		var batch reader.Batch
		ok(s.t, s.Broker.MessageAt(address, &batch))
		if m := s.decode(&batch)[0]; q.Parks() {
			all = append(all, m)
		} else if !slices.Equal(m.Append(nil), all[i].Append(nil)) {
			s.t.Errorf("address %d leads to another message than %s/%d/%d", address, topic.Name, q.ID, all[i].Offset)
		}
	}
	return all
}

func (s *site) decode(batch *reader.Batch) []message.Message {
	defer batch.Release()
	all := make([]message.Message, len(batch.Messages))
	for i, encoded := range batch.Messages {
		ok(s.t, errOf(all[i].Decode(slices.Clone(encoded))))
	}
	return all
}

func (s *site) observeItems(f *facts, name string, c state.Claim, b state.Bounds) {
	ok(s.t, s.State().Items(c, 0, math.MaxInt64, func(offset int64, it state.Item) bool {
		f.add("item %s/%d %s due=%d count=%d time=%d since=%d ref=%d", name, offset, it.Status, it.Due, it.Count, it.Time, it.Since, it.Ref)
		return true
	}))
	if open := s.State().Agenda(c).Open; open > 0 {
		f.add("open %s %d", name, open)
	}
	for offset := b.Min; offset < b.Max && c.Group != 0; offset++ {
		gaveUp, err := s.State().GaveUp(c, offset)
		if ok(s.t, err); gaveUp {
			f.add("item %s/%d %s", name, offset, state.GivenUp)
		}
	}
}

func (s *site) observeNode(f *facts) {
	f.add("standing %d", s.Broker.Standing())
	for _, m := range s.Replica().Status().Members {
		f.add("member %s at=%s id=%x votes=%v", cmp.Or(m.Name, "-"), m.Address, m.ID, m.Votes)
	}
	log := s.auditLog()
	defer log.Close()
	found, err := log.Read(audit.Query{})
	ok(s.t, err)
	for _, e := range found.Events {
		f.add("event %d node=%s user=%s from=%s via=%s %q %q %q %s %q", e.Time.UnixNano(), e.Node, e.User, e.From, e.Via, e.Action, e.Target, e.Detail, e.Outcome, e.Reason)
	}
}

func (s *site) auditLog() *audit.Log {
	o := s.options(leaderSettings)
	return audit.Open(s.disk, o.Config.RootDir, "n0", o.Config.AuditLogBytes, o.Logger)
}

// observeTables archives what waits, and then holds each table to the store's messages and digests.
func (s *site) observeTables() (f facts) {
	for _, topic := range s.Reconciler().Topics() {
		ok(s.t, s.Archive().Flush(s.t.Context(), topic))
		r := s.verifyTable(topic)
		f.add("table %s rows=%d accepted=%d", topic, r.Rows, r.Accepted)
		pinned, err := s.Archive().Pin(s.t.Context(), topic)
		ok(s.t, err)
		s.observeRows(&f, topic, pinned)
		pinned.Release()
	}
	return f
}

func (s *site) verifyTable(topic string) reconcile.Report {
	r, err := s.Reconciler().Reconcile(s.t.Context(), topic, reconcile.Verify, func(reconcile.Progress) {})
	if ok(s.t, err); r.Faults != (reconcile.Faults{}) || r.Lag+r.Unchecked+r.Others > 0 {
		s.t.Errorf("the table of %s: %+v", topic, r)
	}
	return r
}

func (s *site) observeRows(f *facts, topic string, pinned *archive.Pinned) {
	in := rows.NewReader(pinned.Table.Place(), pinned.Snapshot.Layout)
	ok(s.t, pinned.Table.Files(s.t.Context(), pinned.Snapshot, func(file lake.File) error {
		return in.Rows(s.t.Context(), file, func(r *rows.Row) error {
			f.add("row %s/%d/%d body=%s digest=%x", topic, r.Queue, r.Offset, brief(r.Body), r.Digest())
			return nil
		})
	}))
}
