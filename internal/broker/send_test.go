package broker_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

func TestMessageComesBackAsSent(t *testing.T) {
	r := start(t)
	s := newSend(second, "\x00binary\xff", "TAGS", "paid", "UNIQ_KEY", "K1", "CLUSTER", "elsewhere", "POP_CK", "old", "DELAY", "0")
	s.Flag, s.SysFlag, s.BornTime, s.Reconsumes = 7, message.FlagCompressed, 42, 3
	receipt, err := r.SendAndWait(s)
	r.ok(err)
	r.equal("unique key", string(receipt.UniqueKey), "K1")
	r.equal("stored", r.readAll(second, ""), []message.Message{{
		Topic: s.Topic, Queue: 1, Address: receipt.Address, Flag: 7, SysFlag: message.FlagCompressed, Reconsumes: 3,
		BornTime: 42, BornHost: host, StoreTime: epoch, StoreHost: host, BodyCRC: message.BodyCRC(s.Body), Body: s.Body,
		Properties: properties("TAGS", "paid", "UNIQ_KEY", "K1", "DELAY", "0", "CLUSTER", "DefaultCluster", "MSG_REGION", "DefaultRegion"),
	}})
}

func TestMessageWithoutAUniqueKeyIsGivenOne(t *testing.T) {
	r := start(t)
	first, next := r.send(orders, "a"), r.send(orders, "b")
	r.equal("key length", len(first.UniqueKey), 32)
	r.equal("keys are equal", string(first.UniqueKey) == string(next.UniqueKey), false)
	r.equal("stored key", r.readAll(orders, "")[0].Properties.Get("UNIQ_KEY"), first.UniqueKey)
}

func TestSendsWithoutAQueueTakeTurns(t *testing.T) {
	r := start(t)
	r.sendEach(broker.Queue{Topic: "orders", ID: -1}, "a", "b", "c", "d")
	r.equal("queue 0", bodies(r.readAll(orders, "")), "a c")
	r.equal("queue 1", bodies(r.readAll(second, "")), "b d")
}

func TestRefusedSendStoresNothingAndCreatesNoTopic(t *testing.T) {
	r := start(t, func(c *config.Config) { c.MessageBytesMax, c.QueuesMax = 2<<20, 12 })
	r.putTopic("sealed", 1, state.PermRead)
	fresh, retry := broker.Queue{Topic: "fresh"}, broker.Queue{Topic: "%RETRY%billing"}
	to := func(topic string) *broker.Send { return newSend(broker.Queue{Topic: topic}, "x") }
	with := func(s *broker.Send, change func(*broker.Send)) *broker.Send { change(s); return s }
	plain := message.BatchItem{Body: []byte("x")}
	long := strings.Repeat("v", message.PropertiesBytesMax)
	type refusal struct {
		send   *broker.Send
		kind   broker.Kind
		naming string
	}
	refusals := []refusal{
		{with(to("fresh"), func(s *broker.Send) { s.SysFlag = 4 }), broker.Illegal, "TRAN_MSG=true"},
		{with(newHalf(fresh, "x"), func(s *broker.Send) { s.SysFlag = 12 }), broker.Illegal, "transaction state 12"},
		{newSend(fresh, "x", "TRAN_MSG", "true"), broker.Illegal, "PGROUP"},
		{newSend(fresh, "x", "TRAN_MSG", "true", "PGROUP", long[:256]), broker.Illegal, "PGROUP"},
		{newHalf(fresh, "x", "CHECK_IMMUNITY_TIME_IN_SECONDS", "long"), broker.Illegal, "whole number"},
		{newHalf(fresh, "x", "CHECK_IMMUNITY_TIME_IN_SECONDS", "34560001"), broker.Illegal, "timerMaxDelaySec"},
		{newHalf(fresh, "x", "TIMER_DELAY_SEC", "34560001"), broker.Illegal, "timerMaxDelaySec"},
		{newSend(fresh, "x", "TIMER_DELAY_MS", "34560000001"), broker.Illegal, "timerMaxDelaySec"},
		{newSend(fresh, "x", "TIMER_DELAY_SEC", "9223372036854775807"), broker.Illegal, "timerMaxDelaySec"},
		{newSend(fresh, "x", "TIMER_DELIVER_MS", "9223372036854775807"), broker.Illegal, "timerMaxDelaySec"},
		{with(to("fresh"), func(s *broker.Send) { s.SysFlag = 0x80 }), broker.Illegal, "inner batches"},
		{to(""), broker.Invalid, "1 to 127"},
		{to(strings.Repeat("t", 128)), broker.Invalid, "1 to 127"},
		{to("../etc"), broker.Invalid, "ASCII letters"},
		{to("café"), broker.Invalid, "ASCII letters"},
		{to("TBW102"), broker.Forbidden, "reserved"},
		{to("SCHEDULE_TOPIC_XXXX"), broker.Forbidden, "reserved"},
		{to("rmq_sys_wheel_timer"), broker.Forbidden, "reserved"},
		{to("sealed"), broker.Forbidden, "permission is 4"},
		{newSend(broker.Queue{Topic: "orders", ID: 2}, "x"), broker.Invalid, "no queue 2"},
		{newSend(broker.Queue{Topic: "fresh", ID: 8}, "x"), broker.Invalid, "no queue 8"},
		{to("DefaultCluster"), broker.Invalid, "maxQueues is 12"},
		{newSend(fresh, strings.Repeat("x", 2<<20+1)), broker.Illegal, "maxMessageSize is 2097152"},
		{newSend(fresh, "x", "k", long), broker.Illegal, "properties"},
		{newSend(fresh, "x", "k", long[:len(long)-10]), broker.Illegal, "properties"}, // no room for the broker's own
		{newSend(fresh, "x", "UNIQ_KEY", long[:1025]), broker.Illegal, "UNIQ_KEY"},
		{newBatch(retry, plain), broker.Illegal, "no batches"},
		{newBatch(fresh), broker.Illegal, "empty"},
		{with(newBatch(fresh, plain, plain), func(s *broker.Send) { s.Body = s.Body[:len(s.Body)-1] }), broker.Illegal, "message 2 of the batch"},
		{newBatch(fresh, make([]message.BatchItem, broker.BatchMessagesMax+1)...), broker.Illegal, "at most 65536"},
	}
	inBatches := func(name, value, naming string) {
		asks := properties(name, value)
		refusals = append(refusals,
			refusal{newBatch(fresh, plain, message.BatchItem{Properties: asks}), broker.Illegal, naming},
			refusal{with(newBatch(fresh, plain), func(s *broker.Send) { s.Properties = asks }), broker.Illegal, naming})
	}
	inBatches("TRAN_MSG", "true", "transactional")
	for _, name := range []string{"DELAY", "TIMER_DELAY_SEC", "TIMER_DELAY_MS", "TIMER_DELIVER_MS"} {
		inBatches(name, "1700000000001", "delayed")
	}
	for _, p := range [][3]string{
		{"DELAY", "soon", "whole number"}, {"TIMER_DELAY_SEC", "1.5", "whole number"}, {"TIMER_DELAY_MS", "1s", "whole number"},
		{"TIMER_DELIVER_MS", "9223372036854775808", "whole number"}, {"__STARTDELIVERTIME", "1", "TIMER_DELIVER_MS"},
		{"TIMER_DEL_UNIQKEY", "K1", "recall"}, {"INNER_MULTI_DISPATCH", "%LMQ%a", "light"},
	} {
		refusals = append(refusals, refusal{newSend(fresh, "x", p[0], p[1]), broker.Illegal, p[2]})
		inBatches(p[0], p[1], p[2])
	}

	before := r.Status().LogEnd
	for _, c := range refusals {
		r.refused(errOf(r.SendAndWait(c.send)), c.kind, c.naming)
	}
	r.equal("position", r.position("billing", orders), int64(-1)) // waits for anything accepted
	r.equal("log end", r.Status().LogEnd, before)
	r.equal("first offset", r.send(fresh, strings.Repeat("x", 2<<20)).Offset, int64(0))
}

func TestBatchHasConsecutiveOffsetsAndAddressesAcrossExtents(t *testing.T) {
	acrossRestarts(t, func(r *rig, restart func()) {
		var want []message.Address
		// The second does not fit the first's extent, and the third is longer than any one extent.
		for _, count := range []int{state.ExtentSize - 2, 5, state.ExtentSize + 3, 2} {
			items := make([]message.BatchItem, count)
			for i := range items {
				items[i].Body = []byte(strconv.Itoa(len(want) + i))
			}
			receipt, err := r.SendAndWait(newBatch(orders, items...))
			r.ok(err)
			r.equal("offset and count", []int{int(receipt.Offset), receipt.Count}, []int{len(want), count})
			for i := range count {
				want = append(want, receipt.Address+message.Address(i))
			}
			r.send(second, "between")
		}
		restart()
		all := r.readAll(orders, "")
		r.equal("messages", len(all), len(want))
		for i, m := range all {
			if m.Offset != int64(i) || m.Address != want[i] || string(m.Body) != strconv.Itoa(i) {
				r.t.Fatalf("message %d is %q at offset %d and address %d, want address %d", i, m.Body, m.Offset, m.Address, want[i])
			}
			if slot := m.Address % state.ExtentSize; slot < 6 || slot > state.ExtentSize-6 {
				found, err := r.messageAt(m.Address)
				r.ok(err)
				r.equal("by address", found, m)
			}
		}
		r.refused(errOf(r.messageAt(want[state.ExtentSize-3]+1)), broker.NotFound, "address") // a slot left unused
	})
}

func TestConcurrentSendersEachGetTheirOwnOffset(t *testing.T) {
	for _, mode := range []config.FlushMode{config.SyncFlush, config.AsyncFlush} {
		r := start(t, func(c *config.Config) { c.Flush = mode })
		const senders, each = 8, 50
		var told [senders * each]string
		var sending sync.WaitGroup
		for sender := range senders {
			sending.Go(func() {
				for i := range each {
					body := fmt.Sprint(sender, "/", i)
					receipt, err := r.SendAndWait(newSend(broker.Queue{Topic: "fresh"}, body))
					if err != nil {
						t.Error(err)
						return
					}
					told[receipt.Offset] = body
				}
			})
		}
		sending.Wait()
		r.equal(string(mode), bodies(r.readAll(broker.Queue{Topic: "fresh"}, "")), strings.Join(told[:], " "))
	}
}

func TestStoreTimesNeverDecreaseWhenTheClockStepsBack(t *testing.T) {
	acrossRestarts(t, func(r *rig, restart func()) {
		r.send(second, "first")
		r.advance(-time.Hour)
		r.send(orders, "a")
		restart()
		r.send(orders, "b")
		r.advance(2 * time.Hour)
		r.send(orders, "c")
		var times []int64
		for _, m := range r.readAll(orders, "") {
			times = append(times, m.StoreTime-epoch)
		}
		r.equal("store times", times, []int64{0, 0, time.Hour.Milliseconds()})
	})
}

func TestBrokerPermissionLimitsEveryTopic(t *testing.T) {
	r := start(t)
	address := r.send(orders, "a").Address
	r.config.Permission = state.PermRead
	r.restart()
	r.refused(errOf(r.SendAndWait(newSend(orders, "b"))), broker.Forbidden, "brokerPermission")
	r.equal("read", bodies(r.readAll(orders, "")), "a")
	route, _ := r.Route("orders")
	r.equal("route's permission", route.Perm, int32(state.PermRead))

	r.config.Permission = state.PermWrite
	r.restart()
	r.equal("offset", r.send(orders, "b").Offset, int64(1))
	r.refused(errOf(r.NewPull(request(orders, 0, "*"))), broker.Forbidden, "brokerPermission")
	r.refused(errOf(r.messageAt(address)), broker.Forbidden, "brokerPermission")
}

func TestStoppedBrokerRefusesWrites(t *testing.T) {
	r := start(t)
	r.ok(r.Stop())
	r.refused(errOf(r.SendAndWait(newSend(orders, "a"))), broker.Unavailable, "shutting down")
	r.refused(r.CommitAndWait("billing", orders, 0), broker.Unavailable, "shutting down")
}

func TestALongRunOfSendsIsWrittenBeforeItsEnd(t *testing.T) {
	inBubble(t, func(r *rig) {
		synctest.Wait()
		w := r.NewWriter(deaf{})
		for sent := range int64(96) {
			synctest.Wait()
			r.equal("stored so far", len(r.readAll(orders, "")), 0)
			r.ok(w.Send(newSend(orders, "a"), uint64(sent)))
		}
		synctest.Wait()
		r.equal("stored", len(r.readAll(orders, "")), 96)
	})
}

type deaf struct{}

func (deaf) Reply(uint64, broker.Receipt, error) {}
func (deaf) Flush()                              {}
