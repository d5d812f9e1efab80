// Package nodetest runs real nodes inside a test, on loopback ports of their own.
package nodetest

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
)

// Node is a node that stops when its test ends.
type Node struct {
	node.Addresses
	Config config.Config
	// Adjust, if not nil, may change the options of each start.
	Adjust func(*node.Options)

	t        testing.TB
	stop     func() // nil unless running
	role     atomic.Pointer[node.Role]
	reserved net.Listener // the peer port, until the first start
}

// Start runs a node on a new store. adjust, if not nil, may change its settings first.
func Start(t testing.TB, adjust func(*config.Config)) *Node {
	t.Helper()
	n := New(t, adjust)
	n.Restart()
	return n
}

// New is Start, but leaves the first start to Restart.
func New(t testing.TB, adjust func(*config.Config)) *Node {
	c := config.Default()
	c.RootDir, c.NameServicePort, c.BrokerPort, c.AdminPort, c.GRPCPort = t.TempDir(), 0, 0, 0, 0
	c.DiskUsedMaxPercent, c.DiskReserveBytes = 0, 16<<20 // however full this machine's disk is
	if adjust != nil {
		adjust(&c)
	}
	n := &Node{Config: c, t: t}
	t.Cleanup(func() {
		if n.Stop(); n.reserved != nil {
			_ = n.reserved.Close() // it was never used
		}
	})
	return n
}

// Role returns the node's latest role, which is empty for a lone broker.
func (n *Node) Role() node.Role {
	if role := n.role.Load(); role != nil {
		return *role
	}
	return node.Role{}
}

func (n *Node) listen(address string) (net.Listener, error) {
	if l := n.reserved; l != nil && l.Addr().String() == address {
		n.reserved = nil
		return l, nil
	}
	return net.Listen("tcp", address)
}

// Stop shuts the node down, and fails the test if that does not go cleanly.
func (n *Node) Stop() {
	if stop := n.stop; stop != nil {
		n.stop = nil
		stop()
	}
}

// Restart stops the node if it is running, and starts it again on the same store and ports.
func (n *Node) Restart() {
	n.t.Helper()
	n.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	ready, ended := make(chan node.Addresses, 1), make(chan error, 1)
	options := node.Options{
		Config: n.Config, Ready: func(a node.Addresses) { ready <- a },
		Logger: slog.New(slog.NewTextHandler(n.t.Output(), nil)),
		Listen: n.listen, RoleChanged: func(role node.Role) { n.role.Store(&role) },
	}
	if name := n.Config.ReplicaName; name != "" {
		options.Logger = options.Logger.With("node", name)
	}
	if n.role.Store(nil); n.Adjust != nil {
		n.Adjust(&options)
	}
	go func() { ended <- node.Run(ctx, options) }()
	select {
	case n.Addresses = <-ready:
	case err := <-ended:
		cancel()
		n.t.Fatalf("starting the node: %v", err)
	}
	n.Config.NameServicePort, n.Config.BrokerPort, n.Config.AdminPort = port(n.NameService), port(n.Broker), port(n.Admin)
	n.Config.GRPCPort = port(n.GRPC)
	n.stop = func() {
		cancel()
		if err := <-ended; err != nil {
			n.t.Errorf("stopping the node: %v", err)
		}
	}
}

func port(address string) int { return int(netip.MustParseAddrPort(address).Port()) }
