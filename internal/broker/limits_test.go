package broker_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/filter"
	"github.com/varvemq/varve/internal/state"
)

func TestSubscriptionsAreLoggedOnlyUpToTheirLimit(t *testing.T) {
	r := start(t)
	for group, want := range map[string]int{"fits": 1, "over": 0} {
		joining := broker.Consumer{Group: group, Subscriptions: []broker.Subscription{{Topic: "orders", Expression: strings.Repeat("x", 16<<10-len("orders")+1-want)}}}
		r.join(new(peer), "a", joining)
		r.send(orders, "logged after it")
		stored, _ := r.Group(group)
		r.equal("the subscriptions of "+group, len(stored.Filters), want)
	}
}

func TestOtherWritesHave8MiBBeyondTheBacklogOfSends(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, c := range []struct {
			limit int
			write func() error
		}{
			{32 << 20, func() error { return errOf(r.SendAndWait(newSend(orders, "a"))) }},
			{40 << 20, func() error { return r.CommitAndWait("billing", orders, 1) }},
		} {
			synctest.Wait()
			r.AddBacklog(c.limit)
			began := time.Now()
			r.refused(c.write(), broker.Busy, "nothing was stored")
			r.equal("the wait", time.Since(began), 2*time.Second)
			r.AddBacklog(-1)
			r.ok(c.write())
			r.AddBacklog(1 - c.limit)
		}
	})
}

func TestAPullIsHeldForAMinuteAtMost(t *testing.T) {
	inBubble(t, func(r *rig) {
		h, began := r.newHeld(request(orders, 0, "*"), 61*time.Second), time.Now()
		h.mustHold()
		<-h.woken
		r.equal("the wait", time.Since(began), time.Minute)
		r.equal("answer", r.finish(h.Pull), answer{broker.NoNewMessage, 0, ""})
	})
}

func TestAHeldPullCountsByItsFiltersTextOrCompiledSize(t *testing.T) {
	r := start(t, func(c *config.Config) { c.HeldPullsMax = 3 })
	try := func(s broker.Subscription) error {
		pull := request(orders, 0, "")
		pull.Subscription = &s
		h := r.newHeld(pull, time.Minute)
		defer h.Cancel()
		return errOf(h.run())
	}
	r.ok(try(broker.Subscription{Expression: strings.Repeat("t", 3*256-1)}))
	r.refused(try(broker.Subscription{Expression: strings.Repeat("t", 3*256)}), broker.Busy, "maxHeldPulls")

	for expression := "a<b"; len(expression) < 3*256; expression += " OR a<b" {
		compiled, err := filter.Compile(filter.SQL, expression)
		if r.ok(err); compiled.Bytes() >= 3*(2<<10) {
			r.refused(try(sql(expression)), broker.Busy, "maxHeldPulls")
			return
		}
		r.ok(try(sql(expression)))
	}
	t.Error("no filter was larger by its compiled size")
}

func TestMembershipsHave8MiBOnAConnectionAnd128InAll(t *testing.T) {
	r, filling := start(t), strings.Repeat("f", 8<<20)
	join := func(p *peer, bytes int) error {
		const besides = 256 + len("c") + len("billing")
		return r.Heartbeat(p, broker.Client{ID: "c"}, []broker.Consumer{{Group: "billing", From: filling[:bytes-besides]}})
	}
	first := new(peer)
	r.refused(join(first, 8<<20+1), broker.Busy, "8 MiB on a connection")
	r.ok(join(first, 8<<20-1<<10))
	for range 15 {
		r.ok(join(new(peer), 8<<20))
	}
	r.refused(join(new(peer), 1<<10+1), broker.Busy, "128 MiB in all")
	r.ok(join(new(peer), 1<<10))
	r.Disconnect(first)
	r.ok(join(new(peer), 1<<20))
}

func TestProducerGroupsOfAllConnectionsAreBounded(t *testing.T) {
	t.Parallel()
	r, producers := start(t), make([]producer, 256)
	for group := range 1024 {
		for i, name := 0, []byte(text(group)); i < len(producers); i++ {
			if err := r.AddProducer(&producers[i], name); err != nil {
				t.Fatal(err)
			}
		}
	}
	late := new(producer)
	r.refused(r.AddProducer(late, []byte("0")), broker.Busy, "all of them in 262144")
	r.RemoveProducer(&producers[0], "7")
	r.ok(r.AddProducer(late, []byte("0")))
}

func TestABrokerHasAtMost10000Users(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.ok(r.CreateUsers(9_999))
	r.ok(r.CreateUser(auth.User{Name: "last", Password: "p"}))
	r.refused(r.CreateUser(auth.User{Name: "beyond", Password: "p"}), broker.Invalid, "at most 10000 users")
}

func TestAPageOfAListEndsOnceItHasRead32MiB(t *testing.T) {
	t.Parallel()
	r, body := start(t), strings.Repeat("b", 4<<20)
	failed := r.send(orders, body)
	for range 9 {
		r.sendTimer(orders, body, time.Hour)
		r.ok(r.sendBack(broker.SendBack{Group: "billing", Address: failed.Address, DelayLevel: -1}))
	}
	timers, err := r.ListParked(broker.ParkedQuery{Queue: state.TimerQueue, Max: 100})
	r.ok(err)
	r.equal("timers, and whether more follow", []any{len(timers.Copies), timers.Next != broker.Mark{}}, []any{8, true})
	dead, err := r.ListDeadLetters(broker.DeadLetterQuery{Group: "billing", To: math.MaxInt64, Max: 100})
	r.ok(err)
	r.equal("dead letters, and the next", []any{len(dead.Copies), dead.Next}, []any{8, int64(8)})
}

func TestAStoryShowsAThousandGroups(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.send(orders, "a", "KEYS", "k")
	for group := range 1001 {
		if r.ok(r.CommitAndWait(text(group), orders, 0)); group < 999 {
			continue
		}
		stories, err := r.Stories("k", "", 1)
		r.ok(err)
		r.equal("groups", len(stories.List[0].Fates), 1000)
		r.equal("a note", slices.Contains(stories.List[0].Notes, "only the first 1000 of 1001 groups are shown"), group == 1000)
	}
}

func TestStoriesComeFromThe1024NewestCopies(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.send(orders, "old", "KEYS", "k")
	r.advance(time.Second)
	failing := r.send(orders, "new", "KEYS", "k").Address
	for group := range 1023 {
		r.ok(r.sendBack(broker.SendBack{Group: text(group), Address: failing, DelayLevel: -1}))
		if want, checked := map[int]string{1021: "new old", 1022: "new"}[group]; checked {
			got, more := r.bodiesOfStories("k", "", 10)
			r.equal("stories, and whether there may be more", []any{got, more}, []any{want, true})
		}
	}
}
