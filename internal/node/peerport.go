package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/varvemq/varve/internal/peer"
	"github.com/varvemq/varve/internal/wire"
)

// The ports that a stream can ask for.
const (
	serviceAdmin  = "admin"
	serviceBroker = "broker"
	serviceGRPC   = "grpc"
)

const resolvePatience = 2 * time.Second

// peerPort is where other nodes reach this one.
type peerPort struct {
	transport *peer.Transport
	admin     *streamListener

	mu       sync.Mutex
	address  string
	listener net.Listener
}

func (r *running) makeTransport() {
	o, p := r.options, &r.peerPort
	p.transport = peer.NewTransport(peer.Options{
		Secret: o.Config.ReplicaSecret, Cluster: o.Config.ClusterName, Broker: o.Config.BrokerName, Logger: o.Logger, TLS: r.certs,
	})
	p.admin = &streamListener{streams: make(chan net.Conn), closed: make(chan struct{})}
	if o.Network == nil {
		o.Network = p.transport
	}
}

func (r *running) closePeerPort() {
	_ = r.peerPort.transport.Close() // it returns no error
}

// openPeerPort listens for peers at this node's own address, unless it does already.
func (r *running) openPeerPort(address string) error {
	p := &r.peerPort
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.address == address {
		return nil
	}
	if p.listener != nil {
		_ = p.listener.Close() // an earlier try to name this node came to nothing
		p.address, p.listener = "", nil
	}
	l, err := listenForPeers(r.options.Listen, address, r.options.Config.ReplicaSecret != "")
	if err != nil {
		return fmt.Errorf("the peer port %s: %w", address, err)
	}
	p.address, p.listener = address, l
	r.advertise(address)
	r.options.Logger.Info("listening for peers", "address", l.Addr().String())
	go func() {
		if err := p.transport.Serve(l, r.member, r.takeStream); err != nil {
			r.fail(fmt.Errorf("the peer port %s: %w", address, err))
		}
	}()
	return nil
}

// listenForPeers binds the listed host if that is this machine's, and else every address: the host may be a
// name that does not resolve yet, or lie outside a NAT. Without a secret it binds nothing but loopback.
func listenForPeers(listen ListenFunc, address string, secret bool) (net.Listener, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), resolvePatience)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // with none, the host is not ours
	loopback := len(ips) > 0 && !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !ip.IsLoopback() })
	if !loopback && !secret {
		return nil, errors.New("it is not on loopback, so replicaSecret must be set")
	}
	// Some systems resolve their own name to loopback, where no other machine would find it.
	_, notLiteral := netip.ParseAddr(host)
	ownName := loopback && secret && notLiteral != nil && !strings.EqualFold(host, "localhost")
	if len(ips) > 0 && !ownName {
		if l, err := listen(address); loopback || !errors.Is(err, syscall.EADDRNOTAVAIL) {
			return l, err
		}
	}
	return listen(net.JoinHostPort("", port))
}

// advertise tells peers the addresses at which other machines reach this node's ports.
func (r *running) advertise(peerAddress string) {
	c := r.options.Config
	peerHost, _, _ := net.SplitHostPort(peerAddress) // empty for a lone broker
	reachable := func(bound string, hosts ...string) string {
		boundHost, port, _ := net.SplitHostPort(bound) // we joined them
		for _, host := range append(hosts, boundHost, peerHost) {
			if ip, err := netip.ParseAddr(host); host != "" && (err != nil || !ip.IsUnspecified()) {
				return net.JoinHostPort(host, port)
			}
		}
		return bound
	}
	r.member.Advertise(Addresses{
		NameService: reachable(r.addresses.NameService, c.AdvertisedHost),
		Broker:      reachable(r.addresses.Broker, c.AdvertisedHost),
		Admin:       reachable(r.addresses.Admin),
		GRPC:        reachable(r.addresses.GRPC, c.AdvertisedHost),
	})
}

func (r *running) takeStream(s peer.Stream, conn net.Conn) {
	switch s.Service {
	case serviceBroker:
		r.door.admit(wire.Guest{Conn: conn, Client: s.Client, Local: s.Local, Spliced: true}, r.door.serveSplice)
	case serviceGRPC:
		r.door.admit(wire.Guest{Conn: conn, Client: s.Client, Local: s.Local, Spliced: true}, r.grpcDoor.port.Serve)
	case serviceAdmin:
		r.peerPort.admin.offer(conn)
	default:
		r.door.warnings.Warn("refused a peer's stream for an unknown service", "service", s.Service)
		_ = conn.Close() // nothing was written
	}
}

// dialBroker returns once the node at a peer address serves a connection on behalf of g.
func (r *running) dialBroker(ctx context.Context, address string, g wire.Guest) (net.Conn, error) {
	conn, err := r.peerPort.transport.Open(ctx, address, peer.Stream{Service: serviceBroker, Client: g.Client, Local: g.Local})
	if err != nil {
		return nil, err
	}
	switch err := wire.AwaitReady(ctx, conn); {
	case errors.Is(err, io.EOF):
		return nil, errors.New("it has maxConnections open, is stopping, or leads no more")
	case err != nil:
		return nil, err
	}
	return conn, nil
}
