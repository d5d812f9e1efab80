package cli

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/wire"
)

func (s shell) sent(line string, more ...string) admin.Receipt {
	s.t.Helper()
	return decode[admin.Receipt](s.t, s.ok("send --json "+line, more...))
}

func (s shell) call(request wire.Request) {
	s.t.Helper()
	client, err := wire.Dial(s.t.Context(), s.node.Broker)
	if err != nil {
		s.t.Fatal(err)
	}
	defer client.Close()
	if reply, err := client.Call(s.t.Context(), request); err != nil || reply.Code != wire.Success {
		s.t.Fatalf("got %+v and %v", reply, err)
	}
}

func TestTimerIsSentListedAndRecalled(t *testing.T) {
	s := newShell(t, nil)
	_, recall, _ := strings.Cut(s.ok("send orders soon --delay 1h --key", "k\x1b[2J"), ": varve ")
	at := time.Now().Add(48 * time.Hour).Truncate(time.Second)
	later := s.sent("orders later --at " + at.Format(time.RFC3339))
	s.shows("Timers: 2", "status")
	s.shows(`k\x1b[2J `+formatTime(at)+" orders "+later.ID, "timer list")
	first := decode[admin.CopyList](t, s.ok("timer list -n 1 --json"))
	s.shows("add --after "+first.Next, "timer list -n 1")
	s.shows("KEYS "+formatTime(at), "timer list --after "+first.Next)

	s.shows("it will not be delivered", recall)
	s.shows(": recalled at 2", "message show", "k\x1b[2J")
	s.shows("parked until "+formatTime(at), "message show "+later.UniqueKey)
	s.shows("sent to orders", "send orders now --at 2020-01-01")
	s.fails("use `varve message show`", "message "+later.UniqueKey)
	s.fails("not both", "send orders x --at 2020-01-01 --delay 1s")
	s.fails(`--delay is "5"`, "send orders x --delay 5")
	s.fails(`--at is "noon"`, "send orders x --at noon")
	s.fails("--count is 0", "timer list -n 0")

	s.shows("varve timer list", "cluster drain --force")
	s.shows("still holds 1 parked message of orders", "cluster retire --force")
	s.node.Stop()
	s.shows("message parked topic=orders", "store dump", s.node.Config.RootDir)
	s.shows(`"status":"recalled"`, "store dump", s.node.Config.RootDir)
}

func TestTransactionsAreListedAndSettled(t *testing.T) {
	s := newShell(t, nil)
	const half = "orders --property TRAN_MSG=true --property PGROUP=shop"
	good, bad := s.sent(half, "good"), s.sent(half, "bad")
	s.shows("Transactions: 2", "status")
	s.shows("orders shop "+bad.ID, "txn list --producer-group shop --state undecided --topic orders")
	s.prints(`{"messages":[]}`+"\n", "txn list --state abandoned --json")
	s.shows("half message of shop, 0 checks sent: undecided, next check at 2", "message show "+good.ID)

	s.shows("resumed "+good.ID, "txn resume "+good.ID)
	s.prints("committed "+good.ID+"\n", "txn commit "+good.UniqueKey)
	s.prints("rolled back "+bad.ID+"\n", "txn rollback "+bad.ID)
	s.fails("rolled-back since", "txn commit "+bad.ID)
	s.prints("good\n", "consume orders --group billing")
	s.shows("GROUP STATE billing consumed", "message show "+good.ID)
}

func TestWhatIsParkedByAPropertyIsNotSaidToBeInItsQueue(t *testing.T) {
	s := newShell(t, nil)
	for properties, story := range map[string]string{
		"DELAY=18":                             "parked until 2",
		"TRAN_MSG=true --property PGROUP=shop": "half message of shop",
	} {
		out := s.ok("send orders x --property " + properties)
		_, show, parked := strings.Cut(out, "parked for orders; to follow it: varve ")
		if !parked {
			t.Fatalf("a send with %s printed %q", properties, out)
		}
		s.shows(story, show)
	}
}

func TestStorySaysThatATransactionWaitsForAProducer(t *testing.T) {
	got := formatCopy(admin.Copy{Kind: "half", State: "undecided", ProducerGroup: "shop"})
	if !strings.HasSuffix(got, "undecided, to be checked when a producer of that group connects") {
		t.Errorf("got %q", got)
	}
}

func TestDeadLettersAreListedAndRedriven(t *testing.T) {
	s := newShell(t, nil)
	var failed []admin.Receipt
	for _, key := range []string{"a", "b", "c"} {
		r := s.sent("orders x --key " + key)
		failed = append(failed, r)
		s.call(wire.Request{Code: wire.CodeSendBack, Fields: map[string]string{"group": "billing", "offset": strconv.FormatInt(r.Address, 10), "delayLevel": "-1"}})
	}
	s.shows("billing dead-lettered", "message show a")
	s.shows("would give 3 dead letters", "dlq redrive billing --dry-run")
	s.shows("billing 3 0", "dlq list")
	s.prints("gave 1 dead letter back to billing\n", "dlq redrive billing", failed[0].UniqueKey)
	s.shows("1 dead letter had been given back already", "dlq redrive billing", failed[0].ID, failed[1].ID)
	s.fails(`"typo"`, "dlq redrive billing", failed[2].ID, "typo")
	if left := decode[admin.CopyList](t, s.ok("dlq list billing --json")).Messages; len(left) != 1 || left[0].Keys[0] != "c" || left[0].OriginTopic != "orders" {
		t.Errorf("left: %+v", left)
	}
	s.shows("gave 1 dead letter", "dlq redrive billing")
	s.shows("orders 1 2", "dlq list billing --all")
	s.prints("x\nx\nx\n", "consume %RETRY%billing --group billing")
	s.shows("billing consumed; dead-lettered 1 time, redriven 1 time", "message show c")
	s.fails("need a GROUP", "dlq list --all")
}

func TestGroupShowsItsModeAndWhatIsInFlight(t *testing.T) {
	s := newShell(t, nil)
	s.ok("send orders x --key k --queue 0")
	s.ok("group create billing")
	s.prints("group billing consumes orders by pull\n", "group mode billing orders")
	s.ok("group mode billing orders pop --shared-queues 2")
	s.shows("Mode: orders by pop, each client sharing the queues of 2 others", "group show billing")
	s.fails("goes with pop", "group mode billing orders pull --shared-queues 2")

	s.call(wire.Request{Code: wire.CodePop, Fields: map[string]string{
		"consumerGroup": "billing", "topic": "orders", "queueId": "0", "maxMsgNums": "1", "invisibleTime": "3600000", "pollTime": "0", "initMode": "0",
		"bornTime": strconv.FormatInt(time.Now().UnixMilli(), 10),
	}})
	s.shows("Total lag: 1, with 1 in flight", "group lag billing")
	s.shows("In flight: 1", "status")
	s.shows("billing in flight until 2", "message show k")
}
