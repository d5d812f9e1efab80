package node_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/heal"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

func sealSoon(c *config.Config) {
	c.SegmentBytes, c.HotTime, c.Tier.BlockMessages, c.Tier.UploadWait = 16<<10, 3*time.Second, 4, time.Second
}

func slowFill(c *config.Config)   { c.FillRate = 8 << 10 }
func sharedTier(c *config.Config) { c.Tier.URL = "file:///tier" }
func onlyInTier(c *config.Config) { sharedTier(c); c.ColdTime = 0 }

// noisy returns bodies of a kilobyte that take time to copy, because they hardly compress.
func noisy(from, to int) (bodies []string) {
	for i := from; i < to; i++ {
		noise := make([]byte, 1000)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(noise)
		bodies = append(bodies, fmt.Sprintf("<body %d>%s", i, noise))
	}
	return bodies
}

func (n *groupNode) sealed() heal.SealedHealth { return n.health().Sealed }

func (n *groupNode) coldDir() string {
	root := n.config.ColdDir
	if root == "" {
		root = "/store/cold"
	}
	return path.Join(root, fmt.Sprintf("%016x", n.member.Identity().Node))
}

func (n *groupNode) has(path string) bool {
	_, err := n.disk.Stat(path)
	return err == nil
}

func (n *groupNode) liveObjects(l state.Layer) (live []state.Object) {
	succeed(n.group.t, n.member.Store().State().Objects(l, func(o state.Object) bool {
		if o.Live > 0 {
			live = append(live, o)
		}
		return true
	}))
	return live
}

func (n *groupNode) votes() bool {
	member := n.group.leader().member.Status().Replica.ByID(n.member.Identity().Node)
	return member != nil && member.Votes
}

// sendAndSeal returns once the bodies have left the log of every running node.
func (g *group) sendAndSeal(bodies ...string) {
	g.t.Helper()
	for _, body := range bodies {
		g.send(body)
		time.Sleep(time.Millisecond) // the boundary is a time, and the bubble's clock would stand still
	}
	last := g.leader().member.Status().Replica.Applied
	for _, n := range g.nodes {
		g.await(n.name+" has sealed and released its log", func() bool { return n.member == nil || n.member.Store().Log().Start().Index >= last })
	}
}

// awaitOwnCopy waits until a node has each of the bodies in its own layers or the tier.
func (n *groupNode) awaitOwnCopy(want []string) {
	n.group.t.Helper()
	n.group.await(n.name+" reads all history", func() bool {
		got, err := n.bodies()
		h := n.sealed()
		return err == nil && slices.Equal(got, want) && h.Whole && h.Missing == 0 && len(h.Damage) == 0
	})
}

func (n *groupNode) awaitCopying() {
	n.group.t.Helper()
	n.group.await(n.name+" copies sealed history", func() bool { return n.sealed().CopiedBytes > 0 })
}

func TestSealedHistoryOutlivesEveryDiskInTurn(t *testing.T) {
	for name, layers := range map[string]func(*config.Config){"cold": sealSoon, "cold and tier": sharedTier, "tier": onlyInTier} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				g := startGroup(t, 3, sealSoon, layers)
				bodies := noisy(0, 30)
				g.sendAndSeal(bodies...)
				for _, n := range g.nodes {
					n.wipe()
					g.leader().awaitOwnCopy(bodies)
					n.start()
					g.awaitReady(n)
					if got, err := n.bodies(); err != nil || !slices.Equal(got, bodies) {
						t.Fatalf("%s is ready with %d messages: %v", n.name, len(got), err)
					} else if copied := len(n.liveObjects(state.Cold)); (copied == 0) != (name != "cold") {
						t.Fatalf("%s has copied %d objects", n.name, copied)
					}
				}
				g.awaitEqualDigests()
			})
		})
	}
}

func TestAWipedNodeCountsOnlyOnceItHasTheSealedHistory(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, sealSoon, slowFill)
		bodies := noisy(0, 100)
		g.sendAndSeal(bodies...)
		leader, wiped := g.leader(), g.followers()[0]
		wiped.wipe()
		wiped.start()
		wiped.awaitCopying()
		began := time.Now() // the clock is the bubble's
		g.await("half is copied", func() bool { return wiped.sealed().Missing <= 50 })
		if took := time.Since(began); took < 4*time.Second || wiped.votes() || !strings.Contains(wiped.member.View().NotReady, "sealed history") {
			t.Fatalf("after %v it votes: %v, and says %q", took, wiped.votes(), wiped.member.View().NotReady)
		}
		wantRefusal(t, leader.member.HandOver(t.Context(), wiped.name), "still copying sealed history")

		wiped.cutPower()
		wiped.start()
		wiped.awaitCopying()
		if h := wiped.sealed(); h.Missing > 50 || wiped.votes() {
			t.Fatalf("after a power cut: %+v", h)
		}
		g.awaitReady(wiped)
		succeed(t, leader.member.HandOver(t.Context(), wiped.name))
		wiped.awaitOwnCopy(bodies)
	})
}

// leaveBehind stops a follower after one seal, and starts it after another has released the log that it needs.
func (g *group) leaveBehind() (behind *groupNode, bodies []string) {
	bodies, behind = noisy(0, 100), g.followers()[0]
	g.sendAndSeal(bodies[:20]...)
	behind.stop()
	g.sendAndSeal(bodies[20:]...)
	behind.start()
	behind.awaitCopying()
	return behind, bodies
}

func TestAFollowerThatMissedASealCopiesOnlyWhatItLacksBeforeAMemberLeaves(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, sealSoon, slowFill)
		leaving := g.followers()[1]
		behind, bodies := g.leaveBehind()
		if h := behind.sealed(); h.Missing > 80 || !behind.votes() {
			t.Fatalf("under its old id, it lacks %+v", h)
		}
		succeed(t, g.leader().member.Remove(t.Context(), leaving.name))
		if h := behind.sealed(); !h.Whole {
			t.Fatalf("a member was removed while another lacked %+v", h)
		}
		behind.awaitOwnCopy(bodies)
	})
}

func TestALeaderThatLacksHistoryExpiresNoneOfItAndPassesTheLeadOn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, sealSoon, slowFill)
		bodies := noisy(0, 100)
		g.sendAndSeal(bodies...)
		for _, n := range g.nodes[:2] {
			dir := n.coldDir()
			n.stop()
			succeed(t, n.disk.RemoveAll(dir))
		}
		g.nodes[2].stop()
		g.nodes[0].start()
		g.nodes[1].start()
		lacking := g.leader()
		g.await("the gap is named", func() bool { return strings.Contains(lacking.sealed().Unfilled, "n2 is out of reach") })
		var queue state.QueueKey
		lacking.member.Store().State().EachQueue(func(q state.QueueKey, b state.Bounds) {
			if b.Max == 100 {
				queue = q
			}
		})
		justAfterTheFirst := lacking.member.Store().State().Bounds(queue).OldestTime + 1
		if offset, err := lacking.member.Store().Reader().Cutoff(queue, justAfterTheFirst); offset != 0 || err != nil {
			t.Fatalf("messages that it has never seen are overdue up to %d: %v", offset, err)
		}
		if err := lacking.readFirst(queue); !errors.Is(err, reader.ErrAwaited) || errors.Is(err, disk.ErrCorrupt) {
			t.Fatalf("a message that a peer still has gives %v", err)
		}
		g.nodes[2].start()
		g.await("the whole node leads", func() bool { return g.leader() == g.nodes[2] })
		if lacking.sealed().Whole {
			t.Fatal("the lead passed on only when the copy was done")
		}
		for _, n := range g.nodes {
			n.awaitOwnCopy(bodies)
		}
	})
}

func (n *groupNode) readFirst(q state.QueueKey) error {
	var batch reader.Batch
	defer batch.Release()
	_, err := n.member.Store().Reader().Read(reader.Query{Queue: q, MessagesMax: 1, BytesMax: 1 << 20}, &batch)
	return err
}

func TestAGapThatNoPeerCanFillIsReportedAndBlocksNobody(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 2, sealSoon)
		master, slave := g.nodes[0], g.nodes[1]
		g.sendAndSeal(noisy(0, 10)...)
		lost := master.liveObjects(state.Cold)
		dir := master.coldDir()
		master.stop()
		slave.wipe()
		succeed(t, master.disk.RemoveAll(dir))
		master.start()
		slave.start()
		g.awaitReady(master, slave)
		g.await("both say what is lost", func() bool {
			return len(master.findings("10 offsets are in no layer")) == 1 && len(slave.findings("10 offsets are in no layer")) == 1
		})
		if !slices.ContainsFunc(lost, func(o state.Object) bool { return len(master.findings(o.Name)) > 0 }) {
			t.Fatalf("no object is named in %q", master.findings(""))
		}
		g.await("the slave has joined", func() bool { return master.member.Status().Replica.Pair() })
		succeed(t, master.member.HandOver(t.Context(), slave.name))
	})
}

func TestWhatAnEarlierIDKeptGoesOnlyOnceHistoryIsCopied(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, sealSoon, slowFill)
		bodies := noisy(0, 60)
		g.sendAndSeal(bodies...)
		n := g.followers()[0]
		old := n.coldDir()
		n.stop()
		succeed(t, n.disk.Remove("/store/vote"))
		n.start()
		n.awaitCopying()
		if !n.has(old) || len(n.setAside()) != 1 || n.coldDir() == old {
			t.Fatalf("while it copies, it keeps its old objects: %v, and %q", n.has(old), n.setAside())
		}
		g.await("both are gone", func() bool { return !n.has(old) && len(n.setAside()) == 0 })
		if h := n.sealed(); !h.Whole {
			t.Fatalf("they went at %+v", h)
		}
		n.awaitOwnCopy(bodies)
	})
}

func TestTheObjectsOfAnEarlierEpochStayAsLongAsItsLog(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 2, sealSoon)
		master, slave := g.nodes[0], g.nodes[1]
		bodies := noisy(0, 10)
		g.sendAndSeal(bodies...)
		old := master.coldDir()
		master.stop()
		time.Sleep(5 * time.Second)
		succeed(t, slave.member.Promote(t.Context()))
		slave.awaitOwnCopy(bodies)
		master.start()
		g.await("it has a new id", func() bool { return master.coldDir() != old })
		master.awaitOwnCopy(bodies)
		time.Sleep(30 * time.Second)
		if !master.has(old) || len(master.setAside()) != 1 {
			t.Fatalf("it keeps its old objects: %v, and %q", master.has(old), master.setAside())
		}
		succeed(t, master.disk.RemoveAll(path.Join("/store", path.Base(master.setAside()[0]))))
		g.await("they follow the log", func() bool { return !master.has(old) })
	})
}

func TestAColdDiskThatOutlivesTheRootLosesOnlyThisNodesOldObjects(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, sealSoon, func(c *config.Config) { c.ColdDir = "/cold" })
		bodies := noisy(0, 10)
		g.sendAndSeal(bodies...)
		n := g.followers()[0]
		old, foreign := n.coldDir(), n.member.Identity()
		g.await("it is labelled", func() bool { return n.has(old + "/identity") })
		n.stop()
		foreign.Group, foreign.Node = 1, 2
		const ofAnotherGroup, unlabelled = "/cold/0000000000000002", "/cold/0000000000000003"
		succeed(t, n.disk.MkdirAll(ofAnotherGroup))
		succeed(t, n.disk.MkdirAll(unlabelled))
		succeed(t, foreign.Write(n.disk, ofAnotherGroup))
		succeed(t, n.disk.RemoveAll("/store"))
		n.start()
		g.await("its old objects are gone", func() bool { return !n.has(old) })
		if got, err := n.bodies(); err != nil || !slices.Equal(got, bodies) || !n.has(ofAnotherGroup) || !n.has(unlabelled) {
			t.Fatalf("it reads %d messages (%v), and keeps the others' directories: %v, %v", len(got), err, n.has(ofAnotherGroup), n.has(unlabelled))
		}
	})
}

func TestTwoStoresCannotShareAColdDirectory(t *testing.T) {
	r := start(t, func(r *rig) { r.config.ColdDir = "/cold" })
	other := newRig(t)
	other.fs, other.config.RootDir, other.config.ColdDir = r.fs, "/other", "/cold"
	wantRefusal(t, other.open(), "/cold is in use")
}

func (n *groupNode) browse(offset int64) error {
	var batch reader.Batch
	defer batch.Release()
	_, err := n.broker().Browse(groupQueue, offset, 1, "*", &batch)
	return err
}
