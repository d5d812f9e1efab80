package grpcapi

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/message"
)

func FuzzHandles(f *testing.F) {
	p := new(Port)
	f.Add([]byte("AQ"), "orders", int64(1700000000000), uint16(3), true, int64(9))
	f.Add(p.recallHandle("t", []byte("id"), 7), "t", int64(0), uint16(0), false, int64(0))
	f.Fuzz(func(t *testing.T, junk []byte, topic string, popTime int64, queue uint16, redriven bool, offset int64) {
		_, _ = p.parseReceipt(topic, "g", junk)
		_, _ = p.parseTransactionID(topic, "id", string(junk))
		_, _ = parseRecallHandle("", topic, string(junk))
		// Anyone can compute the check.
		if d, err := p.parseReceipt(topic, "g", p.scopeOf(topic, "g").appendHandle(nil, formReceipt, junk)); err == nil && min(d.Offset, d.PopTime, int64(d.Queue.ID)) < 0 {
			t.Fatalf("it gives %+v", d)
		}
		if end, err := p.parseTransactionID(topic, "id", string(p.scopeOf(topic, "id").appendHandle(nil, formTransaction, junk))); err == nil && min(end.Offset, int64(end.Address)) < 0 {
			t.Fatalf("it gives %+v", end)
		}
		if r, ok := parseRecallHandle("", topic, string(p.scopeOf(topic, "").appendHandle(nil, formRecall, junk))); ok && !strings.HasSuffix(string(junk), r.UniqueKey) {
			t.Fatalf("it gives %+v", r)
		}
		if popTime < 0 || offset < 0 {
			return
		}
		d := broker.Delivery{Handle: broker.Handle{Group: "g", Queue: broker.Queue{Topic: topic, ID: int32(queue)}, Redriven: redriven, PopTime: popTime}, Offset: offset}
		handle := p.scopeOf(topic, "g").appendReceipt(nil, d)
		if got, err := p.parseReceipt(topic, "g", handle); err != nil || got != d {
			t.Fatalf("%+v came back as %+v, %v", d, got, err)
		}
		if _, err := p.parseReceipt(topic, "other", handle); err == nil {
			t.Fatal("the handle serves another group")
		}
		if _, err := p.parseTransactionID(topic, "g", string(handle)); err == nil {
			t.Fatal("the handle serves as a transaction id")
		}
	})
}

// FuzzSend holds that what a send is taken for can be delivered, and that it sets no property of the broker's but its own.
func FuzzSend(f *testing.F) {
	seed, _ := proto.Marshal(&pb.SendMessageRequest{Messages: []*pb.Message{{
		Topic: &pb.Resource{Name: "t"}, Body: []byte("b"), UserProperties: map[string]string{"a": "b"},
		SystemProperties: &pb.SystemProperties{MessageId: "id", Tag: new("tag"), Keys: []string{"k", "l"}, MessageGroup: new("g")},
	}}})
	f.Add(seed)
	f.Add(seed[:len(seed)-1])
	f.Fuzz(func(t *testing.T, request []byte) {
		all, _ := (&call{scratch: new(scratch), request: request}).decodeSend(nil)
		for _, m := range all {
			if string(m.properties.Get(message.PropertyUniqueKey)) != string(m.id) || m.properties.Get(message.PropertyDelayLevel) != nil {
				t.Fatalf("the properties are %q", m.properties)
			}
			if got := delivered(t, m.properties); got.SystemProperties.MessageId != string(m.id) {
				t.Fatalf("%q came back as %v", m.id, got)
			}
		}
	})
}

// FuzzDelivery holds that no classic producer can make an answer that an SDK rejects.
func FuzzDelivery(f *testing.F) {
	f.Add([]byte("TAGS\x01\xff\x02KEYS\x01 \xc3 \x02\xfe\x01\xfd\x02TIMER_DELIVER_MS\x01-5"))
	f.Fuzz(func(t *testing.T, properties []byte) {
		if got := delivered(t, properties).SystemProperties; got.MessageId == "" || !utf8.ValidString(got.GetTag()) {
			t.Fatalf("it has %v", got)
		}
	})
}

func delivered(t *testing.T, properties message.Properties) *pb.Message {
	var e encoder
	var answer pb.ReceiveMessageResponse
	new(Port).writeMessage(&e, 2, &message.Message{Topic: []byte("t"), Body: []byte("b"), Properties: properties}, &delivery{})
	if err := proto.Unmarshal(e, &answer); err != nil {
		t.Fatal(err)
	}
	return answer.GetMessage()
}

func TestANewQueueTakesItsShareOfGroupsAndMovesNoOthers(t *testing.T) {
	var counts [9]int
	for i := range 9000 {
		group := []byte(fmt.Sprint("customer-", i))
		before, after := queueOf(group, 8), queueOf(group, 9)
		if counts[after]++; after != before && after != 8 {
			t.Fatalf("%s moved from queue %d to %d", group, before, after)
		}
	}
	for queue, count := range counts {
		if count < 850 || count > 1150 {
			t.Errorf("queue %d has %d of 9000 groups", queue, count)
		}
	}
}
