package namesrv

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

// counting is a name service that gives each topic as many queues as it has had questions.
type counting struct {
	*wire.Conn
	asked *atomic.Int32
}

func (c counting) Handle(f *wire.Frame) {
	c.ReplyBody(f.Ticket(), fmt.Appendf(nil, `{"queueDatas":[{"brokerName":"other","perm":6,"readQueueNums":%d}]}`, c.asked.Add(1)))
}

func (counting) Oversized(*wire.Frame, int) {}
func (c counting) Drained()                 { c.Flush() }
func (counting) Finish()                    {}

func TestListedRoutesAreKeptForFiveSecondsAndOnlySoMany(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var asked atomic.Int32
	quiet, c := slog.New(slog.DiscardHandler), config.Default()
	other := wire.NewServer(wire.Limits{}, quiet, func(conn *wire.Conn) wire.Handler { return counting{conn, &asked} })
	go func() { _ = other.Serve(l) }()                          // until the shutdown
	defer func() { _ = other.Shutdown(context.Background()) }() // it fails only with its context
	c.NameServers = []string{l.Addr().String()}
	s := New(nil, c, quiet)
	want := func(ctx context.Context, when, topic string, queues int32) {
		t.Helper()
		if parts := s.listedRoute(ctx, topic); len(parts) != 1 || parts[0].Read != queues {
			t.Fatalf("%s: got %+v, want %d queues", when, parts, queues)
		}
	}
	age := func(d time.Duration) {
		s.listed.put("orders", listedRoute{s.listed.get("orders").parts, time.Now().Add(-d)})
	}
	want(t.Context(), "at first", "orders", 1)
	age(-time.Hour) // so that a slow machine cannot make it old
	want(t.Context(), "while it is new", "orders", 1)
	age(5 * time.Second)
	want(t.Context(), "after 5 s", "orders", 2)
	age(5 * time.Second)
	outOfTime, cancel := context.WithCancel(t.Context())
	cancel()
	want(outOfTime, "without an answer", "orders", 2)

	for i := range 4095 {
		s.listed.put(fmt.Sprint("t", i), listedRoute{})
	}
	atLimit := len(s.listed.topics)
	if want(t.Context(), "one topic too many", "invoices", 3); atLimit != 4096 || len(s.listed.topics) > 4096 {
		t.Errorf("it keeps %d routes, and then %d", atLimit, len(s.listed.topics))
	}
}
