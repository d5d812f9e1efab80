package remoting_test

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/remoting"
	"github.com/varvemq/varve/internal/wire"
)

// withRoutes runs a test in a bubble, on a port whose view of the cluster is the test's.
func withRoutes(t *testing.T, routes remoting.Routes, test func(t *testing.T, connect func() *client)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the lanes, which linger
		o := node.Options{Config: config.Default(), FS: simdisk.New(1)}
		o.Config.RootDir, o.Config.SegmentBytes = "/store", 1<<20
		store, err := node.OpenStore(t.Context(), o)
		equal(t, "opening", err, nil)
		t.Cleanup(func() { synctest.Wait(); equal(t, "closing", store.Close(), nil) })
		port := remoting.NewPort(o.Config, routes, slog.New(slog.DiscardHandler))
		test(t, func() *client {
			conn, served := net.Pipe()
			go port.Serve(t.Context(), port.Guest(served), store.Broker, false)
			t.Cleanup(func() { _ = conn.Close() })
			return &client{t: t, Client: wire.NewClient(conn, func(*wire.Frame) {})}
		})
	})
}

func TestTheBrokerAssignsAtMost65536Queues(t *testing.T) {
	counts := map[string]int32{"broker-a": 65535, "broker-b": 1}
	withRoutes(t, func(context.Context, string) map[string]int32 { return counts }, func(t *testing.T, connect func() *client) {
		c := connect()
		c.ok(wire.CodePutTopic, topicFields("orders", nil), "")
		c.heartbeat("c1", "*")
		c.ok(wire.CodeSetMode, nil, modeBody("orders", "POP", 0))
		equal(t, "at the limit", c.assigned("c1", "AVG", "CLUSTERING"), "POP a-1 b-1")
		counts["broker-b"]++
		c.expect(wire.InvalidParameter, "65537 queues", wire.CodeAssignment, nil, assignmentBody("c1", "AVG", "CLUSTERING"))
	})
}

func TestAnAssignmentWaitsASecondForRoutes(t *testing.T) {
	silent := func(ctx context.Context, _ string) map[string]int32 {
		<-ctx.Done()
		return map[string]int32{"broker-a": 1}
	}
	withRoutes(t, silent, func(t *testing.T, connect func() *client) {
		began := time.Now()
		equal(t, "the queues", connect().assigned("c1", "AVG", "BROADCASTING"), "PULL a0")
		equal(t, "the wait", time.Since(began), time.Second)
	})
}

func TestAConsumerHasTenSecondsToAnswerATool(t *testing.T) {
	withRoutes(t, nil, func(t *testing.T, connect func() *client) {
		connect().heartbeat("silent", "*")
		began := time.Now()
		connect().expect(wire.ConsumerTimeout, "silent", wire.CodeConsumerState, fields{"consumerGroup": "billing", "clientId": "silent"}, "")
		equal(t, "the wait", time.Since(began), 10*time.Second)
	})
}

func TestTheProgressOfAllGroupsIsRefusedOver15MiB(t *testing.T) {
	t.Parallel()
	c, topic := start(t, func(c *config.Config) { c.BrokerName = strings.Repeat("b", 127) }), strings.Repeat("t", 127)
	grow := func(queues int) {
		c.ok(wire.CodePutTopic, topicFields(topic, fields{"readQueueNums": fmt.Sprint(queues)}), "")
	}
	const queues = 42_300
	grow(queues)
	c.ok(wire.CodeCommitPosition, queueFields(fields{"topic": topic, "commitOffset": "0"}), "")
	size := len(c.ok(wire.CodeAllGroupStats, nil, "").Body)
	if size < 15<<20-15<<20/100 {
		t.Fatalf("the answer has %d bytes, which is not near the limit", size)
	}
	grow(queues + queues/100)
	c.expect(wire.InvalidParameter, "over 15 MiB", wire.CodeAllGroupStats, nil, "")
}
