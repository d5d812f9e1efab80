package node_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
)

const healingLogDir = "/store/commitlog"

func smallSegments(c *config.Config) { c.SegmentBytes = 16 << 10 }

// numbered returns bodies of a kilobyte that can each be found in a segment.
func numbered(from, to int) (bodies []string) {
	for i := from; i < to; i++ {
		bodies = append(bodies, fmt.Sprintf("<body %d>%s", i, strings.Repeat(".", 1000)))
	}
	return bodies
}

// place returns where a body lies in this node's log, and where the header of its entry does.
func (n *groupNode) place(body string) (path string, bodyAt, headerAt int64) {
	t := n.group.t
	t.Helper()
	log := n.member.Store().Log()
	succeed(t, log.Scan(log.Start().Index+1, func(e commitlog.Entry) bool {
		at := bytes.Index(e.Payload, []byte(body))
		for _, s := range log.Segments() {
			if at >= 0 && s.Base <= e.Pos && e.Pos < s.End {
				path, headerAt = filepath.Join(healingLogDir, s.Name), commitlog.SegmentHeaderBytes+int64(e.Pos-s.Base)
				bodyAt = headerAt + commitlog.EntryHeaderBytes + int64(at)
			}
		}
		return at < 0
	}))
	if path == "" {
		t.Fatalf("%s does not hold %.20q", n.name, body)
	}
	return path, bodyAt, headerAt
}

func (n *groupNode) flipBit(path string, offset int64) {
	t := n.group.t
	t.Helper()
	file, err := n.disk.Open(path)
	succeed(t, err)
	var b [1]byte
	_, err = file.ReadAt(b[:], offset)
	succeed(t, err)
	b[0] ^= 0x10
	_, err = file.WriteAt(b[:], offset)
	succeed(t, err)
	succeed(t, file.Sync())
	succeed(t, file.Close())
}

func (n *groupNode) health() node.Health { return n.member.Status().Health }

func (n *groupNode) findings(naming string) []string {
	return slices.DeleteFunc(n.broker().Status().Findings, func(finding string) bool { return !strings.Contains(finding, naming) })
}

func (g *group) awaitRepair(nodes ...*groupNode) {
	g.t.Helper()
	for _, n := range nodes {
		g.await(n.name+" has repaired itself", func() bool {
			h := n.health()
			return n.member.Store() != nil && h.Repaired > 0 && h.Scrub.Passes > 0 && len(h.Damage) == 0
		})
		if open := n.findings("damaged from"); len(open) > 0 || len(n.findings("repaired")) == 0 {
			g.t.Fatalf("after the repair, %s reports %q", n.name, n.broker().Status().Findings)
		}
	}
}

func (g *group) awaitEqualDigests() {
	g.t.Helper()
	g.await("the digests agree", func() bool {
		digests := map[state.Digest]bool{}
		for _, n := range g.nodes {
			digest, err := n.member.Store().State().Digest()
			succeed(g.t, err)
			digests[digest] = true
		}
		return len(digests) == 1
	})
}

func TestAWipedNodeIsFilledAtItsRateWhileTheGroupServes(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, smallSegments, func(c *config.Config) { c.FillRate = 16 << 10 })
		bodies := numbered(0, 100)
		g.send(bodies[:40]...)
		time.Sleep(2 * time.Minute) // for a checkpoint
		g.send(bodies[40:90]...)
		wiped, source := g.followers()[0], g.followers()[1]
		wiped.wipe()
		wiped.start()
		g.await("the fill begins", func() bool { return wiped.health().Fill != nil })
		began := time.Now() // the clock is the bubble's
		if fill := wiped.health().Fill; fill.Source != source.name || fill.TotalBytes < 90<<10 {
			t.Fatalf("the fill: %+v", fill)
		}
		g.send(bodies[90:]...)
		g.awaitReady(wiped)
		if took := time.Since(began); took < 5*time.Second {
			t.Fatalf("100 KiB were copied in %v", took)
		}
		if findings := wiped.findings(""); len(findings) > 0 || wiped.health().Fill != nil {
			t.Fatalf("the filled node reports %q and %+v", findings, wiped.health().Fill)
		}
		g.awaitEqualDigests()
		succeed(t, g.leader().member.HandOver(t.Context(), wiped.name))
		g.awaitBodies(bodies...)
	})
}

func TestANodeBehindTheStartOfTheLogIsFilledUnderItsOwnID(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, smallSegments, func(c *config.Config) { c.Retention = time.Minute })
		behind := g.followers()[0]
		id := behind.member.Identity().Node
		behind.stop()
		g.send(numbered(0, 60)...)
		succeed(t, g.leader().broker().CommitAndWait("billing", groupQueue, 7))
		for _, n := range g.nodes {
			g.await("the log is released", func() bool { return n == behind || n.member.Store().Log().Start().Index > 40 })
		}
		g.send("kept")
		behind.start()
		g.awaitBodies("kept")
		g.awaitEqualDigests()
		if behind.member.Store().Log().Start().Index == 0 || behind.member.Identity().Node != id {
			t.Fatalf("its log starts at %+v, and its id went from %d to %d", behind.member.Store().Log().Start(), id, behind.member.Identity().Node)
		}
		behind.cutPower()
		behind.start()
		g.awaitBodies("kept")
	})
}

func TestANodeThatMustBeFilledWaitsForRoom(t *testing.T) {
	for _, file := range []string{"identity", "commitlog/"} {
		t.Run(file, func(t *testing.T) {
			inBubble(t, func(t *testing.T) {
				g := startGroup(t, 3, sealSoon)
				behind, bodies := g.followers()[0], noisy(0, 30)
				behind.stop()
				g.sendAndSeal(bodies...)
				behind.disk.SetHook(func(op simdisk.Op) error {
					if op.Kind == simdisk.OpCreate && strings.HasPrefix(op.Path, "/store/"+file) {
						return syscall.ENOSPC
					}
					return nil
				})
				behind.start()
				g.await("it says why it waits", func() bool { return strings.Contains(behind.member.Status().Waiting, "waits for disk space") })
				behind.disk.SetHook(nil)
				g.awaitReady(behind)
				behind.awaitOwnCopy(bodies)
			})
		})
	}
}

func TestABitFlippedWhileANodeWasDownIsRepairedUnprompted(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, smallSegments)
		bodies := numbered(0, 40)
		g.send(bodies...)
		g.awaitBodies(bodies...)
		hit := g.followers()[0]
		id := hit.member.Identity().Node
		path, at, _ := hit.place(bodies[20])
		hit.stop()
		hit.flipBit(path, at)
		hit.start()
		g.awaitRepair(hit)
		g.awaitReady(hit)
		succeed(t, g.leader().member.HandOver(t.Context(), hit.name))
		g.awaitBodies(bodies...)
		if g.leader() != hit || hit.member.Identity().Node != id {
			t.Fatal("the repaired node does not lead under its old id")
		}
	})
}

func TestDamageThatAReaderMeetsIsRepairedBeforeTheNextScrub(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3)
		bodies := numbered(0, 5)
		g.send(bodies...)
		time.Sleep(time.Second)
		leader := g.leader()
		path, at, _ := leader.place(bodies[2])
		leader.flipBit(path, at)
		got, err := leader.bodies()
		if wantRefusal(t, err, "fails its checksum"); !slices.Equal(got, bodies[:2]) {
			t.Fatalf("it served %.20q", got)
		}
		g.awaitRepair(leader)
		g.awaitBodies(bodies...)
		if passes := leader.health().Scrub.Passes; passes != 1 {
			t.Fatalf("the scrub has made %d passes", passes)
		}
	})
}

func TestALoneNodeNamesDamageAndKeepsWhatFollows(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 1, smallSegments)
		bodies := numbered(0, 40)
		g.send(bodies...)
		lone := g.nodes[0]
		path, at, _ := lone.place(bodies[20])
		end := lone.member.Store().Log().End()
		lone.stop()
		lone.flipBit(path, at)
		lone.start()
		g.await("the scrub has passed", func() bool { return lone.health().Scrub.Passes > 0 })
		if damage := lone.health().Damage; len(damage) != 1 || damage[0].File != path || len(lone.findings(path)) != 1 {
			t.Fatalf("it reports %+v and %q", damage, lone.findings(""))
		}
		g.send("more")
		if lone.member.Store().Log().End().Pos <= end.Pos {
			t.Fatal("the log was cut")
		}
		lone.place(bodies[39])
	})
}

func TestMissingSegmentsAreFetchedAgain(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, smallSegments)
		bodies := numbered(0, 60)
		g.send(bodies...)
		g.awaitBodies(bodies...)
		hit := g.followers()[0]
		segments := hit.member.Store().Log().Segments()
		hit.stop()
		for _, s := range segments[1:3] {
			succeed(t, hit.disk.Remove(filepath.Join(healingLogDir, s.Name)))
		}
		hit.start()
		g.awaitRepair(hit)
		hit.cutPower()
		hit.start()
		g.awaitBodies(bodies...)
		if findings := hit.findings("damaged"); len(findings) > 0 {
			t.Fatalf("after a restart it reports %q", findings)
		}
	})
}

func TestNodesThatCannotStartMendOneAnother(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, smallSegments)
		bodies := numbered(0, 40)
		g.send(bodies...)
		g.awaitBodies(bodies...)
		time.Sleep(time.Second)
		var ids []uint64
		for i, n := range g.nodes {
			path, _, at := n.place(bodies[5+10*i])
			n.flipBit(path, at+12)
			n.isolate(true)
			ids = append(ids, n.member.Identity().Node)
		}
		for _, n := range g.nodes {
			n.cutPower() // so that the index needs the whole log
		}
		for _, n := range g.nodes {
			n.isolate(true)
			if n.start(); n.member.Store() != nil {
				t.Fatalf("%s started in spite of the damage", n.name)
			}
		}
		for _, n := range g.nodes {
			n.isolate(false)
		}
		g.awaitRepair(g.nodes...)
		g.awaitBodies(bodies...)
		for i, n := range g.nodes {
			if n.member.Identity().Node != ids[i] {
				t.Errorf("%s was filled, not mended", n.name)
			}
		}
	})
}

func TestAFillThatNoPeerCanServeSaysWhy(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 2)
		g.send("<body>")
		master, slave := g.nodes[0], g.nodes[1]
		slave.wipe()
		path, at, _ := master.place("<body>")
		master.flipBit(path, at)
		slave.start()
		g.await("the fill has failed", func() bool { return strings.Contains(slave.health().FillFailure, "damaged from position") })
		master.flipBit(path, at)
		g.awaitBodies("<body>")
		if failure := slave.health().FillFailure; failure != "" {
			t.Fatal(failure)
		}
	})
}

func TestTheScrubFindsADamagedTableAndTheIndexIsRebuilt(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 1, func(c *config.Config) { c.ScrubInterval = 30 * time.Second })
		g.send("a")
		lone := g.nodes[0]
		old := lone.member.Store()
		succeed(t, old.Checkpoint())
		names, err := lone.disk.List("/store/state")
		succeed(t, err)
		lone.flipBit("/store/state/"+names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sst") })], 10)
		g.await("the store is reopened", func() bool { store := lone.member.Store(); return store != nil && store != old })
		g.awaitBodies("a")
		if len(lone.findings("rebuilt")) != 1 {
			t.Fatalf("it reports %q", lone.findings(""))
		}
	})
}

func TestAStateThatDiffersIsReportedUntilItIsReplaced(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3, func(c *config.Config) { c.ScrubInterval = 20 * time.Second })
		g.send("a")
		succeed(t, g.leader().broker().CommitAndWait("billing", groupQueue, 1))
		for _, n := range g.nodes {
			g.await(n.name+" has a digest", func() bool { return len(n.health().Digests) > 0 })
		}
		time.Sleep(time.Second)
		leader, odd := g.leader(), g.followers()[0]
		if mismatch := leader.health().Mismatch; mismatch != "" {
			t.Fatal(mismatch)
		}

		// The odd one applies a forged entry in place of the next, and saves the result.
		odd.isolate(true)
		succeed(t, leader.broker().CommitAndWait("billing", groupQueue, 0))
		store := odd.member.Store()
		var forged state.Builder
		forged.Add(&state.Record{
			Kind: state.KindCommit, Group: store.State().Group("billing").ID, Offset: 9,
			Queue: state.QueueKey{Topic: store.State().Topic(groupQueue.Topic).ID},
		})
		end := store.Log().End()
		entries := []commitlog.Entry{{Index: end.Index + 1, Term: end.Term, Payload: forged.Finish()}}
		succeed(t, store.Log().Append(entries))
		_, err := store.Log().Sync()
		succeed(t, err)
		_, err = store.State().Apply(entries)
		succeed(t, err)
		odd.stop()
		odd.start()
		odd.isolate(false)

		g.await("the mismatch is seen", func() bool { return leader.health().Mismatch != "" && odd.health().Mismatch != "" })
		if findings := leader.findings("states differ"); len(findings) != 1 || !strings.Contains(findings[0], odd.name) {
			t.Fatalf("the leader reports %q", findings)
		}
		odd.wipe()
		odd.start()
		g.await("the mismatch has ended", func() bool { return leader.health().Mismatch == "" && len(leader.findings("differ")) == 0 })
	})
}
