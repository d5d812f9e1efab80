package nodetest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
)

const (
	// pipeBytes is the most that a connection holds for a side that does not read.
	pipeBytes = 4 << 10
	backlog   = 128
)

// Pipes is a network in memory. Its zero value has no port open.
type Pipes struct {
	mu    sync.Mutex
	ports []*pipePort
}

// Piped is a lone node with neither sockets nor files, so it can run inside synctest.Test.
type Piped struct {
	*Node
	Pipes
}

// StartPiped is Start for such a node, inside a bubble. adjust, if not nil, may change its options.
func StartPiped(t testing.TB, adjust func(*node.Options)) *Piped {
	t.Helper()
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for goroutines that linger in case more work comes
	p := &Piped{Node: New(t, func(c *config.Config) { c.RootDir, c.SegmentBytes = "/store", 8<<20 })}
	fs := simdisk.New(1)
	p.Adjust = func(o *node.Options) {
		if o.FS, o.Listen = fs, p.Listen; adjust != nil {
			adjust(o)
		}
	}
	p.Restart()
	return p
}

// Connect returns a connection that is closed when the test ends.
func (p *Piped) Connect(address string) net.Conn {
	p.t.Helper()
	conn, err := p.Dial(p.t.Context(), "tcp", address)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = conn.Close() }) // it has no failure
	return conn
}

// Listen opens a new port, whichever is asked for.
func (p *Pipes) Listen(string) (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	address := netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(len(p.ports)+1))
	l := &pipePort{network: p, address: net.TCPAddrFromAddrPort(address), arrivals: make(chan net.Conn, backlog)}
	p.ports = append(p.ports, l)
	return l, nil
}

// Dial connects to one of the ports. As with TCP, it does not wait to be accepted.
func (p *Pipes) Dial(_ context.Context, _, address string) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.ports {
		if l.address.String() == address && !l.closed && len(l.arrivals) < backlog {
			// A net.Pipe holds nothing, so two sides that both begin by writing would wait for each other.
			client, near := net.Pipe()
			far, server := net.Pipe()
			go carry(far, near)
			go carry(near, far)
			l.arrivals <- addressed{server, l.address}
			return addressed{client, l.address}, nil
		}
	}
	return nil, fmt.Errorf("nothing accepts at %s", address)
}

func carry(to, from net.Conn) {
	_, _ = io.CopyBuffer(to, from, make([]byte, pipeBytes)) // it fails once a side has closed
	_ = to.Close()                                          // it has no failure
}

type addressed struct {
	net.Conn
	address net.Addr
}

func (c addressed) LocalAddr() net.Addr  { return c.address }
func (c addressed) RemoteAddr() net.Addr { return c.address }

type pipePort struct {
	network  *Pipes
	address  net.Addr
	arrivals chan net.Conn
	closed   bool // guarded by network.mu
}

func (l *pipePort) Addr() net.Addr { return l.address }

func (l *pipePort) Accept() (net.Conn, error) {
	if conn, open := <-l.arrivals; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l *pipePort) Close() error {
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	if l.closed {
		return net.ErrClosed
	}
	l.closed = true
	close(l.arrivals)
	for conn := range l.arrivals {
		_ = conn.Close() // it has no failure
	}
	return nil
}
