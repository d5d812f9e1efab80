package grpcapi

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/varvemq/varve/internal/wire"
)

const (
	// readsMax bounds the large requests of one connection that are arriving.
	readsMax = 4
	// inflatedMax bounds its answers that decompress bodies, which the pop has paid for only as they are stored.
	inflatedMax = 4
	// stallPatience is how long a client may keep memory that all share, by neither finishing a request nor reading.
	stallPatience = 30 * time.Second
	// One more request, or one more message of an answer, is taken while less than these are held.
	connectionBytesMax = 32 << 20
	portBytesMax       = 64 << 20
)

func (p *Port) bytesMax() int { return p.config.Memory.Fit(portBytesMax) }

// connection is a client's, or the one that another node has made for a client.
type connection struct {
	net.Conn
	port  *Port
	guest wire.Guest
	life  context.Context
	end   context.CancelFunc

	reads, inflated chan struct{}
	answerBytes     allowance

	access access

	mu      sync.Mutex
	clients map[string]*client
	link    *link
}

func newConnection(p *Port, g wire.Guest) *connection {
	c := &connection{Conn: g.Conn, port: p, guest: g, clients: map[string]*client{}}
	c.reads, c.inflated = make(chan struct{}, readsMax), make(chan struct{}, inflatedMax)
	c.life, c.end = context.WithCancel(p.stopped)
	return c
}

func connectionOf(call context.Context) *connection {
	p, _ := peer.FromContext(call)
	return p.AuthInfo.(*connection)
}

// AuthType implements credentials.AuthInfo.
func (*connection) AuthType() string { return "none" }

func (c *connection) Close() error {
	c.end()
	return c.Conn.Close()
}

// closeIfStalled closes the connection unless the timer is stopped in time. Pings do not find such a client, since
// its library still answers them.
func (c *connection) closeIfStalled() *time.Timer {
	return time.AfterFunc(min(stallPatience, c.port.config.ClientTimeout), func() { _ = c.Close() }) // nobody is left to tell
}

// push sends one of a stream's many messages, which waits for the client to read the earlier ones.
func (c *connection) push(stream grpc.ServerStream, message *[]byte) error {
	defer c.closeIfStalled().Stop()
	return stream.SendMsg(message)
}

// Take implements broker.Room.
func (c *connection) Take(bytes int) bool {
	if !c.answerBytes.take(bytes, c.port.config.Memory.Fit(connectionBytesMax)) {
		return false
	} else if !c.port.answerBytes.take(bytes, c.port.bytesMax()) {
		c.answerBytes.give(bytes)
		return false
	}
	return true
}

// Give implements broker.Room.
func (c *connection) Give(bytes int) {
	c.port.answerBytes.give(bytes)
	c.answerBytes.give(bytes)
}

// hold counts bytes that are in memory already, until Give.
func (c *connection) hold(bytes int) {
	c.port.answerBytes.held.Add(int64(bytes))
	c.answerBytes.held.Add(int64(bytes))
}

// allowance counts bytes that are held.
type allowance struct{ held atomic.Int64 }

func (a *allowance) take(bytes, limit int) bool {
	if a.held.Add(int64(bytes))-int64(bytes) >= int64(limit) {
		a.give(bytes)
		return false
	}
	return true
}

func (a *allowance) give(bytes int) { a.held.Add(-int64(bytes)) }
