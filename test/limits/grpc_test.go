package limits

import (
	"bytes"
	"compress/gzip"
	"slices"
	"testing"

	"github.com/varvemq/varve/internal/grpcapi/pb"
)

func TestGRPC(t *testing.T) { runProbes(t, grpcProbes) }

var orders = &pb.Resource{Name: "orders"}

func plain(size int) *pb.Message {
	return &pb.Message{Topic: orders, Body: make([]byte, size), SystemProperties: &pb.SystemProperties{MessageId: "id"}}
}

// gzipped joins members of 1 MiB, which is quicker than compressing so much.
func gzipped(size int) *pb.Message {
	member := func(size int) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = w.Write(make([]byte, size))
		_ = w.Close() // a buffer takes everything
		return packed.Bytes()
	}
	m := plain(0)
	m.Body, m.SystemProperties.BodyEncoding = append(bytes.Repeat(member(mib), size/mib), member(size%mib)...), pb.Encoding_GZIP
	return m
}

func (s *server) publish(messages ...*pb.Message) request {
	return s.grpc("SendMessage", &pb.SendMessageRequest{Messages: messages})
}

const (
	rowPlainBody = "grpc.md: A body, uncompressed"
	rowEntries   = "grpc.md: Messages in a send, handles in an ack"
)

var grpcProbes = []probe{
	{row: rowPlainBody, what: "body", limit: 4 * mib, refusal: "MESSAGE_BODY_TOO_LARGE", bytes: 10 * mib,
		input: func(s *server, n int) request { return s.publish(plain(n)) }},
	{row: rowPlainBody, what: "inflated body", limit: 4 * mib, refusal: "MESSAGE_BODY_TOO_LARGE", bytes: 10 * mib,
		input: func(s *server, n int) request { return s.publish(gzipped(n)) }},
	{row: rowPlainBody, what: "body that inflates to a gigabyte", limit: 1 << 30, refusal: "MESSAGE_BODY_TOO_LARGE", atLimit: onlyPast, bytes: 13 * mib,
		input: func(s *server, n int) request { return s.publish(gzipped(n)) }},
	{row: "grpc.md: The bodies of a send, uncompressed", what: "inflated bodies", limit: 5 * mib, refusal: "PAYLOAD_TOO_LARGE", bytes: 13 * mib,
		input: func(s *server, n int) request { return s.publish(gzipped(3*mib), gzipped(n-3*mib)) }},
	{row: "grpc.md: The bodies of a send, uncompressed", what: "many bodies that inflate", limit: 255, refusal: "PAYLOAD_TOO_LARGE", atLimit: onlyPast, bytes: 23 * mib,
		input: func(s *server, n int) request { return s.publish(slices.Repeat([]*pb.Message{gzipped(4 * mib)}, n)...) }},
	{row: "grpc.md: Properties, tag and keys", what: "properties", limit: 31_743, refusal: "MESSAGE_PROPERTIES_TOO_LARGE",
		input: func(s *server, n int) request {
			m := plain(1)
			m.UserProperties = map[string]string{"p": letters(n - len("UNIQ_KEY\x01id\x02p\x01\x02"))}
			return s.publish(m)
		}},
	{row: "grpc.md: A message id; a client id", what: "message id", limit: 255, refusal: "ILLEGAL_MESSAGE_ID",
		input: func(s *server, n int) request {
			m := plain(1)
			m.SystemProperties.MessageId = letters(n)
			return s.publish(m)
		}},
	{row: "grpc.md: A message id; a client id", what: "client id", limit: 255, refusal: "CLIENT_ID_REQUIRED",
		input: func(s *server, n int) request { return s.grpcClaiming("NotifyClientTermination", 0, nil, letters(n)) }},
	{row: "grpc.md: A send", what: "claimed send", limit: 5 * mib, refusal: "grpc 8", cause: "maxMessageSize", atLimit: "grpc 3 the request is cut short",
		input: func(s *server, n int) request { return s.grpcClaiming("SendMessage", n, nil, "client") }},
	{row: "grpc.md: Any other request", what: "other request", limit: 256 * kib, refusal: "PAYLOAD_TOO_LARGE", atLimit: "ILLEGAL_CONSUMER_GROUP", bytes: mib,
		input: func(s *server, n int) request {
			return s.grpc("Heartbeat", &pb.HeartbeatRequest{Group: &pb.Resource{Name: letters(n - 10)}, ClientType: pb.ClientType_SIMPLE_CONSUMER})
		}},
	{row: rowEntries, what: "messages in a send", limit: 1024, refusal: "PAYLOAD_TOO_LARGE", cause: "1024", bytes: mib,
		input: func(s *server, n int) request { return s.publish(slices.Repeat([]*pb.Message{plain(1)}, n)...) }},
	{row: rowEntries, what: "handles in an ack", limit: 1024, refusal: "PAYLOAD_TOO_LARGE", cause: "1024", atLimit: "INVALID_RECEIPT_HANDLE",
		input: func(s *server, n int) request {
			entries := slices.Repeat([]*pb.AckMessageEntry{{ReceiptHandle: "h"}}, n)
			return s.grpc("AckMessage", &pb.AckMessageRequest{Group: &pb.Resource{Name: "billing"}, Topic: orders, Entries: entries})
		}},
}
