package grpcapi_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

// These tests run in a bubble, where it is known when all is still, and so that a call waits.

// piped is a client of a node with the topic orders, of one queue.
type piped struct {
	*client
	network *nodetest.Piped
	tool    *wire.Client
}

func withPiped(t *testing.T, adjust func(*node.Options), test func(*testing.T, *piped)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, adjust)
		p := &piped{network: n, tool: wire.NewClient(n.Connect(n.Broker), nil)}
		p.client = connect(t, n.Node, grpc.WithStaticStreamWindowSize(64<<10),
			grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) { return n.Dial(ctx, "tcp", address) }))
		p.tell(wire.CodePutTopic, fields{"topic": "orders", "readQueueNums": "1", "writeQueueNums": "1", "perm": "6"}, "")
		ok(t, p.status(heartbeat))
		test(t, p)
	})
}

var heartbeat = &pb.HeartbeatRequest{Group: billing}

func (p *piped) tell(code int32, f fields, body string) {
	p.t.Helper()
	answer, err := p.tool.Call(p.t.Context(), wire.Request{Code: code, Fields: f, Body: []byte(body)})
	must(p.t, err)
	equal(p.t, answer.Remark, answer.Code, wire.Success)
}

// begin runs work beside the test, and returns what says whether it has ended, a second later.
func begin(work func()) (ended func() bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return func() bool {
		select {
		case <-done:
			return true
		case <-time.After(time.Second):
			return false
		}
	}
}

func TestConnectionsAreCountedWithThoseOfTheBrokersPort(t *testing.T) {
	withPiped(t, func(o *node.Options) { o.Config.ConnectionsMax = 3 }, func(t *testing.T, p *piped) {
		isClosed := func(conn net.Conn) bool { return begin(func() { _, _ = io.Copy(io.Discard, conn) })() }
		third := p.network.Connect(p.node.GRPC)
		equal(t, "the third's being closed", isClosed(third), false)
		for _, port := range []string{p.node.GRPC, p.node.Broker} {
			equal(t, "a fourth's being closed", isClosed(p.network.Connect(port)), true)
		}
		must(t, p.tool.Close())
		synctest.Wait()
		equal(t, "its being closed once one has left", isClosed(p.network.Connect(p.node.GRPC)), false)
	})
}

func TestCallsBeyondTheLimitOfAConnectionWait(t *testing.T) {
	withPiped(t, nil, func(t *testing.T, p *piped) {
		for range 1023 {
			p.open("Telemetry")
		}
		ok(t, p.status(heartbeat))
		last := p.open("Telemetry")
		answered := begin(func() { ok(t, p.status(heartbeat)) })
		equal(t, "an answer to one more", answered(), false)
		must(t, last.CloseSend())
		equal(t, "an answer once one has ended", answered(), true)
	})
}

// sender makes sends on one connection, and frames them itself.
type sender struct {
	*piped
	transport *http.Transport
}

func (p *piped) newSender() sender {
	s := sender{p, &http.Transport{DialContext: p.network.Dial, Protocols: new(http.Protocols)}}
	s.transport.Protocols.SetUnencryptedHTTP2(true)
	return s
}

func (s sender) start(body io.Reader) (answered func() bool) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+s.node.GRPC+"/"+pb.Service+"/SendMessage", body)
	must(s.t, err)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "X-Mq-Client-Id": {s.id}}
	defer synctest.Wait()
	return begin(func() {
		if answer, err := s.transport.RoundTrip(request); err == nil {
			_ = answer.Body.Close()
		}
	})
}

func (s sender) whole(size int) (answered func() bool) {
	return s.start(bytes.NewReader(append(prefix(0, uint32(size)), make([]byte, size)...)))
}

// unfinished sends only the size of a request.
func (s sender) unfinished(size int) (giveUp func()) {
	rest, writer := io.Pipe()
	giveUp = func() { _ = writer.Close() }
	s.t.Cleanup(giveUp)
	s.start(io.MultiReader(bytes.NewReader(prefix(0, uint32(size))), rest))
	return giveUp
}

func TestLargeRequestsWaitForTheirTurnToArrive(t *testing.T) {
	const small, large = 64 << 10, 64<<10 + 1
	withPiped(t, nil, func(t *testing.T, p *piped) {
		one, other := p.newSender(), p.newSender()
		for range 3 {
			one.unfinished(4 << 20)
		}
		equal(t, "an answer to a fourth", one.whole(large)(), true)
		giveUp := one.unfinished(4 << 20)
		fifth := one.whole(large)
		equal(t, "an answer to a fifth", fifth(), false)
		equal(t, "an answer to a small one", one.whole(small)(), true)
		equal(t, "an answer on another connection", other.whole(large)(), true)
		giveUp()
		equal(t, "an answer to the fifth, after one has ended", fifth(), true)

		for range 12 {
			p.newSender().unfinished(4 << 20)
		}
		equal(t, "an answer beside 60 MiB", other.whole(large)(), true)
		giveUp = one.unfinished(4 << 20)
		beyond := other.whole(large)
		equal(t, "an answer beside 64 MiB", beyond(), false)
		equal(t, "an answer to a small one", other.whole(small)(), true)
		giveUp()
		equal(t, "an answer once there is room", beyond(), true)
	})
}

// padded gives a request an unknown field that brings it to a size, which must not be near a power of 128.
func padded[M proto.Message](m M, size int) M {
	tag := protowire.AppendTag(nil, 1000, protowire.BytesType)
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(tag, make([]byte, size-proto.Size(m)-len(tag)-protowire.SizeVarint(uint64(size)))))
	return m
}

func TestRequestsBeingServedAreBoundedInBytesAndLeaveRoomForSmallOnes(t *testing.T) {
	withPiped(t, nil, func(t *testing.T, p *piped) {
		hold := func(count int) {
			for range count {
				p.poll(waiting(time.Second), func(r *pb.ReceiveMessageRequest) { padded(r, 256<<10) })
			}
			synctest.Wait()
		}
		statusOf := func(size int) *pb.Status { return p.status(padded(proto.CloneOf(heartbeat), size)) }
		hold(255)
		ok(t, statusOf(2<<10+1))
		hold(1)
		expect(t, statusOf(2<<10+1), pb.Code_TOO_MANY_REQUESTS, "64 MiB")
		ok(t, statusOf(2<<10))
		time.Sleep(2 * time.Second)
		ok(t, statusOf(2<<10+1))
	})
}

func TestAFifthAnswerThatDecompressesWaits(t *testing.T) {
	withPiped(t, nil, func(t *testing.T, p *piped) {
		body := compressed(t, zlib.NewWriter, strings.Repeat("b", 256<<10)) // more than the client's window
		var read [5]func()
		for i := range read {
			p.tell(wire.CodeSend, fields{"topic": "orders", "queueId": "0", "sysFlag": "1"}, body)
			await := p.poll()
			read[i] = func() {
				messages, _ := await()
				equal(t, "the size of the body", len(messages[0].Body), 256<<10)
			}
			synctest.Wait()
		}
		fifth := begin(read[4])
		equal(t, "the fifth's arrival", fifth(), false)
		equal(t, "the fourth's arrival", begin(read[3])(), true)
		equal(t, "the fifth's arrival after it", fifth(), true)
	})
}

func TestAReceiveIsCutTo32MessagesAndAMinute(t *testing.T) {
	withPiped(t, nil, func(t *testing.T, p *piped) {
		for range 33 {
			p.send("b")
		}
		oneTooMany := func(r *pb.ReceiveMessageRequest) { r.BatchSize = 33 }
		p.receive(32, oneTooMany)
		p.receive(1, oneTooMany)

		began, answer := time.Now(), new(pb.ReceiveMessageResponse)
		endless := metadata.AppendToOutgoingContext(t.Context(), p.headers...)
		must(t, p.Invoke(endless, "/"+pb.Service+"/ReceiveMessage", receiveOf(waiting(61*time.Second)), answer))
		expect(t, answer.GetStatus(), pb.Code_MESSAGE_NOT_FOUND, "")
		equal(t, "the wait", time.Since(began), time.Minute)
	})
}

func TestASilentClientIsPingedAndThenClosed(t *testing.T) {
	withPiped(t, nil, func(t *testing.T, p *piped) {
		conn, began := p.network.Connect(p.node.GRPC), time.Now()
		frames := http2.NewFramer(conn, conn)
		_, err := io.WriteString(conn, http2.ClientPreface)
		must(t, errors.Join(err, frames.WriteSettings()))
		var pinged time.Duration
		for err == nil {
			var frame http2.Frame
			if frame, err = frames.ReadFrame(); err == nil && frame.Header().Type == http2.FramePing {
				pinged = time.Since(began)
			}
		}
		equal(t, "the time of the ping", pinged, time.Minute)
		equal(t, "the time of the end", time.Since(began), 2*time.Minute)
	})
}

func TestAClassicBodyIsDecompressedToFourTimesMaxMessageSize(t *testing.T) {
	withPiped(t, func(o *node.Options) { o.Config.MessageBytesMax = 16 << 10 }, func(t *testing.T, p *piped) {
		deliver := func(plain string) (stored, delivered string) {
			stored = compressed(t, zlib.NewWriter, plain)
			p.tell(wire.CodeSend, fields{"topic": "orders", "queueId": "0", "sysFlag": "1"}, stored)
			return stored, string(p.receive(1)[0].Body)
		}
		plain := strings.Repeat("b", 64<<10)
		_, delivered := deliver(plain)
		equal(t, "its being decompressed at the limit", delivered == plain, true)
		stored, delivered := deliver(plain + "b")
		equal(t, "its being as stored past it", delivered == stored, true)
	})
}
