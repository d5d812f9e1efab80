package wire

import (
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/metrics"
)

// lingerTime is how long a closing connection waits for the client to close its side.
const lingerTime = 500 * time.Millisecond

// Reasons to close a connection that are worth a line in the log, beside ErrGarbled.
var (
	errTooLarge = errors.New("frame too large")
	errTooSlow  = errors.New("client too slow")
	errMemory   = errors.New("memory is short")
)

// Conn is the server's end of one connection. Unless a method says otherwise, any goroutine may call it.
// Replies to a closed connection are dropped.
type Conn struct {
	server   *Server
	guest    Guest
	conn     net.Conn
	handler  Handler
	requests *metrics.Requests // nil unless they are timed
	preview  func(run []Frame)

	in    input
	out   output
	kept  account
	calls calls

	closeOnce sync.Once
	closed    chan struct{}

	interruptMu sync.Mutex
	readingOver bool // so it must no longer be interrupted

	recalledAt atomic.Pointer[time.Time]
	returning  bool // set once reading is over
}

func newConn(s *Server, g Guest) *Conn {
	c := &Conn{server: s, guest: g, conn: g.Conn, closed: make(chan struct{})}
	for _, a := range []*account{&c.in.memory, &c.out.memory, &c.kept} {
		a.budget, a.conn = s.memory, c
	}
	c.in.buf = c.in.small[:]
	c.out.changed.L = &c.out.mu
	c.out.socket = newSocket(g.Conn)
	return c
}

// LocalAddr returns the address that the client dialled.
func (c *Conn) LocalAddr() netip.AddrPort { return c.guest.Local }

// RemoteAddr returns the client's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return c.guest.Client }

// addrPort returns IPv4 addresses in their short form, and loopback for a transport with no IP address.
func addrPort(a net.Addr) netip.AddrPort {
	ap, err := netip.ParseAddrPort(a.String())
	if err != nil {
		return netip.AddrPortFrom(loopback, 0)
	}
	return netip.AddrPortFrom(ap.Addr().Unmap().WithZone(""), ap.Port())
}

// serve reads requests. However reading ends, what was read is carried out and answered.
func (c *Conn) serve(newHandler func(*Conn) Handler) {
	c.handler = newHandler(c)
	cause := c.readLoop()
	c.interruptMu.Lock()
	c.readingOver = true
	c.interruptMu.Unlock()
	c.calls.end()
	c.report(cause)
	c.returning = c.returns(cause)
	c.in.discard()
	c.drained()
	c.handler.Finish()
}

func (c *Conn) drained() {
	c.handler.Drained()
	c.Flush()
}

// interruptRead makes a blocked read loop look at Server.stopping and recalledAt.
func (c *Conn) interruptRead() {
	c.interruptMu.Lock()
	defer c.interruptMu.Unlock()
	if !c.readingOver {
		_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // fails only once closed, which interrupts too
	}
}

func (c *Conn) hangUp() {
	c.seal()
	hangUp(c.conn)
	c.abort(nil)
}

// abort closes the connection now, and wakes everything that waits on it.
func (c *Conn) abort(cause error) {
	c.closeOnce.Do(func() {
		c.report(cause)
		close(c.closed)
		_ = c.conn.Close() // nobody is left to tell
		c.out.mu.Lock()
		defer c.out.mu.Unlock()
		c.out.changed.Broadcast()
	})
}

func (c *Conn) isClosed() bool {
	select {
	case <-c.closed:
		return true
	default:
		return false
	}
}

// report logs why a connection ends, unless it is the everyday case of a client going away.
func (c *Conn) report(cause error) {
	for _, notable := range []error{ErrGarbled, errTooLarge, errTooSlow, errMemory, errUnreadable} {
		if errors.Is(cause, notable) {
			c.Warn("closing a connection", cause)
		}
	}
}

// Warn logs a problem with this client, unless the server has logged too many of late.
func (c *Conn) Warn(message string, cause error) {
	c.server.warnings.Warn(message, "client", c.RemoteAddr(), "port", c.LocalAddr().Port(), "error", cause)
}
