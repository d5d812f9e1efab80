package fuzz

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/wire"
)

const inOrders = "topic=orders&consumerGroup=billing&queueId=0&"

type classicSeed struct {
	code         int32
	fields, body string
}

var classicSeeds = []classicSeed{
	{wire.CodeSend, inOrders + "sysFlag=0&properties=TIMER_DELAY_MS\x0150\x02KEYS\x01a b\x02UNIQ_KEY\x01u", "b"},
	{wire.CodeSendCompact, "b=orders&e=0&f=4&i=TRAN_MSG\x01true\x02PGROUP\x01p\x02CHECK_IMMUNITY_TIME_IN_SECONDS\x013\x02DELAY\x012", "b"},
	{wire.CodeSendBatch, "b=orders&e=1", string((&message.BatchItem{Body: []byte("b"), Properties: []byte("TAGS\x01t")}).Append(nil))},
	{wire.CodeSendReply, inOrders + "properties=REPLY_TO_CLIENT\x01c\x02CORRELATION_ID\x011", "b"},
	{wire.CodePull, inOrders + "queueOffset=0&maxMsgNums=32&sysFlag=5&commitOffset=0&expressionType=SQL92&subscription=a > 1", ""},
	{wire.CodePop, inOrders + "maxMsgNums=1&invisibleTime=1000&initMode=0&order=true&attemptId=a&exp=t", ""},
	{wire.CodeAck, inOrders + "offset=0&extraInfo=0 1 1000 0 0 broker-a 0 0", ""},
	{wire.CodeChangeInvisibility, inOrders + "offset=0&invisibleTime=5&extraInfo=0 1 1000 999 1 broker-a 0 0", ""},
	{wire.CodeAckBatch, "", `{"acks":[{"c":"billing","t":"orders","r":"0","so":0,"q":0,"pt":1,"b":"AQ=="}]}`},
	{wire.CodeCommitPosition, inOrders + "commitOffset=1", ""},
	{wire.CodeSendBack, "group=billing&offset=17179869184&delayLevel=0&maxReconsumeTimes=1", ""},
	{wire.CodeEndTransaction, "producerGroup=p&tranStateTableOffset=0&commitLogOffset=17179869184&commitOrRollback=8", ""},
	{wire.CodeMessagesByKey, "topic=orders&key=k&maxNum=32&beginTimestamp=0&endTimestamp=9999999999999", ""},
	{wire.CodeOffsetByTime, inOrders + "timestamp=1&boundaryType=UPPER", ""},
	{wire.CodeResetPositions, "topic=orders&group=billing&timestamp=0&queueId=0&offset=0", ""},
	{wire.CodeHeartbeat, "", `{"clientID":"c","producerDataSet":[{"groupName":"p"}],"consumerDataSet":[{"groupName":"billing","messageModel":1,` +
		`"subscriptionDataSet":[{"topic":"orders","subString":"a||b","subVersion":"3"}]}]}`},
	{wire.CodeLockQueues, "", `{"consumerGroup":"billing","clientId":"c","mqSet":[{"topic":"orders","brokerName":"b","queueId":1}]}`},
	{wire.CodeAssignment, "", `{"topic":"orders","consumerGroup":"billing","clientId":"c","strategyName":"AVG","messageModel":"BROADCASTING"}`},
	{wire.CodeSetMode, "", `{"topic":"orders","consumerGroup":"billing","mode":"POP","popShareQueueNum":1}`},
	{wire.CodePutTopic, "topic=t&readQueueNums=1&writeQueueNums=1&perm=6&attributes=+cleanup.policy=compact,delete,-archive,+archive.partition=hour+tag", ""},
	{wire.CodePutTopics, "", `{"topicConfigList":[{"topicName":"t","readQueueNums":1,"attributes":{"+retention.ms":"-1"}}]}`},
	{wire.CodePutGroups, "", `{"groupConfigList":[{"groupName":"g","groupRetryPolicy":{"type":"CUSTOMIZED"},"attributes":{"-a":""}}]}`},
	{3001, "", `{"username":"u","password":"p","userType":"Normal"}`},
	{3006, "", `{"subject":"User:u","policies":[{"entries":[{"resource":"Topic:*","actions":["Pub"],"sourceIps":["::1"],"decision":"Deny"}]}]}`},
	{wire.CodeSendReplyCompact, "b=orders&e=0&i=REPLY_TO_CLIENT\x01c\x02CORRELATION_ID\x011", "b"},
	{wire.CodeLitePull, inOrders + "queueOffset=0&maxMsgNums=1&sysFlag=20&expressionType=TAG&subscription=a || b&subVersion=1", ""},
	{wire.CodeQueryPosition, inOrders + "setZeroIfNotFound=false", ""},
	{wire.CodeMaxOffset, inOrders, ""},
	{wire.CodeMinOffset, inOrders, ""},
	{wire.CodeEarliestTime, inOrders, ""},
	{wire.CodeMessageByID, "offset=17179869184", ""},
	{wire.CodeResumeTransaction, "msgId=7F00000100002A9F0000000400000000", ""},
	{wire.CodeConsumerState, inOrders + "clientId=c&jstackEnable=true", ""},
	{wire.CodeConsumeNow, inOrders + "clientId=c&msgId=7F00000100002A9F0000000400000000", ""},
	{wire.CodeUnregister, "clientID=c&consumerGroup=billing&producerGroup=p", ""},
	{wire.CodeCheckFilter, "", `{"group":"billing","subscriptionData":{"topic":"orders","subString":"a IN ('b')","expressionType":"SQL92"}}`},
	{wire.CodeUnlockQueues, "", `{"consumerGroup":"billing","clientId":"c","mqSet":[{"topic":"orders","brokerName":"b","queueId":1}]}`},
	{wire.CodeGroupMembers, inOrders, ""},
	{wire.CodeGroupConnections, inOrders, ""},
	{wire.CodeProducerConnections, "producerGroup=p", ""},
	{wire.CodeGroupStats, inOrders + "topicList=orders;t", ""},
	{wire.CodeAllGroupStats, "isOrder=true", ""},
	{wire.CodeTraffic, "statsName=GROUP_GET_NUMS&statsKey=orders@billing", ""},
	{wire.CodeTopicConfig, inOrders, ""},
	{wire.CodeTopicStats, inOrders, ""},
	{wire.CodeTopicGroups, inOrders, ""},
	{wire.CodeDeleteTopic, "topic=t", ""},
	{wire.CodePutGroup, "", `{"groupName":"g","retryMaxTimes":3,"consumeEnable":false,"brokerId":0}`},
	{wire.CodeGroupConfig, "group=g", ""},
	{wire.CodeDeleteGroup, "groupName=g", ""},
	{3002, "username=u", `{"password":"q","userStatus":"disable"}`},
	{3003, "username=u", ""},
	{3004, "username=u", ""},
	{3005, "filter=u", ""},
	{3007, "subject=User:u", `{"policies":[{"policyType":"Default","entries":[{"resource":"*","actions":["All"],"decision":"Allow"}]}]}`},
	{3008, "subject=User:u&policyType=Custom&resource=Topic:*", ""},
	{3009, "subject=User:u", ""},
	{3010, "subjectFilter=u&resourceFilter=Topic", ""},
}

// unseeded are the other codes that a broker serves.
var unseeded = []int32{
	wire.CodeAllTopics, wire.CodeAllGroups, wire.CodeAllProducers, wire.CodeAllModes, wire.CodeBuiltinTopics, wire.CodeSettings, wire.CodeRuntime, // take no input
	wire.CodeChangeSettings, wire.CodeRecall, // may give an address to reach; their parsers have targets of their own
}

func TestEachClassicRequestHasASeed(t *testing.T) {
	pins, err := os.ReadFile("../released/testdata/pins/classic.txt")
	ok(t, err)
	known := map[string]bool{}
	for service, seeds := range map[string][]classicSeed{"broker": classicSeeds, "namesrv": nameServiceSeeds} {
		for _, seed := range seeds {
			known[fmt.Sprintln(service, "serves", seed.code)] = true
		}
	}
	for _, code := range unseeded {
		known[fmt.Sprintln("broker serves", code)] = true
	}
	for line := range strings.Lines(string(pins)) {
		if !known[line] {
			t.Errorf("there is no seed, though the %s", line)
		}
	}
}

// Every request is answered on a connection that stays open, and a refusal says why.
func FuzzClassicRequest(f *testing.F) {
	for i, seed := range classicSeeds {
		f.Add(uint8(i), seed.fields, []byte(seed.body))
	}
	shared := sharedBroker(f)
	f.Fuzz(func(t *testing.T, kind uint8, text string, body []byte) {
		r := wire.Request{Code: classicSeeds[int(kind)%len(classicSeeds)].code, Encoding: wire.Binary, Fields: fieldsOf(text), Body: body}
		if len(text) > wire.HeaderBytesMax/2 || len(r.Fields) > wire.FieldsMax-2 {
			return
		}
		r.Fields["pollTime"], r.Fields["suspendTimeoutMillis"] = "0", "0"
		answer, err := shared(t).classic.Call(t.Context(), r)
		if ok(t, err); !utf8.ValidString(answer.Remark) || answer.Code != wire.Success && answer.Code != wire.PollingTimeout && answer.Remark == "" {
			t.Fatalf("it gets %d %q", answer.Code, answer.Remark)
		}
	})
}

// The routes that reach other nodes or write to other places are left out.
var httpSeeds = [][3]string{
	{"POST /topics/orders/messages", "", `{"bodyBase64":"/w==","tag":"t","keys":["k"],"properties":{"a":"b"},"queue":1,"deliverAt":"2026-03-01T09:00:00Z"}`},
	{"POST /topics/orders/read", "", `{"queues":[{"queue":0,"offset":0}],"group":"billing","from":"2026-03-01T09:00:00+08:00","tags":"a || b","max":2}`},
	{"PUT /topics/t", "", `{"readQueues":1,"writable":false,"attributes":{"retention.bytes":"1","archive.schema":"a.desc#b.C"}}`},
	{"PATCH /groups/billing", "", `{"enabled":true,"maxRetries":3}`},
	{"POST /groups/billing/commit", "", `{"topic":"orders","positions":[{"queue":0,"offset":1}]}`},
	{"POST /groups/billing/reset", "", `{"topic":"orders","to":"earliest","queue":0,"dryRun":true}`},
	{"POST /groups/billing/redrive", "", `{"ids":["7F00000100002A9F0000000400000000"],"after":"1-2"}`},
	{"PUT /users/u", "", `{"password":"p"}`},
	{"POST /users/u/rules", "", `{"rules":[{"resource":"Group:b*","actions":["Sub"],"sourceIps":["10.0.0.0/8"]}]}`},
	{"GET /timers", "topic=orders&max=5&after=1-2-3", ""},
	{"GET /transactions", "state=abandoned&producerGroup=p", ""},
	{"GET /stories", "key=7F00000100002A9F0000000400000000&max=1", ""},
	{"GET /topics", "search=OR&max=1&after=a", ""},
	{"GET /audit", "since=2026-03-01T09:00:00Z&outcome=done&search=t&max=3", ""},
}

// No request is the server's fault, and each answer is JSON.
func FuzzHTTPRequest(f *testing.F) {
	for i, seed := range httpSeeds {
		f.Add(uint8(i), seed[1], []byte(seed[2]))
	}
	shared := sharedBroker(f)
	f.Fuzz(func(t *testing.T, kind uint8, text string, body []byte) {
		var read admin.Read
		if _ = json.NewDecoder(bytes.NewReader(body)).Decode(&read); read.WaitMs > 0 || len(text) > 10_000 {
			return
		}
		query := url.Values{}
		for name, value := range fieldsOf(text) {
			query.Set(name, value)
		}
		method, path, _ := strings.Cut(httpSeeds[int(kind)%len(httpSeeds)][0], " ")
		b := shared(t)
		response, answer := roundTrip(t, b.web, method, b.Admin+"/api/v1"+path+"?"+query.Encode(), body, nil)
		if response.StatusCode >= 500 || !json.Valid(answer) {
			t.Fatalf("it gets %s %q", response.Status, answer)
		}
	})
}

func roundTrip(t *testing.T, client *http.Transport, method, address string, body []byte, header http.Header) (*http.Response, []byte) {
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address, bytes.NewReader(body))
	if ok(t, err); header != nil {
		request.Header = header
	}
	response, err := client.RoundTrip(request)
	ok(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	ok(t, err)
	return response, answer
}

// RecallMessage is left out, since it may go to another group; and the calls that wait.
var grpcSeeds = []struct {
	request proto.Message
	text    string
}{
	{new(pb.SendMessageRequest), `messages {topic {name: "orders"} body: "b" system_properties {message_id: "i" delivery_timestamp {seconds: 1} body_encoding: GZIP}}`},
	{new(pb.HeartbeatRequest), `group {name: "billing"} client_type: SIMPLE_CONSUMER`},
	{new(pb.AckMessageRequest), `group {name: "billing"} topic {name: "orders"} entries {message_id: "i" receipt_handle: "AQ"}`},
	{new(pb.ChangeInvisibleDurationRequest), `group {name: "billing"} topic {name: "orders"} receipt_handle: "AQ" invisible_duration {seconds: 9}`},
	{new(pb.EndTransactionRequest), `topic {name: "orders"} message_id: "i" transaction_id: "AQ" resolution: COMMIT`},
	{new(pb.QueryRouteRequest), `topic {name: "orders"}`},
}

// Every call ends in an answer with a status that does not blame the server.
func FuzzGRPCRequest(f *testing.F) {
	for i, seed := range grpcSeeds {
		ok(f, prototext.Unmarshal([]byte(seed.text), seed.request))
		encoded, err := proto.Marshal(seed.request)
		ok(f, err)
		f.Add(uint8(i), encoded)
	}
	shared := sharedBroker(f)
	f.Fuzz(func(t *testing.T, kind uint8, request []byte) {
		b, call := shared(t), strings.TrimSuffix(string(proto.MessageName(grpcSeeds[int(kind)%len(grpcSeeds)].request).Name()), "Request")
		framed := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))), request...)
		header := http.Header{"Content-Type": {"application/grpc"}, "X-Mq-Client-Id": {"c"}}
		response, answer := roundTrip(t, b.calls, "POST", b.GRPC+"/"+pb.Service+"/"+call, framed, header)
		var first pb.HeartbeatResponse // every answer starts with a status
		if len(answer) < 5 || proto.Unmarshal(answer[5:], &first) != nil || first.Status.GetCode() < pb.Code_OK || first.Status.GetCode()/100 == 500 {
			t.Fatalf("it gets %v %q", response.Header, answer)
		}
	})
}
