package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"
)

// playback is a connection that gives its input a few bytes at a time, and keeps its output.
type playback struct {
	net.Conn
	in, out []byte
	step    int
}

func (p *playback) Read(buf []byte) (int, error) {
	if len(p.in) == 0 {
		return 0, io.EOF
	}
	n := copy(buf[:min(len(buf), p.step)], p.in)
	p.in = p.in[n:]
	return n, nil
}

func (p *playback) Write(b []byte) (int, error) {
	p.out = append(p.out, b...)
	return len(b), nil
}

func (*playback) SetWriteDeadline(time.Time) error { return nil }

// However a stream arrives, a splice passes on all of it but the signals, and knows where its frames end.
func FuzzSplice(f *testing.F) {
	frame := []byte("\x00\x00\x00\x0f\x00\x00\x00\x0b{\"code\":10}")
	f.Add(bytes.Join([][]byte{frame, signalRecall.frame(), frame, signalDone.frame()}, nil), uint8(2))
	f.Add(append(bytes.Repeat(frame, 2), frame[:9]...), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		frameBytes := func(b []byte) int { return 4 + int(binary.BigEndian.Uint32(b)) }
		open := func() (*splice, *playback, *playback) {
			client, server := &playback{in: stream, step: int(step) + 1}, &playback{in: stream, step: int(step) + 1}
			return &splice{client: client, server: server, dialect: new(dialect), recalled: make(chan struct{}, 1)}, client, server
		}

		s, _, server := open()
		if s.copyRequests(); !bytes.Equal(server.out, stream) {
			t.Fatalf("the server gets %x", server.out)
		}
		var at framing
		for some := range slices.Chunk(stream, int(step)+1) {
			at.advance(some)
		}
		rest := stream
		for len(rest) >= 4 && frameBytes(rest) <= len(rest) {
			rest = rest[frameBytes(rest):]
		}
		if at.between() != (len(rest) == 0) {
			t.Fatalf("with %d bytes of a frame, it is at %+v", len(rest), at)
		}

		var want []byte
		done := false
		for rest = stream; len(rest) >= prefixBytes && !done; {
			n, sig := min(frameBytes(rest), len(rest)), parseSignal(rest)
			if done = sig == signalDone; sig == 0 {
				want = append(want, rest[:n]...)
			}
			rest = rest[n:]
		}
		s, client, _ := open()
		if answered := s.copyReplies(); answered != done || !bytes.Equal(client.out, want) {
			t.Fatalf("the client gets %x and all is answered: %v; want %x and %v", client.out, answered, want, done)
		}
	})
}
