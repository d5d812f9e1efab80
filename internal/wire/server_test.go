package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestRepliesUseTheRequestsEncoding(t *testing.T) {
	c := start(t, Limits{}).client()
	for _, encoding := range []Encoding{JSON, Binary} {
		got, err := c.Call(t.Context(), Request{Code: codePing, Encoding: encoding})
		if err != nil || got.Encoding != encoding || got.Fields["opaque"] == "" {
			t.Errorf("encoding %d: got %+v, %v", encoding, got, err)
		}
	}
}

func TestOnewayRequestsAndStrayResponsesGetNoReply(t *testing.T) {
	x := start(t, Limits{})
	conn := x.dial()
	data := Request{Code: codePing}.Append(nil, 1, FlagOneway)
	data = Request{Code: codeEcho}.Append(data, 2, FlagOneway)
	data = Request{Code: codePing}.Append(data, 3, FlagResponse)
	write(t, conn, Request{Code: codePing}.Append(data, 4, 0))
	if f := readFrame(t, conn); f.Opaque != 4 || !f.IsResponse() || f.Version != Version || x.handled.Load() != 3 {
		t.Fatalf("first reply %+v, after %d requests were handled", f, x.handled.Load())
	}
}

func TestFramesMayArriveAByteAtATime(t *testing.T) {
	client, server := net.Pipe()
	newFixture(t, Limits{}).ServeConn(server)
	for _, b := range (Request{Code: codeEcho, Body: []byte("slowly")}).Append(nil, 1, 0) {
		write(t, client, []byte{b})
	}
	if f := readFrame(t, client); string(f.Body) != "slowly" {
		t.Fatalf("got %q", f.Body)
	}
}

func TestConcurrentRepliesOfEverySizeArriveWhole(t *testing.T) {
	x := start(t, Limits{})
	close(x.release)
	client, server := net.Pipe() // it has no file descriptor, so all of it goes through the backlog
	x.ServeConn(server)
	for _, c := range []*Client{x.client(), NewClient(client, nil)} {
		var callers sync.WaitGroup
		for _, code := range []int32{codeEcho, codeEchoing, codeEchoing, codePing, codeLater, codeLater} {
			callers.Go(func() {
				for _, size := range []int{0, 1, 4000, 4 << 20, 4096, 70_000, largeBufferBytes, 9, 3 << 20, 300_000, 5} {
					body := pattern(size)
					got, err := c.Call(t.Context(), Request{Code: code, Body: body})
					if err != nil || (got.Fields["opaque"] == "" && !bytes.Equal(got.Body, body)) {
						t.Errorf("code %d, size %d: got %d bytes, %v", code, size, len(got.Body), err)
					}
				}
			})
		}
		callers.Wait()
		_ = c.Close()
	}
}

func TestBadFramesCloseOnlyTheirOwnConnection(t *testing.T) {
	for want, data := range map[string][]byte{
		"unknown header encoding":    []byte("GET / HTTP/1.1\r\n\r\n"),
		"JSON header has":            rawFrame(JSON, "{nonsense}", ""),
		"and the limit is 16777224":  []byte("\x7f\xff\xff\xff\x00\x00\x00\x02{}"),
		"its header has 300000":      []byte("\x00\x10\x00\x00\x00\x04\x93\xe0"),
		"still incomplete after 1s":  rawFrame(JSON, "{}", "body")[:11],
		"cannot hold a header of 99": []byte("\x00\x00\x00\x04\x00\x00\x00\x63"),
	} {
		t.Run(want, func(t *testing.T) {
			x := start(t, Limits{FrameTime: time.Second})
			other, conn := x.client(), x.dial()
			write(t, conn, append(requests(codePing, 1), data...))
			if f := readFrame(t, conn); f.Code != Success {
				t.Fatalf("the request before the bad frame got %d", f.Code)
			}
			requireClosed(t, conn)
			x.awaitLog(want)
			requireEcho(t, other, 10)
		})
	}
}

func TestOversizedBodyIsAnsweredWithoutBeingBuffered(t *testing.T) {
	c := start(t, Limits{BodyBytes: 1000, MemoryBytes: 1 << 20}).client()
	for _, size := range []int{1001, 15 << 20} {
		got, err := c.Call(t.Context(), Request{Code: codeEcho, Body: make([]byte, size)})
		if err != nil || got.Code != MessageIllegal || got.Fields["bytes"] != strconv.Itoa(size) {
			t.Fatalf("%d bytes: got %+v, %v", size, got, err)
		}
		requireEcho(t, c, 1000)
	}
}

func TestIdleConnectionIsClosed(t *testing.T) {
	requireClosed(t, start(t, Limits{IdleTime: 20 * time.Millisecond}).dial())
}

func TestAFrameHas30SecondsHoweverOftenItsBytesCome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		x, frame := newFixture(t, Limits{}), requests(codePing, 1)
		conn, served := net.Pipe()
		defer conn.Close()
		x.ServeConn(served)
		dribble := func(total time.Duration) {
			for i := range 10 {
				write(t, conn, frame[i:i+1])
				time.Sleep(total / 10)
			}
		}
		dribble(30*time.Second - time.Millisecond)
		write(t, conn, frame[10:])
		readFrame(t, conn)
		dribble(30 * time.Second)
		synctest.Wait()
		if _, err := conn.Write(frame[10:]); err == nil || !strings.Contains(x.logText(), "still incomplete after 30s") {
			t.Errorf("the rest gets %v, and the log has %q", err, x.logText())
		}
	})
}

func TestHalfClosedClientStillGetsItsReplies(t *testing.T) {
	x := start(t, Limits{})
	conn := x.dial()
	write(t, conn, requests(codeLater, 1))
	if err := conn.CloseWrite(); err != nil {
		t.Fatal(err)
	}
	x.await("the request", func() bool { return x.handled.Load() == 1 })
	close(x.release)
	readFrame(t, conn)
	requireClosed(t, conn)
}

func TestConnectionsOverTheLimitAreClosedUntilOneLeaves(t *testing.T) {
	x := start(t, Limits{Connections: 1})
	first := x.client()
	requireEcho(t, first, 1)
	requireClosed(t, x.dial())
	x.awaitLog("maxConnections=1")
	requireEcho(t, first, 1)
	_ = first.Close()
	x.await("its place", func() bool { return !x.anyConn(func(*Conn) bool { return true }) })
	requireEcho(t, x.client(), 1)
}

type exhaustedListener struct {
	net.Listener
	failures int
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures > 0 {
		l.failures--
		return nil, syscall.EMFILE
	}
	return l.Listener.Accept()
}

func TestServingOutlastsRunningOutOfDescriptors(t *testing.T) {
	x := startOn(t, Limits{}, &exhaustedListener{listen(t), 3})
	requireEcho(t, x.client(), 1)
	x.awaitLog("too many open files")
}

func TestShutdownAnswersEveryRequestAlreadyRead(t *testing.T) {
	const count = 500
	x := start(t, Limits{})
	conn := x.dial()
	write(t, conn, requests(codeLater, count))
	x.await("the requests", func() bool { return x.handled.Load() == count })
	stopped := make(chan error, 1)
	go func() { stopped <- x.Shutdown(t.Context()) }()
	x.await("the shutdown", x.stopping.Load)
	// Input that is never read would turn a plain close into a reset.
	write(t, conn, Request{Code: codeEcho, Body: pattern(32 << 10)}.Append(nil, -1, 0)[:30<<10])
	close(x.release)

	answered := map[int32]bool{}
	for range count {
		answered[readFrame(t, conn).Opaque] = true
	}
	if _, err := conn.Read(make([]byte, 1)); len(answered) != count || !errors.Is(err, io.EOF) {
		t.Fatalf("%d requests answered, and then %v", len(answered), err)
	}
	if err := <-stopped; err != nil {
		t.Fatal(err)
	}
}

func TestShutdownDropsAStalledClientWhenItsContextEnds(t *testing.T) {
	x := start(t, Limits{StallTime: time.Hour})
	write(t, x.dial(), requests(codeBig, 200))
	x.await("congestion", func() bool { return x.anyConn((*Conn).Congested) })
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := x.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func TestWarningsAreThrottledAndCounted(t *testing.T) {
	var th throttle
	now, passed := time.Now(), 0
	for range 100 {
		if _, ok := th.allow(now); ok {
			passed++
		}
	}
	if skipped, ok := th.allow(now.Add(time.Second)); passed != warningsPerSecond || !ok || skipped != 100-passed {
		t.Fatalf("%d passed, then %d were reported skipped (%v)", passed, skipped, ok)
	}
}

func TestRemarksAreClippedToValidText(t *testing.T) {
	remark := Ticket(0).head(SystemError, strings.Repeat("订", 1000)).Remark
	if want := strings.Repeat("订", 341) + "\uFFFD..."; remark != want {
		t.Fatalf("got %d bytes ending %q", len(remark), remark[len(remark)-9:])
	}
}

func TestClientFailsRequestsInFlightWhenTheServerGoes(t *testing.T) {
	client, server := net.Pipe()
	c := NewClient(client, nil)
	failed := make(chan error, 1)
	if err := c.Go(Request{Code: codePing}, func(_ *Frame, err error) { failed <- err }); err != nil {
		t.Fatal(err)
	}
	readFrame(t, server)
	_ = server.Close()
	if err := <-failed; !errors.Is(err, io.EOF) || !errors.Is(c.Oneway(Request{}), io.EOF) {
		t.Fatalf("got %v", err)
	}
}

func TestAdvertisedHost(t *testing.T) {
	dialled := netip.MustParseAddr("127.0.0.9")
	for host, want := range map[string][2]string{
		"":            {"127.0.0.9:10911", "127.0.0.9"},
		"0.0.0.0":     {"127.0.0.9:10911", "127.0.0.9"},
		"127.0.0.2":   {"127.0.0.2:10911", "127.0.0.2"},
		"LocalHost":   {"127.0.0.1:10911", "127.0.0.1"},
		"::1":         {"[::1]:10911", "::1"},
		"mq.internal": {"mq.internal:10911", "127.0.0.9"},
	} {
		a := Advertise(host)
		if got := [2]string{a.HostPort(dialled, 10911), a.IP(dialled).String()}; got != want {
			t.Errorf("%q: got %v, want %v", host, got, want)
		}
	}
}
