package faults

import (
	"fmt"
	"slices"
	"testing"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/rig"
)

func newPair(t *testing.T, role string) (g *group, master, slave *node) {
	t.Helper()
	g = newGroup(t, 2)
	master, slave = g.Nodes[0], g.Nodes[1]
	master.Set("brokerRole="+role, "brokerId=0")
	slave.Set("brokerRole=SLAVE", "brokerId=1")
	return g, master, slave
}

func TestSlaveServesReadsWithoutItsMasterAndCanBePromoted(t *testing.T) {
	t.Parallel()
	g, master, slave := newPair(t, "SYNC_MASTER")
	g.start()
	// A slave cannot store a new consumer group, so these are known beforehand, as in a running system.
	for _, l := range libraries {
		master.Insist("group", "create", l.name)
	}
	producer := g.open(java5, driver.Options{Kind: "producer", RoutePollMillis: quickRoutes})
	sends := &ledger{t: t}
	sends.add(g.fill(1000)...)
	g.AwaitWhole()
	master.Kill()

	eventually(t, slave.Ready)
	consumers := g.consumeWithEach(driver.Options{NameServer: slave.IP + rig.NamePort})
	for _, c := range consumers {
		c.await(acknowledged(sends.all()))
	}
	if sends.send(producer).err == nil {
		t.Fatal("a send was acknowledged without the master")
	}
	_, err := slave.Varve("send", topic, "refused")
	must(t, mentions(fmt.Sprint(err), "varve cluster promote"))

	slave.Insist("cluster", "promote", "--yes")
	eventually(t, func() error { return sends.send(producer).err })
	for _, c := range consumers {
		c.await(acknowledged(sends.all()))
	}

	// The old master comes back as a replica of the new one.
	master.Start()
	if leader := g.AwaitWhole(); leader != slave {
		t.Fatalf("%s leads again", leader)
	}
	must(t, checkReceipts(sends.all(), g.readFrom(slave)))
}

func TestConsumersAheadOfAPromotedSlaveResumeAtItsEnd(t *testing.T) {
	t.Parallel()
	g, master, slave := newPair(t, "ASYNC_MASTER")
	g.behindBalancer().start()
	consumers := g.consumeWithEach(driver.Options{})
	old := acknowledged(g.fill(100))
	replicated := g.readFrom(master)
	g.awaitPositions(master, replicated)
	g.AwaitWhole()

	slave.Stop()
	var lost []string
	for queue := range queueCount {
		for range 2 {
			lost = append(lost, newBody())
			master.Insist("send", topic, lost[len(lost)-1], "--queue", fmt.Sprint(queue))
		}
	}
	for _, c := range consumers {
		c.await(lost)
	}
	master.Kill()
	slave.Start()
	slave.Insist("cluster", "promote", "--yes")
	if got := g.readFrom(slave); !slices.Equal(got[0], replicated[0]) {
		t.Fatalf("the slave has %d messages in queue 0, want %d", len(got[0]), len(replicated[0]))
	}

	end := int64(len(replicated[0]))
	for _, l := range libraries {
		puller := g.open(l, driver.Options{Kind: "pull", Group: l.name + "-puller"})
		var pulled driver.Pulled
		eventually(t, func() error { return puller.call(patience, "pull", driver.Args{Offset: end + 2, Count: 1}, &pulled) })
		if pulled.Status != "OFFSET_ILLEGAL" || pulled.Next != end {
			t.Errorf("%s, two past the end at %d, is told %+v", l.name, end, pulled)
		}
		puller.close()
	}

	// New messages take the offsets of the lost ones, so a consumer that has not yet been moved back misses two.
	g.fill(2 * queueCount)
	fresh := acknowledged(g.fill(20))
	for _, c := range consumers {
		c.await(fresh)
		c.requireEach(old, 1)
	}
}
