//go:build linux || darwin

package wire

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// vectorsMax is IOV_MAX, the most pieces that one writev takes.
const vectorsMax = 1024

// socket writes as much as the kernel will take, and never waits. A nil socket takes nothing.
type socket struct {
	raw syscall.RawConn

	// The arguments and results of attempt live here, and it is bound once, so that write allocates nothing.
	attempt func(fd uintptr) bool
	single  [1][]byte
	parts   [][]byte
	written int
	err     error
}

// newSocket returns nil for a connection that has no file descriptor.
func newSocket(conn net.Conn) *socket {
	sc, ok := conn.(syscall.Conn)
	if !ok {
		return nil
	}
	raw, err := sc.SyscallConn()
	if err != nil {
		return nil
	}
	s := &socket{raw: raw}
	s.attempt = func(fd uintptr) bool {
		if len(s.parts) == 1 {
			s.written, s.err = unix.Write(int(fd), s.parts[0])
		} else {
			s.written, s.err = writev(fd, s.parts)
		}
		return true // false would wait for the socket to drain
	}
	return s
}

func (s *socket) write(b []byte) (int, error) {
	if s == nil {
		return 0, nil
	}
	s.single[0] = b
	defer clear(s.single[:])
	return s.writeOnce(s.single[:])
}

func (s *socket) writev(parts [][]byte) (written int, err error) {
	if s == nil {
		return 0, nil
	}
	for group := range slices.Chunk(parts, vectorsMax) {
		n, err := s.writeOnce(group)
		written += n
		for _, part := range group {
			n -= len(part)
		}
		if err != nil || n < 0 {
			return written, err
		}
	}
	return written, nil
}

func (s *socket) writeOnce(parts [][]byte) (int, error) {
	s.parts = parts
	err := s.raw.Write(s.attempt)
	s.parts = nil
	switch {
	case err != nil:
		return 0, err
	case s.err == nil:
		return s.written, nil
	case errors.Is(s.err, unix.EAGAIN), errors.Is(s.err, unix.EINTR):
		return 0, nil
	case errors.Is(s.err, unix.EFAULT):
		return 0, fmt.Errorf("%w: %w", errUnreadable, s.err)
	}
	return 0, s.err
}

// hasInput reports whether bytes have arrived that are not read yet.
func (s *socket) hasInput() (waiting bool) {
	if s == nil {
		return false
	}
	_ = s.raw.Control(func(fd uintptr) { // a closed socket has none
		n, _, _ := unix.Recvfrom(int(fd), make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		waiting = n > 0
	})
	return waiting
}
