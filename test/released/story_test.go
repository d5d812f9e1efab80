package released

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// These are the things that clients and operators do to a specimen. A new kind of stored fact needs one more.

const (
	aYear      = 365 * 24 * time.Hour
	wideQueues = 1100
)

var (
	orders = broker.Queue{Topic: "orders"}
	prices = broker.Queue{Topic: "prices"}
	jobs   = broker.Queue{Topic: "jobs"}
)

func inQueue(q broker.Queue, id int32) broker.Queue { return broker.Queue{Topic: q.Topic, ID: id} }

func (s *site) putTopic(name string, queues int32, attributes map[string]string) {
	ok(s.t, errOf(s.Broker.PutTopic(state.Topic{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: 6, Attributes: attributes}, nil)))
}

func (s *site) newSend(q broker.Queue, body string, properties ...string) *broker.Send {
	return &broker.Send{
		Topic: []byte(q.Topic), Queue: q.ID, Flag: 7, BornTime: s.millis.Add(10) - 3, Body: []byte(body),
		BornHost: netip.MustParseAddrPort("192.0.2.7:40001"), StoreHost: netip.MustParseAddrPort("192.0.2.1:10911"),
		Properties: message.Properties(nil).With(properties...),
	}
}

func (s *site) store(send *broker.Send) broker.Receipt {
	s.t.Helper()
	receipt, err := s.Broker.SendAndWait(send)
	ok(s.t, err)
	return receipt
}

func (s *site) send(q broker.Queue, body string, properties ...string) broker.Receipt {
	s.t.Helper()
	return s.store(s.newSend(q, body, properties...))
}

func (s *site) write(request func(*broker.Writer) error) {
	s.t.Helper()
	ok(s.t, errOf(s.Broker.Await(request)))
}

func (s *site) change(c config.Change) { ok(s.t, s.Broker.ChangeSettings(c)) }

// client is a connection that takes every notice and check, and answers none.
type client struct{}

func (client) MembersChanged(string)              {}
func (client) Check(*message.Message) (sent bool) { return true }

func (s *site) setUp() {
	s.putTopic("orders", 2, map[string]string{"archive": "true", "archive.partition": "hour+tag"})
	s.putTopic("prices", 1, map[string]string{"cleanup.policy": "compact", "delete.retention.ms": "86400000000"})
	s.putTopic("jobs", 3, nil)
	ok(s.t, errOf(s.Broker.PutTopic(state.Topic{Name: "odd", ReadQueues: 2, WriteQueues: 1, Perm: 4, SysFlag: 1, Order: true, FilterType: "MULTI_TAG"}, nil)))
	for _, name := range []string{"billing", "workers", "gone"} {
		ok(s.t, errOf(s.Broker.PutGroup(broker.NewGroup(name))))
	}
	ok(s.t, errOf(s.Broker.PutGroup(state.Group{
		Name: "once", ConsumeEnable: true, Orderly: true, RetryQueues: 2, TimeoutMinutes: 9, SysFlag: 1,
		RetryPolicy: `{"type":"CUSTOMIZED"}`, Attributes: map[string]string{"team": "pay"},
	})))
	ok(s.t, s.Broker.SetMode("workers", "jobs", state.Mode{Pop: true, SharedQueues: 2}))
	ok(s.t, s.Broker.Heartbeat(client{}, broker.Client{ID: "host@1"}, []broker.Consumer{{
		Group: "billing", Model: "CLUSTERING", Subscriptions: []broker.Subscription{{Topic: "orders", Type: "SQL92", Expression: "region = 'eu'"}},
	}}))
	s.putTopic("gone", 1, nil)
	s.send(broker.Queue{Topic: "gone"}, "deleted with its topic")
	ok(s.t, errOf(s.Broker.DeleteTopic("gone")))
	ok(s.t, errOf(s.Broker.DeleteGroup("gone")))
	s.change(config.Change{Set: map[string]string{"transactionCheckMax": "1", "maxGroups": "777"}})

	ok(s.t, s.Broker.CreateUser(auth.User{Name: "root", Password: "a password", Super: true}))
	ok(s.t, s.Broker.CreateUser(auth.User{Name: "left", Password: "forgotten"}))
	ok(s.t, s.Broker.CreateUser(auth.User{Name: "shop", Password: "pässword", Disabled: true, Rules: []auth.Rule{
		{Resource: "Topic:ord*", Actions: []string{"Pub", "Sub"}, SourceIPs: []string{"192.0.2.0/24"}},
		{Resource: "*", Actions: []string{"Delete"}, Deny: true, Default: true},
	}}))
	ok(s.t, s.Broker.DeleteUser("left"))
	log := s.auditLog()
	defer log.Close()
	log.Record(audit.Event{User: "root", From: "192.0.2.7", Via: "admin", Action: "DELETE /api/v1/users/{user}", Target: "left", Detail: "{}", Outcome: audit.Done})
	log.Record(audit.Event{User: "shop", From: "192.0.2.8", Via: "broker", Action: "send", Target: "orders", Outcome: audit.Refused, Reason: "disabled"})
}

// trade stores each kind of message, and leaves timers and transactions in each state. age tells one round from another.
func (s *site) trade(age string) {
	s.send(orders, `{"total":12}`, "TAGS", "paid", "KEYS", age+" order-1", "UNIQ_KEY", "U-"+age, "region", "eu", "__SHARDINGKEY", "c1")
	var packed bytes.Buffer
	deflate := zlib.NewWriter(&packed)
	fmt.Fprintf(deflate, `{"total":13,"note":%q}`, age)
	ok(s.t, deflate.Close())
	compressed := s.newSend(inQueue(orders, 1), packed.String())
	compressed.SysFlag, compressed.BornHost = 1, netip.MustParseAddrPort("[2001:db8::7]:40001")
	s.store(compressed)
	batch := s.newSend(orders, "")
	for _, body := range []string{"no JSON \xff", `{"total":14}`} {
		item := message.BatchItem{Body: []byte(body), Properties: message.Properties(nil).With("KEYS", "batch-"+age)}
		batch.Body, batch.Batch = item.Append(batch.Body), true
	}
	s.store(batch)
	s.send(prices, "superseded", "KEYS", "tea-"+age)
	s.send(prices, "latest", "KEYS", "tea-"+age)
	s.send(prices, "deleted", "KEYS", "jam-"+age)
	s.send(prices, "", "KEYS", "jam-"+age, message.PropertyTombstone, "true")

	s.send(orders, "released "+age, message.PropertyDelayLevel, "1")
	s.send(orders, "waiting "+age, message.PropertyDelayMillis, fmt.Sprint(aYear.Milliseconds()))
	recalled := s.send(orders, "recalled "+age, message.PropertyDelaySeconds, "9", "UNIQ_KEY", "R-"+age)
	s.write(func(w *broker.Writer) error {
		return w.Recall(broker.Recall{Address: recalled.Address, Topic: "orders", UniqueKey: "R-" + age}, 0)
	})
	half := func(body, group string) broker.Receipt {
		return s.send(orders, body+" "+age, message.PropertyHalf, "true", message.PropertyProducerGroup, group)
	}
	for i, outcome := range []string{"committed", "rolled back"} {
		r := half(outcome, "shop")
		s.write(func(w *broker.Writer) error {
			return w.EndTransaction(broker.End{Address: r.Address, Offset: r.Offset, Group: "shop", Commit: i == 0}, 0)
		})
	}
	half("undecided", "absent")
	half("abandoned", "shop")
	for range 3 {
		ok(s.t, s.Broker.AddProducer(client{}, []byte("shop")))
		s.pass(31 * time.Second)
	}
}

// fillKeyRun stores enough keys to close a run of the key index. They repeat, so that they pack well.
func (s *site) fillKeyRun() {
	s.send(inQueue(jobs, 2), "first of a run", "KEYS", "early")
	for range 2 {
		s.send(inQueue(jobs, 2), "many keys", "KEYS", strings.Repeat("k ", 8200))
	}
	s.send(inQueue(jobs, 2), "in the open run", "KEYS", "late")
}

// spread sends to so many queues that a save writes a journal.
func (s *site) spread() {
	s.putTopic("wide", wideQueues, nil)
	for id := range int32(wideQueues) {
		s.send(broker.Queue{Topic: "wide", ID: id}, "w", "UNIQ_KEY", "w")
	}
}

func (s *site) pop(group string, q broker.Queue, ordered bool, invisible time.Duration) (deliveries []broker.Delivery) {
	request := broker.PopRequest{Group: group, Queue: q, MaxMessages: 3, Invisible: invisible, FromOldest: true, Ordered: ordered}
	if ordered {
		request.AttemptID = "attempt"
	}
	result, err := s.Broker.Pop(s.t.Context(), request)
	ok(s.t, err)
	defer result.Release()
	for i := range result.Messages {
		deliveries = append(deliveries, result.Delivery(&request, i))
	}
	return deliveries
}

// consume leaves positions, resets, locks, retries, dead letters and leases in each state.
func (s *site) consume() {
	for i := range 3 {
		s.send(jobs, fmt.Sprint("job ", i))
	}
	failed := s.send(inQueue(jobs, 1), "fails", "UNIQ_KEY", "F")
	for _, level := range []int32{18, -1, -1} {
		s.write(func(w *broker.Writer) error {
			return w.SendBack(broker.SendBack{Group: "billing", Address: failed.Address, DelayLevel: level, MaxReconsumes: -1}, 0)
		})
	}
	ok(s.t, errOf(s.Broker.Redrive("billing", []int64{0})))

	s.pop("once", inQueue(jobs, 1), false, time.Second)
	s.pass(2 * time.Second)
	s.change(config.Change{Set: map[string]string{"maxQueues": "1"}}) // its dead letter finds no topic
	s.pop("once", inQueue(jobs, 1), false, time.Second)
	s.change(config.Change{Unset: []string{"maxQueues"}})
	held := s.pop("workers", jobs, false, time.Hour)
	s.write(func(w *broker.Writer) error { return w.Ack(held[0].Handle, []int64{held[0].Offset}, 0) })
	s.write(func(w *broker.Writer) error { return w.GiveUp(held[1].Handle, held[1].Offset, 0) })
	s.pop("workers", inQueue(jobs, 1), true, time.Hour)

	ok(s.t, s.Broker.CommitAndWait("billing", prices, 2))
	ok(s.t, errOf(s.Broker.ResetPositions(broker.Reset{Group: "billing", Topic: "orders", Queue: -1, Offset: 1, UseOffset: true})))
	told, err := s.Broker.NewPull(broker.PullRequest{Group: "billing", Queue: orders, MaxMessages: 1, Subscription: new(broker.Subscription)})
	ok(s.t, err)
	var batch reader.Batch
	defer batch.Release()
	_, _, err = told.Run(&batch, nil)
	ok(s.t, err)
	ok(s.t, errOf(s.Broker.Lock("billing", "host@1", []broker.Queue{orders, inQueue(orders, 1)})))
	ok(s.t, s.Broker.Unlock("billing", "host@1", []broker.Queue{orders}))
}
