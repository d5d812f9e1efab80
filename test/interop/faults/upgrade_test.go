package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/isolate"
)

// There is no earlier release to pair with. These stand in for later ones: the same source, built to offer
// other versions of the peer protocol.
const (
	compatibleRelease   = "varve-compatible"   // this version and the next
	incompatibleRelease = "varve-incompatible" // only the next
)

const laterVersions = `package peer

var dropsCurrent string

func init() {
	if spoken.newest++; dropsCurrent != "" {
		spoken.oldest = spoken.newest
	}
}
`

var buildLaterReleases = sync.OnceValue(func() error {
	added, err := filepath.Abs(filepath.Join(isolate.Repository, "internal/peer/later.go"))
	if err != nil {
		return err
	}
	source, overlay := filepath.Join(workDir, "later.go"), filepath.Join(workDir, "overlay.json")
	replacements, err := json.Marshal(map[string]any{"Replace": map[string]string{added: source}})
	return errors.Join(err,
		os.WriteFile(source, []byte(laterVersions), 0o644),
		os.WriteFile(overlay, replacements, 0o644),
		isolate.Build(isolate.Repository, "./cmd/varve", compatibleRelease, "-overlay", overlay),
		isolate.Build(isolate.Repository, "./cmd/varve", incompatibleRelease, "-overlay", overlay,
			"-ldflags=-X github.com/varvemq/varve/internal/peer.dropsCurrent=yes"))
})

func TestMixedReleasesKeepReplicatingThroughFailoverAndRollback(t *testing.T) {
	t.Parallel()
	must(t, buildLaterReleases())
	g := newGroup(t, 3).behindBalancer().start()
	consumers := g.consumeWithEach(driver.Options{})
	load := g.load(driver.Options{})

	for _, release := range []string{compatibleRelease, "varve"} {
		for i, n := range g.Nodes {
			g.MakeLeader(n)
			n.Stop()
			n.Binary = release
			n.Start()
			g.AwaitWhole()
			load.awaitAcks(10)
			if i == 0 { // Only the other release is left to take over.
				g.MakeLeader(n)
				n.Kill()
				load.awaitAcks(10)
				n.Start()
				g.AwaitWhole()
			}
		}
	}

	load.verify(g)
	for _, c := range consumers {
		c.await(acknowledged(load.all()))
	}
	for _, n := range g.Nodes {
		g.awaitPositions(n, g.readFrom(n))
	}
}

func TestIncompatibleReleaseIsRefusedByNameAndRollsBack(t *testing.T) {
	t.Parallel()
	must(t, buildLaterReleases())
	g := newGroup(t, 3).behindBalancer().start()
	load := g.load(driver.Options{})

	odd := g.Others(g.AwaitWhole())[0]
	odd.Stop()
	odd.Binary = incompatibleRelease
	odd.Start()
	for asked, about := range map[*node]*node{odd: g.Others(odd)[0], g.Others(odd)[0]: odd} {
		eventually(t, func() error {
			status, err := asked.Varve("cluster", "status")
			return mentions(fmt.Sprint(string(status), err), about.Name, "incompatible release")
		})
		eventually(t, func() error { return mentions(asked.Log(), about.IP, "incompatible release") })
	}
	load.awaitAcks(20)
	if odd.Ready() == nil {
		t.Errorf("%s says that it is ready", odd)
	}

	odd.Stop()
	odd.Binary = "varve"
	odd.Start()
	load.verify(g)
}
