package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/test/interop/isolate"
)

// Group is the nodes that share one log.
type Group struct {
	t      *testing.T
	Dir    string
	Nodes  []*Node
	Stable string // the address of the load balancer for its brokers, if it has one
	Names  string // the name servers that clients are given
}

// NewGroup prepares nodes n0, n1 and so on, and does not start them.
func NewGroup(t *testing.T, size int, settings ...string) *Group {
	t.Helper()
	dir, err := os.MkdirTemp(isolate.WorkDir, strings.ReplaceAll(t.Name(), "/", "-")+"-")
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("logs and stores are in %s", dir)
		} else {
			Must(t, os.RemoveAll(dir))
		}
	})
	g := &Group{t: t, Dir: dir}
	var peers, names []string
	for i := range size {
		n := NewNode(t, fmt.Sprint("n", i), dir)
		g.Nodes, peers, names = append(g.Nodes, n), append(peers, n.Name+"-"+n.IP+peerPort), append(names, n.IP+NamePort)
	}
	g.Names = strings.Join(names, ";")
	g.Set("replicaPeers="+strings.Join(peers, ";"), "replicaSecret=the secret of "+filepath.Base(dir), "mappedFileSizeCommitLog=2MB", "diskReserveBytes=16MB")
	g.Set(settings...)
	return g
}

// Set adds settings to every node.
func (g *Group) Set(settings ...string) {
	for _, n := range g.Nodes {
		n.Set(settings...)
	}
}

// Revive starts every node that is not running.
func (g *Group) Revive() {
	g.t.Helper()
	for _, n := range g.Nodes {
		if !n.Running() {
			n.Start()
		}
	}
}

// Others returns every node but these.
func (g *Group) Others(except ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return slices.Contains(except, n) })
}

// ClusterStatus is the answer of /api/v1/cluster.
type ClusterStatus struct {
	Leader  string
	Term    uint64
	Epoch   int
	Alarms  []string
	Members []struct {
		Name, Role    string
		Alive, InSync bool
		Applied       uint64
	}
}

// Status is the group as this node sees it.
func (n *Node) Status() (status ClusterStatus, err error) {
	err = n.Get("/api/v1/cluster", &status)
	return status, err
}

// LeaderAmong waits until these nodes all follow one of their number.
func (g *Group) LeaderAmong(nodes ...*Node) (leader *Node) {
	g.t.Helper()
	Eventually(g.t, func() (err error) {
		leader, _, err = agreedLeader(nodes)
		return err
	})
	return leader
}

func agreedLeader(nodes []*Node) (leader *Node, its ClusterStatus, err error) {
	var named []string
	for _, n := range nodes {
		status, err := n.Status()
		if err != nil {
			return nil, its, err
		}
		if named = append(named, status.Leader); status.Leader == n.Name {
			leader, its = n, status
		}
	}
	if leader == nil || len(slices.Compact(slices.Clone(named))) > 1 {
		return nil, its, fmt.Errorf("%v take %q for the leader", nodes, named)
	}
	return leader, its, nil
}

// AwaitWhole waits until every node is ready and has all that the leader had at the start, and returns the leader.
func (g *Group) AwaitWhole() (leader *Node) {
	g.t.Helper()
	var target uint64
	Eventually(g.t, func() (err error) {
		var status ClusterStatus
		if leader, status, err = agreedLeader(g.Nodes); err != nil {
			return err
		}
		if target == 0 {
			for _, member := range status.Members {
				target = max(target, member.Applied)
			}
		}
		for _, member := range status.Members {
			if !member.Alive || !member.InSync || member.Applied < target {
				return fmt.Errorf("%s says %+v", leader, status)
			}
		}
		for _, n := range g.Nodes {
			err = errors.Join(err, n.Ready())
		}
		return err
	})
	return leader
}

// Cut loses the packets from some nodes to others. Clients still reach them all.
func (g *Group) Cut(from, to []*Node) {
	g.t.Helper()
	for _, receiver := range to {
		for _, sender := range from {
			Must(g.t, receiver.dropFrom(sender.host))
		}
	}
}

// Isolate parts some nodes from the rest.
func (g *Group) Isolate(side ...*Node) {
	g.t.Helper()
	g.Cut(side, g.Others(side...))
	g.Cut(g.Others(side...), side)
}

// Heal ends every cut.
func (g *Group) Heal() {
	g.t.Helper()
	for _, n := range g.Nodes {
		Must(g.t, n.dropNothing())
	}
}

// WhileLeading hands a node the lead, and repeats ask until it has kept the lead throughout.
func (g *Group) WhileLeading(n *Node, ask func() error) {
	g.t.Helper()
	Eventually(g.t, func() error {
		before, err := n.Status()
		if err == nil && before.Leader != n.Name {
			_, err = n.Varve("cluster", "transfer-leader", n.Name)
			return errors.Join(err, fmt.Errorf("%q leads, not %s", before.Leader, n))
		} else if err = errors.Join(err, ask()); err != nil {
			return err
		}
		if after, err := n.Status(); err != nil || after.Term != before.Term || after.Leader != n.Name {
			return errors.Join(err, fmt.Errorf("%s lost the lead", n))
		}
		return nil
	})
}

// MakeLeader returns once a node leads and is ready.
func (g *Group) MakeLeader(n *Node) {
	g.t.Helper()
	g.WhileLeading(n, n.Ready)
}
