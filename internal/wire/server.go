package wire

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/memory"
)

// Handler gives meaning to the requests of one connection. Its methods are called one at a time, on the
// connection's read loop. A frame is valid only until the call returns.
type Handler interface {
	// Handle takes a request. While it blocks, nothing more is read from this connection.
	Handle(f *Frame)
	// Oversized takes a request whose body was over Limits.BodyBytes, and has been thrown away.
	Oversized(f *Frame, bodyBytes int)
	// Drained says that the read loop is about to wait: work held back to form a batch should start.
	Drained()
	// Finish says that no request will follow. It returns once every request has been answered.
	Finish()
}

// Limits bounds what clients can make a Server hold. A zero field takes its default.
type Limits struct {
	Connections int           // open at once; 16384
	BodyBytes   int           // of one request; 4 MiB
	MemoryBytes int           // for all large frames, queued requests and unsent replies; 256 MiB
	Memory      memory.Limit  // of the process, which may lower that default
	MemoryWait  time.Duration // before memory is taken back from those who sit on it; 1 s
	FrameTime   time.Duration // from a frame's first byte to its last; 30 s
	IdleTime    time.Duration // between frames; 120 s
	StallTime   time.Duration // for which a client may accept none of its replies; 30 s
}

func (l Limits) withDefaults() Limits {
	l.Connections = cmp.Or(l.Connections, 16384)
	l.BodyBytes = cmp.Or(l.BodyBytes, 4<<20)
	l.MemoryBytes = cmp.Or(l.MemoryBytes, max(l.Memory.Fit(256<<20), 4*l.frameBytes()))
	l.MemoryWait = cmp.Or(l.MemoryWait, time.Second)
	l.FrameTime = cmp.Or(l.FrameTime, 30*time.Second)
	l.IdleTime = cmp.Or(l.IdleTime, 120*time.Second)
	l.StallTime = cmp.Or(l.StallTime, 30*time.Second)
	return l
}

// frameBytes is the largest frame that gets an answer: at least any that a Java client can send.
func (l Limits) frameBytes() int {
	return prefixBytes + max(16<<20, l.BodyBytes+HeaderBytesMax)
}

// Server moves frames between connections and their handlers.
type Server struct {
	limits     Limits
	newHandler func(*Conn) Handler
	memory     *budget
	warnings   Warnings

	stopping atomic.Bool // set under mu
	serving  sync.WaitGroup

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*Conn]struct{}
}

// NewServer returns a server that calls newHandler once for each connection. One that only hosts guests needs none.
func NewServer(limits Limits, log *slog.Logger, newHandler func(*Conn) Handler) *Server {
	limits = limits.withDefaults()
	return &Server{
		limits:     limits,
		newHandler: newHandler,
		warnings:   Warnings{Log: log},
		memory:     newBudget(limits.MemoryBytes, limits.MemoryWait),
		conns:      map[*Conn]struct{}{},
	}
}

// Serve accepts connections until Shutdown, which closes l, and then returns nil.
func (s *Server) Serve(l net.Listener) error {
	s.mu.Lock()
	s.listeners = append(s.listeners, l)
	s.mu.Unlock()
	if s.stopping.Load() {
		_ = l.Close() // Shutdown may have closed it already
		return nil
	}
	if err := Accept(l, &s.warnings, s.ServeConn); !s.stopping.Load() {
		return err
	}
	return nil
}

// ServeConn takes over a connection and returns at once.
func (s *Server) ServeConn(conn net.Conn) {
	s.mu.Lock()
	full := len(s.conns) >= s.limits.Connections
	if full || s.stopping.Load() {
		s.mu.Unlock()
		if full {
			s.warnings.Warn("refused a connection: too many are open", "client", conn.RemoteAddr(), "maxConnections", s.limits.Connections)
		}
		_ = conn.Close() // nothing was written
		return
	}
	defer s.mu.Unlock()
	c := newConn(s, NewGuest(conn))
	s.conns[c] = struct{}{}
	s.serving.Go(func() {
		c.serve(s.newHandler)
		c.hangUp()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.conns, c)
	})
}

// Shutdown stops accepting and reading, answers every request already read, and closes the connections.
// If ctx ends first it drops them, and returns without waiting for their handlers.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.stopping.Store(true)
	listeners, conns := s.listeners, slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, l := range listeners {
		_ = l.Close() // its only failure is to be closed already
	}
	for _, c := range conns {
		c.interruptRead()
	}
	done := make(chan struct{})
	go func() {
		s.serving.Wait()
		close(done)
	}()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		for _, c := range conns {
			c.abort(nil)
		}
		return fmt.Errorf("dropped connections that still had replies due: %w", ctx.Err())
	}
}
