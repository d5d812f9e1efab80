package node

import (
	"net"
	"sync"
	"time"
)

// streamListener gives an HTTP server the connections that peers pass on.
type streamListener struct {
	streams   chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *streamListener) offer(conn net.Conn) {
	select {
	case l.streams <- conn:
		return
	case <-l.closed:
	case <-time.After(holdMax):
	}
	_ = conn.Close() // nothing was written
}

func (l *streamListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.streams:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *streamListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

// streamAddr tells this listener from those of real ports.
var streamAddr net.Addr = &net.TCPAddr{}

func (l *streamListener) Addr() net.Addr { return streamAddr }
