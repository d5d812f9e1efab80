package limits

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

func TestClassicRequests(t *testing.T) { runProbes(t, classicProbes) }
func TestClassicFrames(t *testing.T)   { runProbes(t, frameProbes) }

func with(base, more fields) fields {
	maps.Copy(base, more)
	return base
}

func (s *server) send(properties, body string) request {
	return s.classic(wire.CodeSend, fields{"topic": "orders", "queueId": "0", "properties": properties}, body)
}

func (s *server) batch(count int, properties string) request {
	item := message.BatchItem{Properties: []byte(properties)}
	return s.batchOf(strings.Repeat(string(item.Append(nil)), count))
}

func (s *server) batchOf(body string) request {
	return s.classic(wire.CodeSendBatch, fields{"topic": "orders", "queueId": "0"}, body)
}

func (s *server) putTopic(name string, queues int, attributes string) request {
	count := fmt.Sprint(queues)
	return s.classic(wire.CodePutTopic, fields{"topic": name, "readQueueNums": count, "writeQueueNums": count, "perm": "6", "attributes": attributes}, "")
}

func (s *server) pop(f fields) request {
	return s.classic(wire.CodePop, with(fields{
		"consumerGroup": "billing", "topic": "orders", "queueId": "-1", "maxMsgNums": "1", "invisibleTime": "60000", "pollTime": "0", "initMode": "0",
	}, f), "")
}

func (s *server) checkFilter(kind, expression string) request {
	return s.classic(wire.CodeCheckFilter, nil, fmt.Sprintf(`{"subscriptionData":{"topic":"orders","expressionType":%q,"subString":%q}}`, kind, expression))
}

func (s *server) heartbeat(client, sets string) request {
	return s.classic(wire.CodeHeartbeat, nil, fmt.Sprintf(`{"clientID":%q,%s}`, client, sets))
}

func (s *server) acks(entries, offsets int) request {
	bits := append([]byte(strings.Repeat("\xff", offsets/8)), 1<<(offsets%8)-1)
	return s.classic(wire.CodeAckBatch, nil, `{"acks":[`+list(entries, `{"c":"nobody","t":"orders","b":"`+base64.StdEncoding.EncodeToString(bits)+`"}`)+`]}`)
}

// filled is n bytes of properties with nothing for the broker to add but its own two.
func filled(n int) string {
	const added = len("CLUSTER\x01DefaultCluster\x02MSG_REGION\x01DefaultRegion\x02")
	start := "UNIQ_KEY\x01u\x02p\x01"
	return start + letters(n-added-len(start)-1) + "\x02"
}

const (
	rowBody       = "limits.md: Body, or a whole batch"
	rowProperties = "limits.md: Properties, with those that the broker adds at a send"
	rowBatch      = "limits.md: Messages in a batch"
	rowAttributes = "limits.md: Attributes of a topic or group; a group's retry policy"
	rowJSON       = "limits.md: A JSON body, here and in the admin API"
	rowHeader     = "limits.md: Header"
)

var classicProbes = []probe{
	{row: rowBody, what: "body", limit: 4 * mib, refusal: "13", cause: "maxMessageSize",
		input: func(s *server, n int) request { return s.send("", letters(n)) }},
	{row: rowBody, what: "claimed body in a batch", limit: 1 << 31, refusal: "13", cause: "cut short", atLimit: onlyPast,
		input: func(s *server, n int) request {
			return s.batchOf(string(binary.BigEndian.AppendUint32(make([]byte, 16), uint32(n))) + "\x00\x00")
		}},
	{row: rowProperties, what: "properties", limit: 32_511, refusal: "13", cause: "properties",
		input: func(s *server, n int) request { return s.send(filled(n), "b") }},
	{row: rowProperties, what: "properties in a retry topic", limit: 32_767, refusal: "13", cause: "properties",
		input: func(s *server, n int) request {
			s.must(s.putTopic("%RETRY%billing", 1, ""))
			return s.classic(wire.CodeSend, fields{"topic": "%RETRY%billing", "queueId": "0", "properties": filled(n)}, "b")
		}},
	{row: rowProperties, what: "properties of a parked message", limit: 32_255, refusal: "13", cause: "properties",
		input: func(s *server, n int) request {
			const delay, added = "DELAY\x011\x02", len("REAL_TOPIC\x01orders\x02")
			return s.send(filled(n-added-len(delay))+delay, "b")
		}},
	{row: "limits.md: `UNIQ_KEY`", what: "unique key", limit: 1024, refusal: "13", cause: "UNIQ_KEY",
		input: func(s *server, n int) request { return s.send("UNIQ_KEY\x01"+letters(n), "b") }},
	{row: rowBatch, what: "messages in a batch", limit: 65_536, refusal: "13", cause: "at most 65536", bytes: 48 * mib,
		input: func(s *server, n int) request { return s.batch(n, "") }},
	{row: rowBatch, what: "keys in a batch", limit: 174_762, refusal: "13", cause: "keys", bytes: 8 * mib,
		input: func(s *server, n int) request {
			var body []byte
			for ; n > 0; n -= 10_000 {
				item := message.BatchItem{Properties: []byte("UNIQ_KEY\x01u\x02KEYS\x01" + strings.Repeat("k ", min(n, 10_000)-1))}
				body = item.Append(body)
			}
			return s.batchOf(string(body))
		}},
	{row: "limits.md: A delay; a transaction's immunity time", what: "delay", limit: 400 * 86_400, refusal: "13", cause: "timerMaxDelaySec",
		input: func(s *server, n int) request { return s.send(fmt.Sprint("TIMER_DELAY_SEC\x01", n), "b") }},
	{row: "limits.md: A delay; a transaction's immunity time", what: "immunity", limit: 400 * 86_400, refusal: "13",
		input: func(s *server, n int) request {
			return s.send(fmt.Sprint("TRAN_MSG\x01true\x02PGROUP\x01p\x02CHECK_IMMUNITY_TIME_IN_SECONDS\x01", n), "b")
		}},

	{row: "limits.md: Topic name", what: "topic name", limit: 127, refusal: "29", cause: "127",
		input: func(s *server, n int) request { return s.putTopic(letters(n), 1, "") }},
	{row: "limits.md: Topic name", what: "retry topic's name", limit: 255, refusal: "29", cause: "255",
		input: func(s *server, n int) request { return s.putTopic("%RETRY%"+letters(n-7), 1, "") }},
	{row: "limits.md: Group name", what: "group name", limit: 248, refusal: "29", cause: "248",
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutGroup, nil, `{"groupName":"`+letters(n)+`"}`)
		}},
	{row: "limits.md: Queues in a topic", what: "queues", limit: 65_536, refusal: "29", cause: "65536",
		input: func(s *server, n int) request { return s.putTopic("wide", n, "") }},
	{row: rowAttributes, what: "topic's attributes", limit: 4 * kib, refusal: "29", cause: "4096",
		input: func(s *server, n int) request {
			return s.putTopic("noted", 1, "+retention.ms="+strings.Repeat("0", n-13)+"1")
		}},
	{row: rowAttributes, what: "group's attributes", limit: 4 * kib, refusal: "29", cause: "4096",
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutGroup, nil, `{"groupName":"g","attributes":{"+a":"`+letters(n-1)+`"}}`)
		}},
	{row: rowAttributes, what: "retry policy", limit: 4 * kib, refusal: "29", cause: "policy",
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutGroup, nil, `{"groupName":"h","groupRetryPolicy":{"a":"`+letters(n-8)+`"}}`)
		}},
	{row: rowAttributes, what: "group's request", limit: 64 * kib, refusal: "29", cause: "65536",
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutGroup, nil, padded(`{"groupName":"i"}`, n))
		}},

	{row: "limits.md: Filter expression", what: "filter", limit: 32 * kib, refusal: "23", cause: "32768",
		input: func(s *server, n int) request { return s.checkFilter("TAG", letters(n)) }},
	{row: "limits.md: Nesting of parentheses and `NOT` in an SQL92 filter; chains of `AND` and `OR` do not count", what: "nesting", limit: 100, refusal: "23", cause: "100",
		input: func(s *server, n int) request {
			return s.checkFilter("SQL92", strings.Repeat("(", n)+"a = 1"+strings.Repeat(")", n))
		}},
	{row: "limits.md: Client id", what: "client id", limit: 255, refusal: "29", cause: "255",
		input: func(s *server, n int) request {
			return s.heartbeat(letters(n), `"consumerDataSet":[{"groupName":"billing"}]`)
		}},
	{row: "limits.md: Producer groups", what: "producer group's name", limit: 255, refusal: "29", cause: "255",
		input: func(s *server, n int) request {
			return s.heartbeat("c", `"producerDataSet":[{"groupName":"`+letters(n)+`"}]`)
		}},
	{row: "limits.md: Producer groups", what: "producer groups", limit: 1024, refusal: "2 ", cause: "1024",
		input: func(s *server, n int) request {
			return s.heartbeat("c", `"producerDataSet":[`+list(n, `{"groupName":"p%d"}`)+`]`)
		}},

	{row: "limits.md: Messages in one pop; its wait", what: "messages in a pop", limit: 32, refusal: "29", cause: "32",
		input: func(s *server, n int) request { return s.pop(fields{"maxMsgNums": fmt.Sprint(n)}) }},
	{row: "limits.md: Invisible time", what: "invisible time", limit: 7 * 86_400_000, refusal: "29", cause: "invisible",
		input: func(s *server, n int) request { return s.pop(fields{"invisibleTime": fmt.Sprint(n)}) }},
	{row: "limits.md: Attempt id", what: "attempt id", limit: 255, refusal: "29", cause: "255",
		input: func(s *server, n int) request { return s.pop(fields{"attemptId": letters(n)}) }},
	{row: "limits.md: A batch ack", what: "entries of an ack", limit: 1024, refusal: "29", cause: "1024", atLimit: "26",
		input: func(s *server, n int) request { return s.acks(n, 1) }},
	{row: "limits.md: A batch ack", what: "offsets of an ack", limit: 1024, refusal: "29", cause: "1024", atLimit: "26",
		input: func(s *server, n int) request { return s.acks(1, n) }},

	{row: "limits.md: One change of settings", what: "change of settings", limit: 64 * kib, refusal: "29", cause: "65536",
		input: func(s *server, n int) request {
			return s.classic(wire.CodeChangeSettings, nil, padded("maxGroups=99999\n", n))
		}},
	{row: "limits.md: One change of settings", what: "keys in a change", limit: 100, refusal: "29", cause: "100", atLimit: onlyPast,
		input: func(s *server, n int) request {
			return s.classic(wire.CodeChangeSettings, nil, strings.ReplaceAll(list(n, "k%d=1"), ",", "\n"))
		}},
	{row: "limits.md: A list of topics or groups", what: "list of groups", limit: 10_000, refusal: "29", cause: "10000", bytes: 4 * mib,
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutGroups, nil, `{"groupConfigList":[`+list(n, `{"groupName":"g%d"}`)+`]}`)
		}},
	{row: "limits.md: A list of topics or groups", what: "list of topics", limit: 10_000, refusal: "29", cause: "10000", bytes: 4 * mib,
		input: func(s *server, n int) request {
			return s.classic(wire.CodePutTopics, nil, `{"topicConfigList":[`+list(n, `{"topicName":"t%d"}`)+`]}`)
		}},
}

// withHeader is a frame that asks for the broker's figures, with more in its header.
func withHeader(more string, size int) []byte {
	header := `{"code":28,` + more + `}`
	header = padded(header, max(size, len(header)))
	return append(claim(4+len(header), len(header)), header...)
}

func claim(frameBytes, headerBytes int) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(frameBytes)), uint32(headerBytes))
}

func frameOfSize(s *server, n int) request {
	return s.raw(s.Broker, frame(wire.CodeRuntime, nil, letters(8+n-len(frame(wire.CodeRuntime, nil, "")))))
}

// crowded sends a heartbeat, whose consumers are the largest entries of any list.
func crowded(item string) func(*server, int) request {
	return func(s *server, n int) request { return s.heartbeat("c", `"consumerDataSet":[`+list(n, item)+`]`) }
}

var frameProbes = []probe{
	{row: rowHeader, what: "header", limit: 256 * kib, refusal: "closed",
		input: func(s *server, n int) request { return s.raw(s.Broker, withHeader(`"opaque":1`, n)) }},
	{row: rowHeader, what: "claimed header", limit: 256 * kib, refusal: "closed", atLimit: onlyPast,
		input: func(s *server, n int) request { return s.raw(s.Broker, claim(8*mib, n)) }},
	{row: rowHeader, what: "fields", limit: 64, refusal: "closed",
		input: func(s *server, n int) request {
			return s.raw(s.Broker, withHeader(`"extFields":{`+list(n, `"f%d":""`)+`}`, 0))
		}},
	{row: rowHeader, what: "depth", limit: 16, refusal: "closed",
		input: func(s *server, n int) request {
			return s.raw(s.Broker, withHeader(`"a":`+strings.Repeat("[", n)+strings.Repeat("]", n), 0))
		}},
	{row: "limits.md: Frame", what: "frame", limit: 16 * mib, refusal: "closed", atLimit: "29", input: frameOfSize},
	{row: "limits.md: Frame", what: "claimed frame", limit: 1<<31 - 2, refusal: "closed", atLimit: onlyPast,
		input: func(s *server, n int) request { return s.raw(s.Broker, claim(n, 2)) }},
	{row: "limits.md: Frame", what: "claimed frame at the name service", limit: 1<<31 - 2, refusal: "closed", atLimit: onlyPast,
		input: func(s *server, n int) request { return s.raw(s.NameService, claim(n, 2)) }},
	{row: "limits.md: Body of a request other than a send", what: "body", limit: 4 * mib, refusal: "29", cause: "4194304",
		input: func(s *server, n int) request { return s.classic(wire.CodeRuntime, nil, letters(n)) }},
	{row: "limits.md: Body of a request other than a send", what: "body at the name service", limit: 16 * mib, refusal: "29", cause: "16777216",
		input: func(s *server, n int) request {
			return s.raw(s.NameService, frame(wire.CodeClusterInfo, nil, letters(n)))
		}},
	{row: rowJSON, what: "objects", limit: 65_536, refusal: "29", cause: "objects",
		input: func(s *server, n int) request { return s.heartbeat("c", `"unknown":[`+list(n, "{}")+`]`) }},
	{row: rowJSON, what: "entries", limit: 131_072, refusal: "29", cause: "entries",
		input: func(s *server, n int) request { return s.heartbeat("c", `"unknown":[`+list(n, "0")+`]`) }},
	{row: rowJSON, what: "depth of a body", limit: 100, refusal: "29", cause: "nested",
		input: func(s *server, n int) request {
			return s.heartbeat("c", `"unknown":`+strings.Repeat("[", n-1)+strings.Repeat("]", n-1))
		}},
	{row: rowJSON, what: "a body full of numbers", limit: 2*mib - 32, refusal: "29", atLimit: onlyPast, bytes: 8 * mib, input: crowded("0")},
	{row: rowJSON, what: "a body full of nulls", limit: 800_000, refusal: "29", atLimit: onlyPast, bytes: 8 * mib, input: crowded("null")},
	{row: rowJSON, what: "members", limit: 65_536, refusal: "29", cause: "members", bytes: 2 * mib,
		input: func(s *server, n int) request { return s.heartbeat("c", list(n-1, `"k%d":0`)) }},
}

func TestFramesAndBodiesFollowALargeMaxMessageSize(t *testing.T) {
	s := serve(t, func(c *config.Config) { c.MessageBytesMax = 17 * mib })
	for _, p := range []probe{
		{what: "frame", limit: 17*mib + 256*kib, refusal: "closed", atLimit: "29", input: frameOfSize},
		{what: "body", limit: 17 * mib, refusal: "29", cause: "17825792",
			input: func(s *server, n int) request { return s.classic(wire.CodeRuntime, nil, letters(n)) }},
	} {
		t.Run(p.what, func(t *testing.T) { p.run(t, s.Node) })
	}
}
