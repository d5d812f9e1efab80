package remoting

import (
	"sync"

	"github.com/varvemq/varve/internal/memory"
)

// A pop holds copies of its messages until its answer is written, or is paid for in the connection's backlog. It
// may copy one more while its connection's pops, and all of the port's, hold less than these.
const (
	connectionPopBytesMax = 4 << 20
	portPopBytesMax       = 64 << 20
	// Messages above largePopBytes leave a quarter of the port's, so that they cannot hold up everyday traffic.
	largePopBytes = 256 << 10
)

// allowance counts bytes that are held. Its zero value holds none.
type allowance struct {
	mu    sync.Mutex
	held  int
	freed chan struct{} // closed when bytes come back; nil while nobody waits
}

func (a *allowance) take(bytes, limit int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.held >= limit {
		return false
	}
	a.held += bytes
	return true
}

func (a *allowance) give(bytes int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.held -= bytes; a.freed != nil {
		close(a.freed)
		a.freed = nil
	}
}

// awaitBelow needs no way out: a connection that keeps bytes from coming back is closed.
func (a *allowance) awaitBelow(limit int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for a.held >= limit {
		if a.freed == nil {
			a.freed = make(chan struct{})
		}
		freed := a.freed
		a.mu.Unlock()
		<-freed
		a.mu.Lock()
	}
}

// popRoom is the broker.Room of one pop.
type popRoom struct {
	connection, port *allowance
	memory           memory.Limit
	congested        func() bool // the client is behind with its reading
	refused          int         // the size of a message that did not fit, or 0
}

func (r *popRoom) portLimit(messageBytes int) int {
	limit := r.memory.Fit(portPopBytesMax)
	if messageBytes > largePopBytes {
		return limit - limit/4
	}
	return limit
}

// Take implements broker.Room. It asks about congestion last, which the answer that made room may have caused.
func (r *popRoom) Take(bytes int) bool {
	if r.connection.take(bytes, connectionPopBytesMax) {
		if !r.congested() && r.port.take(bytes, r.portLimit(bytes)) {
			return true
		}
		r.connection.give(bytes)
	}
	r.refused = bytes
	return false
}

// Give implements broker.Room.
func (r *popRoom) Give(bytes int) {
	r.port.give(bytes)
	r.connection.give(bytes)
}

// await returns once the message that was refused may fit, unless the connection is congested.
func (r *popRoom) await() {
	r.connection.awaitBelow(connectionPopBytesMax)
	r.port.awaitBelow(r.portLimit(r.refused))
	r.refused = 0
}
