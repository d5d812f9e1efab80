package faults

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/rig"
)

func TestRestartedReplicaCatchesUpAndOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).behindBalancer().start()
	load := g.load(driver.Options{})

	replica := g.Others(g.AwaitWhole())[0]
	replica.Stop()
	load.add(g.fill(5000)...)
	load.awaitAcks(50)
	replica.Start()
	g.AwaitWhole()
	g.MakeLeader(g.Others(replica)[0])
	g.Others(replica)[0].Stop()
	load.awaitAcks(20)
	load.stop()

	must(t, checkReceipts(load.all(), g.readFrom(replica)))
}

// answeredBy reports whether a receipt came from a node. An offset message id begins with the address that was dialled.
func (s send) answeredBy(n *node) bool {
	return s.err == nil && strings.HasPrefix(strings.ToLower(s.receipt.OffsetID), hex.EncodeToString(net.ParseIP(n.IP).To4()))
}

func TestIsolatedLeaderAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).start()
	old := g.AwaitWhole()
	attached := g.load(driver.Options{NameServer: old.IP + rig.NamePort})
	eventually(t, func() error {
		g.MakeLeader(old)
		if last := attached.all(); !last[len(last)-1].answeredBy(old) {
			return fmt.Errorf("the producers do not send to %s", old)
		}
		return nil
	})

	g.Isolate(old)
	cut := time.Now()
	successor := g.LeaderAmong(g.Others(old)...)
	attached.keepSending(g, java5, driver.Options{NameServer: successor.IP + rig.NamePort, RoutePollMillis: quickRoutes})
	attached.awaitAcks(50, attached.producers[len(libraries)])
	for _, p := range attached.producers {
		eventually(t, func() error {
			if len(attached.where(func(s send) bool { return s.producer == p && s.start.After(cut) })) == 0 {
				return fmt.Errorf("%s has not finished a send since the cut", p.library.name)
			}
			return nil
		})
	}
	if wrong := attached.where(func(s send) bool { return s.start.After(cut) && s.answeredBy(old) }); len(wrong) > 0 {
		t.Errorf("%s acknowledged %d sends while it was alone, the first at %+v", old, len(wrong), wrong[0].receipt)
	}

	g.Heal()
	attached.awaitAcks(20)
	attached.verify(g)
}

// Varve has no coordinator to lose beside its leader, so the worst that can be done is to kill every node.
func TestKillingEveryNodeUnderLoadLeavesOneMessageAtEachOffset(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).start()
	load := g.load(driver.Options{RoutePollMillis: quickRoutes})
	for _, fellows := range []int{1, 2, 2} {
		leader := g.AwaitWhole()
		g.Kill(append([]*node{leader}, g.Others(leader)[:fellows]...)...)
		g.Revive()
		load.awaitAcks(20)
	}
	load.verify(g)
}

// awaitPositions waits until every library's group has committed the end of every queue.
func (g *group) awaitPositions(n *node, stored contents) {
	g.t.Helper()
	for _, l := range libraries {
		eventually(g.t, func() error { return checkPositions(n, l.name, stored) })
	}
}

func checkPositions(n *node, consumerGroup string, stored contents) error {
	want := map[int]int64{}
	for queue, bodies := range stored {
		want[queue] = int64(len(bodies))
	}
	got, err := positionsOn(n, consumerGroup)
	if err == nil && !maps.Equal(got, want) {
		return fmt.Errorf("%s has the positions %v for %s, want %v", n, got, consumerGroup, want)
	}
	return err
}

func TestReturningLeaderDoesNotRewindPositions(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).behindBalancer().start()
	consumers := g.consumeWithEach(driver.Options{})
	old := g.AwaitWhole()
	g.fill(20)
	g.awaitPositions(old, g.readFrom(old))

	old.Stop()
	consumed := acknowledged(g.fill(10_000))
	successor := g.LeaderAmong(g.Others(old)...)
	stored := g.readFrom(successor)
	g.awaitPositions(successor, stored)
	for _, c := range consumers {
		c.await(consumed)
		c.stop()
	}
	g.awaitPositions(successor, stored)

	old.Start()
	g.MakeLeader(old)
	consumers = g.consumeWithEach(driver.Options{})
	fresh := acknowledged(g.fill(20))
	for _, c := range consumers {
		c.await(fresh)
		c.requireEach(consumed, 0)
	}
}

func TestTopicAndGroupOutliveTheLeaderThatCreatedThem(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"leader", "quorum"} {
		t.Run("replicaAck="+mode, func(t *testing.T) {
			t.Parallel()
			g := newGroup(t, 3, "replicaAck="+mode).start()
			for kind, settings := range map[string][]string{
				"topic": {"--read-queues=5", "--write-queues=3", "--ordered", "--attribute=message.type=FIFO"},
				"group": {"--broadcast=false", "--ordered", "--max-retries=7"},
			} {
				leader := g.AwaitWhole()
				created := leader.Insist(append([]string{kind, "create", "billing", "--json"}, settings...)...)
				leader.Kill()
				shown := g.LeaderAmong(g.Others(leader)...).Insist(kind, "show", "billing", "--json")

				var want, got map[string]any
				must(t, json.Unmarshal(created, &want))
				must(t, json.Unmarshal(shown, &got))
				if !reflect.DeepEqual(got, want) || got["ordered"] != true {
					t.Errorf("the %s was created as %s, and is now %s", kind, created, shown)
				}
				leader.Start()
			}
		})
	}
}
