package limits

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/wire"
)

// patience is below the 30 s after which the broker closes a connection with an unfinished frame.
const patience = 25 * time.Second

type fields = map[string]string

func frame(code int32, f fields, body string) []byte {
	return wire.Request{Code: code, Encoding: wire.JSON, Fields: f, Body: []byte(body)}.Append(nil, 1, 0)
}

func (s *server) classic(code int32, f fields, body string) request {
	return s.raw(s.Broker, frame(code, f, body))
}

// raw writes bytes on a new connection, and gives the first answer, or "closed".
func (s *server) raw(address string, data []byte) request {
	return func() string {
		conn, err := net.Dial("tcp", address)
		ok(s.t, err)
		defer conn.Close()
		return s.exchange(conn, data)
	}
}

func (s *server) exchange(conn net.Conn, data []byte) string {
	ok(s.t, conn.SetDeadline(time.Now().Add(patience)))
	_, _ = conn.Write(data) // the broker may close it part of the way
	for {
		answer, f := make([]byte, 4), new(wire.Frame)
		_, err := io.ReadFull(conn, answer)
		if err == nil {
			answer = append(answer, make([]byte, binary.BigEndian.Uint32(answer))...)
			_, err = io.ReadFull(conn, answer[4:])
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return "no answer"
		} else if err != nil {
			return "closed"
		} else if ok(s.t, f.Decode(answer)); f.IsResponse() && f.Code == wire.Success {
			return "ok"
		} else if f.IsResponse() {
			return fmt.Sprintf("%d %s", f.Code, f.Remark)
		}
	}
}

func (s *server) http(method, path, body string, headers ...string) request {
	return func() string {
		r, err := http.NewRequestWithContext(s.t.Context(), method, "http://"+s.Admin+"/api/v1"+path, strings.NewReader(body))
		ok(s.t, err)
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		if len(body) > mib { // else a refusal could reset the connection before it is read
			r.Header.Set("Expect", "100-continue")
		}
		response, err := (&http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: patience}).RoundTrip(r)
		ok(s.t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 2*kib)) // the status is enough
		if response.StatusCode < 300 {
			return "ok " + string(text)
		}
		return fmt.Sprintf("%d %s", response.StatusCode, text)
	}
}

func (s *server) grpc(call string, m proto.Message) request {
	encoded, err := proto.Marshal(m)
	ok(s.t, err)
	return s.grpcClaiming(call, len(encoded), encoded, "client")
}

// grpcClaiming speaks HTTP/2 itself, so that the size in front of a request can be untrue.
func (s *server) grpcClaiming(call string, size int, encoded []byte, client string) request {
	body := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)), encoded...)
	return func() string {
		transport := &http.Transport{Protocols: new(http.Protocols)}
		transport.Protocols.SetUnencryptedHTTP2(true)
		defer transport.CloseIdleConnections()
		r, err := http.NewRequestWithContext(s.t.Context(), "POST", "http://"+s.GRPC+"/"+pb.Service+"/"+call, bytes.NewReader(body))
		ok(s.t, err)
		r.Header = http.Header{"Content-Type": {"application/grpc"}, "X-Mq-Client-Id": {client}}
		response, err := transport.RoundTrip(r)
		ok(s.t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		if ok(s.t, err); len(answer) == 0 {
			return fmt.Sprint("grpc ", response.Header.Get("Grpc-Status"), " ", response.Header.Get("Grpc-Message"))
		}
		var first pb.HeartbeatResponse // every answer starts with a status
		ok(s.t, proto.Unmarshal(answer[5:], &first))
		if first.Status.GetCode() == pb.Code_OK {
			return "ok"
		}
		return fmt.Sprint(first.Status.GetCode(), " ", first.Status.GetMessage())
	}
}
