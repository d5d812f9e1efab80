package remoting_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

func TestEveryPullOutcomeCarriesTheOffsets(t *testing.T) {
	c := start(t, nil)
	c.send("red", "a")
	c.send("蓝", "b")
	c.send("red", "c")
	for _, code := range []int32{wire.CodePull, wire.CodeLitePull} {
		for _, pull := range []struct {
			offset       int
			changes      fields
			code         int32
			next, bodies string
		}{
			{0, nil, wire.Success, "3", "a b c"},
			{0, fields{"maxMsgNums": "2"}, wire.Success, "2", "a b"},
			{0, fields{"maxMsgNums": "0"}, wire.Success, "1", "a"},
			{0, fields{"subscription": "蓝 || green"}, wire.Success, "3", "b"},
			{0, fields{"subscription": "green"}, wire.PullRetryImmediately, "3", ""},
			{3, nil, wire.PullNotFound, "3", ""},
			{3, fields{"sysFlag": "6", "suspendTimeoutMillis": "20"}, wire.PullNotFound, "3", ""},
			{9, nil, wire.PullOffsetMoved, "3", ""},
		} {
			got := c.expect(pull.code, "", code, pullFields(pull.offset, pull.changes), "")
			want := fields{"nextBeginOffset": pull.next, "minOffset": "0", "maxOffset": "3", "suggestWhichBrokerId": "0"}
			equal(t, "fields", fmt.Sprint(got.Fields), fmt.Sprint(want))
			equal(t, "bodies", bodies(t, got), pull.bodies)
		}
	}
}

func TestPullsAllocateNothingForAMessage(t *testing.T) {
	const pulls = 200
	c := start(t, nil)
	for range 32 {
		c.send("red", strings.Repeat("x", 1024))
	}
	conn := dial(t, c.node.Broker)
	_ = conn.SetDeadline(time.Now().Add(patience))
	pull := wire.Request{Code: wire.CodePull, Fields: pullFields(0, fields{"maxMsgNums": "32", "subscription": "*"})}
	request, replies := pull.Append(nil, 1, 0), bufio.NewReader(conn)
	allocations := testing.AllocsPerRun(pulls, func() {
		if _, err := conn.Write(request); err != nil {
			t.Fatal(err)
		}
		length, err := replies.Peek(4)
		if err != nil {
			t.Fatal(err)
		}
		if n, err := replies.Discard(4 + int(binary.BigEndian.Uint32(length))); err != nil || n < 32<<10 {
			t.Fatalf("an answer of %d bytes, %v", n, err)
		}
	})
	if allocations > 16 {
		t.Fatalf("%v allocations in the whole node for a pull of 32 messages", allocations)
	}
}

func TestBadPullsAreRefused(t *testing.T) {
	c := start(t, nil)
	c.expect(wire.TopicNotExist, "absent", wire.CodePull, pullFields(0, fields{"topic": "absent"}), "")
	c.expect(wire.InvalidParameter, "queue", wire.CodePull, pullFields(0, fields{"queueId": "2"}), "")
	c.expect(wire.InvalidParameter, "group", wire.CodePull, pullFields(0, fields{"consumerGroup": "a b"}), "")
	c.expect(wire.InvalidParameter, "field commitOffset", wire.CodePull, pullFields(0, fields{"sysFlag": "5"}), "")

	c = start(t, func(cfg *config.Config) { cfg.AutoCreateGroups = false })
	c.expect(wire.GroupNotExist, "billing", wire.CodePull, pullFields(0, nil), "")
}

func TestPullWithoutASubscriptionUsesTheHeartbeats(t *testing.T) {
	c := start(t, nil)
	c.send("red", "a")
	c.send("blue", "b")
	push := pullFields(0, fields{"sysFlag": "0", "subVersion": "5"})
	c.expect(wire.SubscriptionNotExist, "", wire.CodePull, push, "")
	c.heartbeat("one", "blue")
	equal(t, "bodies", bodies(t, c.ok(wire.CodePull, push, "")), "b")
	c.expect(wire.SubscriptionNotLatest, "", wire.CodePull, with(push, fields{"subVersion": "6"}), "")
}

func TestHeldPullsAreWokenByASendOnTheSameConnection(t *testing.T) {
	c := start(t, nil)
	var held []<-chan wire.Response
	for range 300 { // more than a lane admits at once: a held pull gives up its place
		held = append(held, c.hold(0, fields{"suspendTimeoutMillis": strconv.Itoa(math.MaxInt64)}))
	}
	c.send("red", "awaited")
	for _, pull := range held {
		equal(t, "bodies", bodies(t, receive(t, pull)), "awaited")
	}
}

func TestWokenPullDoesNotCommitAgain(t *testing.T) {
	c := start(t, nil)
	c.send("red", "a")
	c.send("red", "b")
	held := c.hold(2, fields{"sysFlag": "7", "commitOffset": "1"})
	equal(t, "position from the pull", c.position(), "1")
	c.ok(wire.CodeCommitPosition, queueFields(fields{"commitOffset": "2"}), "")
	c.send("red", "c")
	equal(t, "bodies", bodies(t, receive(t, held)), "c")
	equal(t, "position", c.position(), "2")
}

func TestHeldPullsAreLimitedAndEndWithTheirConnection(t *testing.T) {
	greedy := start(t, func(cfg *config.Config) { cfg.HeldPullsMax = 2 })
	other := connect(t, greedy.node)
	greedy.hold(0, nil)
	greedy.hold(0, nil)
	brief := pullFields(0, fields{"sysFlag": "6", "suspendTimeoutMillis": "10"})
	other.expect(wire.SystemBusy, "maxHeldPulls", wire.CodePull, brief, "")
	other.ok(wire.CodeSendCompact, sendFields(fields{"e": "1"}), "others go on")
	_ = greedy.Close()
	eventually(t, "room to hold a pull", func() bool {
		return other.call(wire.Request{Code: wire.CodePull, Fields: brief}).Code == wire.PullNotFound
	})
}

func TestConsumerThatStopsReadingHoldsUpNobody(t *testing.T) {
	c := start(t, nil)
	large := strings.Repeat("0123456789", 100_000)
	c.send("red", large)

	const pulls = 60
	resume := make(chan struct{})
	whole := make(chan wire.Response, pulls)
	slow := connect(t, c.node)
	for range pulls {
		err := slow.Go(wire.Request{Code: wire.CodePull, Fields: pullFields(0, fields{"maxMsgNums": "1"})}, func(f *wire.Frame, err error) {
			select { // this is the client's read loop
			case <-resume:
			case <-t.Context().Done():
			}
			if err == nil {
				whole <- f.Copy()
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	for i := 1; i <= 20; i++ {
		c.send("red", "small")
		equal(t, "bodies", bodies(t, c.ok(wire.CodePull, pullFields(i, nil), "")), "small")
	}
	close(resume)
	for range pulls {
		equal(t, "the slow consumer's message is whole", bodies(t, receive(t, whole)) == large, true)
	}
}

func TestOffsetsAndTimesOfAQueue(t *testing.T) {
	c := start(t, nil)
	equal(t, "oldest time of nothing", c.ok(wire.CodeEarliestTime, queueFields(nil), "").Fields["timestamp"], "-1")
	c.send("red", "a")
	stored := messages(t, c.ok(wire.CodePull, pullFields(0, nil), ""))[0].StoreTime
	seek := func(at int64, boundary string) string {
		return c.ok(wire.CodeOffsetByTime, queueFields(fields{"timestamp": fmt.Sprint(at), "boundaryType": boundary}), "").Fields["offset"]
	}
	equal(t, "seeks", seek(stored, "")+seek(stored+1, "LOWER")+seek(stored+1, "upper"), "010")
	equal(t, "min", c.ok(wire.CodeMinOffset, queueFields(nil), "").Fields["offset"], "0")
	equal(t, "max", c.stored(), "1")
	equal(t, "oldest time", c.ok(wire.CodeEarliestTime, queueFields(nil), "").Fields["timestamp"], fmt.Sprint(stored))
	c.expect(wire.InvalidParameter, "boundaryType", wire.CodeOffsetByTime, queueFields(fields{"timestamp": "1", "boundaryType": "NEAR"}), "")
}

func TestConsumerThatCatchesUpGetsEveryAnswerWhateverElseItAsks(t *testing.T) {
	c := start(t, nil)
	body := strings.Repeat("x", 20<<10)
	c.send("red", body)
	for _, inFlight := range []int{1, 8, 300} {
		for range 80 { // from the 64th on, the read loop may run them
			equal(t, "the body is whole", bodies(t, c.ok(wire.CodePull, pullFields(0, fields{"maxMsgNums": "1"}), "")) == body, true)
		}
		var replies []<-chan wire.Response
		for range inFlight {
			replies = append(replies, c.begin(wire.CodePull, pullFields(0, fields{"maxMsgNums": "1"}), ""))
		}
		c.send("red", "between the pulls")
		for _, reply := range replies {
			equal(t, "the body is whole", bodies(t, receive(t, reply)) == body, true)
		}
	}
}
