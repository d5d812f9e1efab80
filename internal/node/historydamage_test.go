package node_test

import (
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

func onCold(dir string, fail func(simdisk.Op) bool) func(simdisk.Op) error {
	return func(op simdisk.Op) error {
		if strings.HasPrefix(op.Path, dir) && fail(op) {
			return syscall.EIO
		}
		return nil
	}
}

// damageWhatOthersHaveSealed leaves a follower that cannot seal, with a flipped bit in the only log that has the bodies.
func (g *group) damageWhatOthersHaveSealed(bodies []string) (hit *groupNode) {
	hit = g.followers()[0]
	hit.disk.SetHook(onCold(hit.coldDir(), func(simdisk.Op) bool { return true }))
	for _, body := range bodies {
		g.send(body)
		time.Sleep(time.Millisecond)
	}
	last := g.leader().member.Status().Replica.Applied
	for _, n := range g.nodes {
		g.await(n.name+" has released its log", func() bool { return n == hit || n.member == nil || n.member.Store().Log().Start().Index >= last })
	}
	file, at, _ := hit.place(bodies[len(bodies)/2])
	hit.flipBit(file, at)
	return hit
}

func TestAHotMessageThatPeersHaveOnlySealedIsMendedAtOnce(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g, bodies := startGroup(t, 3, sealSoon), noisy(0, 20)
		hit := g.damageWhatOthersHaveSealed(bodies)
		began, end := time.Now(), hit.member.Store().Log().End().Index
		hit.disk.SetHook(nil)
		g.await("the damaged log is gone", func() bool { return hit.member.Store().Log().Start().Index >= end-1 })
		g.await("its findings are retracted", func() bool { return len(hit.findings("damaged from")) == 0 })
		if hit.awaitOwnCopy(bodies); time.Since(began) > time.Minute || len(hit.findings("left out")) > 0 {
			t.Fatalf("after %v it reports %q", time.Since(began), hit.findings(""))
		}
	})
}

func TestAFillTurnsToAnotherPeerWhenTheFirstOnesLogIsDamaged(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g, bodies := startGroup(t, 3, sealSoon), noisy(0, 20)
		g.damageWhatOthersHaveSealed(bodies)
		wiped := g.followers()[1]
		wiped.wipe()
		wiped.start()
		g.awaitReady(wiped)
		wiped.awaitOwnCopy(bodies)
	})
}

func TestAColdObjectWhoseLastSyncFailsLeavesNoFile(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 1, sealSoon)
		n := g.nodes[0]
		g.sendAndSeal("a")
		var failed atomic.Bool
		n.disk.SetHook(onCold(n.coldDir(), func(op simdisk.Op) bool { return op.Kind == simdisk.OpSyncDir && !failed.Swap(true) }))
		g.sendAndSeal("b")
		g.await("every file is in the catalog", func() bool {
			files, err := n.disk.List(n.coldDir())
			return err == nil && failed.Load() && strings.Count(strings.Join(files, " "), ".vo") == len(n.liveObjects(state.Cold))
		})
	})
}

func TestALeaderSparesTheManifestThatItsSuccessorIsWriting(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 1, offloading)
		g.send("a")
		g.awaitManifest()
		n := g.nodes[0]
		body := func(epoch uint64) string {
			id := tier.ManifestID{Epoch: epoch, Index: 1, Group: n.member.Identity().Group}
			return path.Join("/tier", n.member.Store().Mover().CurrentHome(), "manifests", id.String()+".0.vo")
		}
		succeed(t, disk.WriteFileAtomic(g.tier, body(0), nil))
		succeed(t, disk.WriteFileAtomic(g.tier, body(1), nil))
		g.send("b")
		g.awaitManifest()
		if len(g.inTier(path.Base(body(0)))) != 0 || len(g.inTier(path.Base(body(1)))) != 1 {
			t.Fatalf("the tier has %q", g.inTier("manifests"))
		}
	})
}

func TestALeaderWhoseDamagedLogHoldsAFollowerBackPassesTheLeadOn(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g, bodies := startGroup(t, 3, sealSoon), noisy(0, 20)
		g.send("first")
		g.awaitBodies("first")
		lagging := g.followers()[1]
		lagging.stop()
		hit := g.damageWhatOthersHaveSealed(bodies)
		hit.stop() // or it would serve the entry from its memory
		hit.start()
		g.awaitReady(hit)
		succeed(t, g.leader().member.HandOver(t.Context(), hit.name))
		lagging.start()
		lagging.awaitOwnCopy(append([]string{"first"}, bodies...))
		if g.leader() == hit {
			t.Fatal("the damaged node still leads")
		}
	})
}
