package nodetest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
)

const patience = 30 * time.Second

// Group is the nodes of one group, named n0, n1 and so on.
type Group struct {
	Nodes []*Node
	t     testing.TB
}

// StartGroup runs a group of voters on new stores, and returns once every node is ready. adjust, if not nil, may
// change each node's settings first, whose ReplicaName and Peers are filled in.
func StartGroup(t testing.TB, size int, adjust func(*config.Config)) *Group {
	t.Helper()
	g := NewGroup(t, size, adjust)
	g.Start()
	return g
}

// Pair adjusts a group of two to be a SYNC_MASTER, n0, and its slave.
func Pair(c *config.Config) { c.Peers[1].NonVoter = true }

// NewGroup is StartGroup without the start, which is Start's or each node's Restart's.
func NewGroup(t testing.TB, size int, adjust func(*config.Config)) *Group {
	t.Helper()
	var peers []config.Peer
	var listeners []net.Listener
	for i := range size {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		peers, listeners = append(peers, config.Peer{Name: fmt.Sprint("n", i), Address: l.Addr().String()}), append(listeners, l)
	}
	g := &Group{t: t}
	for i, l := range listeners {
		n := New(t, func(c *config.Config) {
			c.Peers, c.ReplicaName = slices.Clone(peers), peers[i].Name
			if adjust != nil {
				adjust(c)
			}
		})
		n.reserved = l
		g.Nodes = append(g.Nodes, n)
	}
	return g
}

// Start starts the nodes that are stopped, and returns once every node is ready.
func (g *Group) Start() {
	g.t.Helper()
	for _, n := range g.Nodes {
		if n.stop == nil {
			n.Restart()
		}
	}
	for _, n := range g.Nodes {
		n.AwaitReady()
	}
	g.Leader()
}

// Leader waits until a node leads, and every other that runs follows it.
func (g *Group) Leader() (leader *Node) {
	g.t.Helper()
	Await(g.t, "the group to agree on a leader", func() bool {
		i := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.stop != nil && n.Role().Name == "leader" })
		if i < 0 {
			return false
		}
		leader = g.Nodes[i]
		following := node.Role{Name: "follower", Leader: leader.Config.ReplicaName, Term: leader.Role().Term}
		return !slices.ContainsFunc(g.Nodes, func(n *Node) bool { return n != leader && n.stop != nil && n.Role() != following })
	})
	return leader
}

// Followers returns the nodes that run, but for the Leader.
func (g *Group) Followers() []*Node {
	g.t.Helper()
	leader := g.Leader()
	return slices.DeleteFunc(slices.Clone(g.Nodes), func(n *Node) bool { return n == leader || n.stop == nil })
}

// Ready reports whether /readyz succeeds.
func (n *Node) Ready() bool {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+n.Admin+"/readyz", nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// AwaitReady waits for /readyz to succeed.
func (n *Node) AwaitReady() {
	n.t.Helper()
	Await(n.t, n.Admin+" to be ready", n.Ready)
}

// Await polls until done, and fails the test if that takes far too long.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for limit := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(limit) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
