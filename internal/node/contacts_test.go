package node_test

import (
	"testing"
	"time"
)

func TestABrokerThatGrewWithoutPeersInItsSettingsIsFilledAfterLosingItsLog(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := newGroup(t, 3)
		first := g.nodes[0]
		first.config.Peers, first.config.ReplicaName = nil, ""
		first.start()
		g.send("a")
		succeed(t, first.member.Name(t.Context(), "n0", "n0:1"))
		for _, n := range g.nodes[1:] {
			succeed(t, first.member.Add(t.Context(), n.name, n.name+":1", false))
			n.start()
		}
		g.awaitReady(g.nodes...)
		time.Sleep(time.Second)
		first.stop()
		succeed(t, first.disk.RemoveAll("/store/commitlog"))
		first.start()
		g.awaitReady(first)
		g.awaitBodies("a")
	})
}

func TestAWipedNodeFindsALeaderThatItsSettingsDoNotList(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := newGroup(t, 4)
		wiped, added := g.nodes[0], g.nodes[3]
		for _, n := range g.nodes[:3] {
			n.config.Peers = n.config.Peers[:3]
			n.start()
		}
		g.send("a")
		succeed(t, g.leader().member.Add(t.Context(), added.name, added.name+":1", false))
		added.start()
		g.awaitReady(g.nodes...)
		succeed(t, g.leader().member.HandOver(t.Context(), added.name))
		wiped.wipe()
		wiped.start()
		g.awaitReady(wiped)
		g.awaitBodies("a")
	})
}

func TestANodeThatLosesItsLogFindsAMemberThatItsSettingsLack(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := newGroup(t, 4)
		old, added := g.nodes[:3], g.nodes[3]
		for _, n := range old {
			n.config.Peers = n.config.Peers[:3]
			n.start()
		}
		g.awaitReady(old...)
		g.send("a")
		succeed(t, g.leader().member.Add(t.Context(), added.name, "n3:1", false))
		added.start()
		g.await("the new node votes", added.votes)
		succeed(t, g.leader().member.HandOver(t.Context(), added.name))
		for _, n := range old[1:] {
			succeed(t, added.member.Remove(t.Context(), n.name))
			n.stop()
		}
		last := old[0]
		succeed(t, added.member.Add(t.Context(), last.name, "n0:1", true))
		time.Sleep(time.Second)
		last.stop()
		succeed(t, last.disk.RemoveAll(healingLogDir))
		succeed(t, last.disk.RemoveAll("/store/state"))
		succeed(t, last.disk.RemoveAll("/store/checkpoints"))
		last.start()
		g.awaitReady(last)
		last.awaitOwnCopy([]string{"a"})
	})
}
