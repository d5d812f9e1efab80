package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node/nodetest"
)

func TestSlaveIsPromotedAndItsMasterReturns(t *testing.T) {
	t.Parallel()
	g := nodetest.StartGroup(t, 2, func(c *config.Config) {
		if nodetest.Pair(c); c.ReplicaName == "n0" { // as brokerRole=ASYNC_MASTER does
			c.Ack = config.AckLeader
		}
	})
	master, slave := shell{t: t, node: g.Nodes[0]}, shell{t: t, node: g.Nodes[1]}
	master.ok("send orders shared --queue 0")
	nodetest.Await(t, "the slave to apply the send", func() bool { return decode[admin.Status](t, slave.ok("status --json")).Messages == 1 })
	slave.fails("n0 leads the group", "cluster promote --yes")
	slave.shows("replicaAck=leader", "cluster status")
	slave.node.Stop()
	master.ok("send orders lost --queue 0")
	master.node.Stop()
	slave.node.Restart()
	slave.node.AwaitReady()

	slave.prints("shared\n", "consume orders")
	slave.shows("Leader: none", "cluster status")
	slave.fails("varve cluster promote", "send orders refused")
	plan := strings.Join(strings.Fields(slave.with("yes\n").fails("--yes", "cluster promote")), " ")
	for _, want := range []string{"new epoch, 1", "its last message was stored at 2", "n0: OUT OF REACH", "ASYNC_MASTER", "set aside"} {
		if !strings.Contains(plan, want) {
			t.Errorf("no %q in: %s", want, plan)
		}
	}
	if c := slave.cluster(); c.Epoch != 0 || c.Leader != "" {
		t.Fatalf("an unconfirmed takeover left %+v", c)
	}

	slave.shows("n1 leads epoch 1", "cluster promote --yes")
	slave.ok("send orders new --queue 0")
	master.node.Restart()
	slave.awaitRoles("n0:non-voter n1:leader")
	slave.shows("n0 leads", "cluster transfer-leader n0")
	master.prints("shared\nnew\n", "consume orders")
	aside, _ := filepath.Glob(filepath.Join(master.node.Config.RootDir, "*epoch-0-*"))
	if len(aside) != 1 || !strings.Contains(master.ok("store dump", aside[0]), "lost") {
		t.Errorf("the old master's last message is not in %q", aside)
	}
}

func TestTakeoverNamesThePeerThatIsFurtherAlong(t *testing.T) {
	plan := admin.Takeover{LastEntry: new(uint64(7))}
	for last, want := range map[uint64]string{6: "no further", 7: "no further", 8: "FURTHER ALONG, at entry 8"} {
		if got := comparePeer(plan, admin.TakeoverPeer{LastEntry: &last}); !strings.Contains(got, want) {
			t.Errorf("a peer at entry %d: got %q, want %q", last, got, want)
		}
	}
}

func TestAPromotionWarnsOfSealedHistoryThatTheNodeLacks(t *testing.T) {
	t.Parallel()
	g := nodetest.StartGroup(t, 2, func(c *config.Config) {
		nodetest.Pair(c)
		c.HotTime, c.CleanInterval, c.ColdDir = 0, 50*time.Millisecond, t.TempDir()
	})
	master, slave := shell{t: t, node: g.Nodes[0]}, shell{t: t, node: g.Nodes[1]}
	master.ok("send orders sealed")
	nodetest.Await(t, "the slave to seal", func() bool {
		space := decode[admin.Status](t, slave.ok("status --json")).Storage
		return space.Hot == 0 && space.Cold > 0
	})
	slave.node.Stop()
	master.node.Stop()
	objects, _ := filepath.Glob(filepath.Join(slave.node.Config.ColdDir, "*", "*.vo"))
	for _, name := range objects {
		if err := os.Remove(name); err != nil {
			t.Fatal(err)
		}
	}
	slave.node.Restart()
	if plan := slave.fails("--yes", "cluster promote"); !strings.Contains(plan, "n1 has yet to copy 1 offset of sealed history") {
		t.Error(plan)
	}
}
