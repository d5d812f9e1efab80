package remoting

import (
	"testing"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
)

func FuzzRecallHandle(f *testing.F) {
	f.Add("a key with spaces ", int64(1)<<40, int64(1_700_000_000_000))
	f.Add("djEgb3JkZXJzIGIgMSBrIDc=", int64(0), int64(0))
	f.Fuzz(func(t *testing.T, key string, address, due int64) {
		s := &session{brokerName: "b"}
		_, _ = s.parseRecallHandle(key, "orders")
		handle := string(s.recallHandle(&broker.Receipt{Topic: "orders", UniqueKey: []byte(key), Address: message.Address(max(address, 0)), Due: due}))
		if got, err := s.parseRecallHandle(handle, "orders"); err != nil || got.UniqueKey != key || int64(got.Address) != max(address, 0) {
			t.Fatalf("it comes back as %+v, %v", got, err)
		} else if _, err := s.parseRecallHandle(handle, "other"); err == nil {
			t.Fatal("it serves another topic")
		}
	})
}
