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
	"github.com/varvemq/varve/internal/node/nodetest"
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

func TestARequesterHasThreeSecondsToConfirmAReply(t *testing.T) {
	withRoutes(t, nil, func(t *testing.T, connect func() *client) {
		connect().produceAs("silent")
		began := time.Now()
		connect().expect(wire.SystemError, "did not answer within", wire.CodeSendReplyCompact, replyFields("silent"), "pong")
		equal(t, "the wait", time.Since(began), 3*time.Second)
	})
}

// withStalls runs a test in a bubble, on a node whose log takes no sync between stall and resume.
func withStalls(t *testing.T, test func(t *testing.T, connect func() *client, stall func() (resume func()))) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		d := simdisk.New(1)
		n := nodetest.StartPiped(t, func(o *node.Options) { o.FS, o.Config.Flush = d, config.SyncFlush })
		connect := func() *client {
			return &client{t: t, Client: wire.NewClient(n.Connect(n.Broker), func(*wire.Frame) {})}
		}
		connect().ok(wire.CodePutTopic, topicFields("orders", nil), "")
		test(t, connect, func() func() {
			resumed, resume := context.WithCancel(t.Context())
			d.SetHook(func(op simdisk.Op) error {
				if op.Kind == simdisk.OpSync && strings.HasSuffix(op.Path, ".seg") {
					<-resumed.Done()
				}
				return nil
			})
			return resume
		})
	})
}

func TestAConnectionIsNotReadBeyond256QueuedRequests(t *testing.T) {
	withStalls(t, func(t *testing.T, connect func() *client, stall func() func()) {
		const unknownCode = 9999 // which the read loop answers itself
		c, resume := connect(), stall()
		for range 256 {
			c.begin(wire.CodePutGroup, nil, `{"groupName":"billing"}`)
		}
		within := c.begin(unknownCode, nil, "")
		c.begin(wire.CodePutGroup, nil, `{"groupName":"billing"}`)
		beyond := c.begin(unknownCode, nil, "")
		time.Sleep(time.Second)
		equal(t, "answers behind 256 and behind 257", [2]int{len(within), len(beyond)}, [2]int{1, 0})
		resume()
		equal(t, "the answer afterwards", receive(t, beyond).Code, wire.NotSupported)
	})
}

func TestOnly32PopsOfAConnectionMakeTheirFirstAttemptAtATime(t *testing.T) {
	withStalls(t, func(t *testing.T, connect func() *client, stall func() func()) {
		crowded, other, one := connect(), connect(), popFields(fields{"maxMsgNums": "1", "queueId": "0"})
		other.send("a", "first")
		other.ok(wire.CodePop, one, "") // which makes the group
		for i := range 34 {
			other.send("a", fmt.Sprint(i))
		}
		resume := stall()
		for range 33 {
			crowded.begin(wire.CodePop, one, "")
		}
		time.Sleep(100 * time.Millisecond)
		next := other.begin(wire.CodePop, one, "")
		time.Sleep(100 * time.Millisecond)
		resume()
		equal(t, "the first message that they left", bodies(t, receive(t, next)), "32")
	})
}
