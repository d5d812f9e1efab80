package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// flipBitIn damages the one place in a stopped node's log that holds a body.
func flipBitIn(t *testing.T, n *node, body string) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(n.Store(), "commitlog", "0*"))
	must(t, err)
	for _, path := range segments {
		data, err := os.ReadFile(path)
		must(t, err)
		if at := bytes.Index(data, []byte(body)); at >= 0 {
			data[at+len(body)/2] ^= 1
			must(t, os.WriteFile(path, data, 0))
			return
		}
	}
	t.Fatalf("%.20q is in none of %v", body, segments)
}

func TestDamagedReplicaIsRepairedFromAPeer(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).start()
	sends := g.fill(6000)
	damaged := g.Others(g.AwaitWhole())[0]
	damaged.Stop()
	bodies := acknowledged(sends)
	flipBitIn(t, damaged, bodies[len(bodies)/3])
	report, err := damaged.Varve("store", "check", damaged.Store())
	if err == nil {
		t.Fatalf("the damage is not found: %s", report)
	}

	damaged.Start()
	must(t, checkReceipts(sends, g.readFrom(damaged)))
	must(t, checkReceipts(sends, g.readFromEach()))
	must(t, mentions(damaged.Log(), "repaired the commit log"))

	damaged.Stop()
	if report, err := damaged.Varve("store", "check", damaged.Store()); err != nil {
		t.Errorf("the log is not repaired: %v\n%s", err, report)
	}
}

func TestWipedLeaderIsFilledUnderLoadAndVotesAgain(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3, "checkpointInterval=1s").behindBalancer().start()
	load := g.load(driver.Options{})
	load.add(g.fill(6000)...)

	wiped := g.AwaitWhole()
	wiped.Kill()
	must(t, os.RemoveAll(wiped.Store()))
	wiped.Start()
	g.AwaitWhole()

	// With another node gone, no send is answered unless the wiped one counts.
	g.Others(wiped)[0].Kill()
	load.awaitAcks(20)
	g.Revive()
	load.verify(g)
}

func TestWipedNodeCannotElectAReplicaThatLacksAcknowledgedMessages(t *testing.T) {
	t.Parallel()
	g := newGroup(t, 3).start()
	behind, wiped, witness := g.Nodes[0], g.Nodes[1], g.Nodes[2]
	behind.Stop()
	g.LeaderAmong(wiped, witness)
	sends := g.fill(1000)
	g.Kill(wiped, witness)
	must(t, os.RemoveAll(wiped.Store()))

	behind.Start()
	wiped.Start()
	eventually(t, func() error {
		_, err := behind.Status()
		return err
	})
	// Watch for several times as long as an election takes.
	for start := time.Now(); time.Since(start) < 8*time.Second; time.Sleep(100 * time.Millisecond) {
		for _, n := range []*node{behind, wiped} {
			if status, _ := n.Status(); status.Leader != "" || n.Ready() == nil {
				t.Fatalf("%s serves without the only node that has every message: %+v", n, status)
			}
		}
	}

	witness.Start()
	must(t, checkReceipts(sends, g.readFromEach()))
}

func TestSendsAreRefusedByNameWhileMostReplicasLackSpace(t *testing.T) {
	t.Parallel()
	const volumeBytes, reserveBytes = 128 << 20, 32 << 20
	g := newGroup(t, 3, fmt.Sprint("diskReserveBytes=", reserveBytes))
	roomy, small := g.Nodes[0], g.Nodes[1:]
	for _, n := range small {
		must(t, syscall.Mount("tmpfs", n.Store(), "tmpfs", 0, fmt.Sprint("size=", volumeBytes)))
		t.Cleanup(func() { must(t, syscall.Unmount(n.Store(), syscall.MNT_DETACH)) })
	}
	g.start()
	sends := &ledger{t: t}
	producer := g.open(java5, driver.Options{Kind: "producer", RoutePollMillis: quickRoutes})
	// occupy fills a volume halfway into its reserve.
	occupy := func(n *node) (free func()) {
		var volume syscall.Statfs_t
		must(t, syscall.Statfs(n.Store(), &volume))
		path := filepath.Join(n.Store(), "unrelated")
		must(t, os.WriteFile(path, make([]byte, int64(volume.Bavail)*volume.Bsize-reserveBytes/2), 0o644))
		return func() { must(t, os.Remove(path)) }
	}
	sendThrough := func(n *node) error {
		_, err := n.Varve("send", "probe", "a body")
		return err
	}

	// A send to a replica is passed on, and one that is short of space is outvoted.
	free := occupy(small[0])
	eventually(t, func() error { return mentions(small[0].Log(), "sends are refused") })
	g.WhileLeading(roomy, func() error { return errors.Join(sendThrough(small[0]), sends.send(producer).err) })

	occupy(small[1])
	cause := []string{"on the replica n", "MiB free of 128.0 MiB", "diskReserveBytes keeps 32.0 MiB"}
	g.WhileLeading(roomy, func() error {
		return errors.Join(mentions(fmt.Sprint(sends.send(producer).err), cause...), mentions(fmt.Sprint(sendThrough(small[0])), cause...))
	})

	free()
	g.WhileLeading(roomy, func() error { return sends.send(producer).err })
	sends.verify(g)
}
