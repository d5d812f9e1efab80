package peer

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipedNode has the default waits and no port, so that it can run in a bubble.
type pipedNode struct {
	testNode
	t *testing.T
}

func withPipedNode(t *testing.T, test func(*testing.T, *pipedNode)) {
	synctest.Test(t, func(t *testing.T) {
		n := &pipedNode{t: t}
		n.Transport = NewTransport(Options{Secret: testSecret, Logger: slog.New(slog.NewTextHandler(n, nil))})
		n.answer = func(string, []byte) ([]byte, error) { return []byte("done"), nil }
		defer n.Close()
		test(t, n)
	})
}

func (n *pipedNode) pipe() net.Conn {
	conn, served := net.Pipe()
	n.t.Cleanup(func() { conn.Close() })
	go n.serve(served, func() {}, n, func(Stream, net.Conn) {})
	return conn
}

// connect shakes hands, and then reads whatever comes until the connection is closed.
func (n *pipedNode) connect(p purpose) (conn net.Conn, open bool) {
	n.t.Helper()
	conn, closed := n.pipe(), make(chan error, 1)
	if err := n.credentials.introduce(conn, p, Stream{}); err != nil {
		n.t.Fatal(err)
	}
	go func() { _, err := io.Copy(io.Discard, conn); closed <- err }()
	synctest.Wait()
	return conn, len(closed) == 0
}

func TestPeersHave512ConnectionsApartFromPassedClients(t *testing.T) {
	withPipedNode(t, func(t *testing.T, n *pipedNode) {
		expect := func(what string, p purpose, want bool) net.Conn {
			t.Helper()
			conn, open := n.connect(p)
			if open != want {
				t.Fatalf("%s is open: %t", what, open)
			}
			return conn
		}
		expect("a passed client", forStream, true)
		for range 511 {
			expect("one within the limit", forCalls, true)
		}
		last := expect("the last", forMessages, true)
		expect("one more for calls", forCalls, false)
		expect("one more for messages", forMessages, false)
		expect("another passed client", forStream, true)
		if !strings.Contains(n.logText(), "512 connections") {
			t.Errorf("the log has %q", n.logText())
		}
		last.Close()
		synctest.Wait()
		expect("one that comes after another has left", forCalls, true)
	})
}

func TestA33rdCallWaitsToBeAnswered(t *testing.T) {
	withPipedNode(t, func(t *testing.T, n *pipedNode) {
		entered, release := make(chan struct{}, 33), make(chan struct{})
		holding(entered, release)(&n.testNode)
		for range 33 {
			conn, _ := n.connect(forCalls)
			if err := writeFrame(conn, kindRequest, []byte("\x04hold")); err != nil {
				t.Fatal(err)
			}
		}
		if synctest.Wait(); len(entered) != 32 {
			t.Fatalf("%d are being answered", len(entered))
		}
		release <- struct{}{}
		if synctest.Wait(); len(entered) != 33 {
			t.Error("the last still waits after one has been answered")
		}
	})
}

func TestAHandshakeHasAKibibyteAndFiveSeconds(t *testing.T) {
	withPipedNode(t, func(t *testing.T, n *pipedNode) {
		for size, want := range map[int]bool{1024: false, 1025: true} {
			input := append(spoken.greeting(), bytes.Join(newFrame(kindIntroduction, make([]byte, size)), nil)...)
			if _, err := n.credentials.admit(scripted(input), noObjection); strings.Contains(fmt.Sprint(err), "the limit is") != want {
				t.Errorf("%d bytes get %v", size, err)
			}
		}
		began := time.Now()
		if _, err := io.ReadAll(n.pipe()); err != nil || time.Since(began) != 5*time.Second {
			t.Errorf("a silent one ends after %v, with %v", time.Since(began), err)
		}
	})
}
