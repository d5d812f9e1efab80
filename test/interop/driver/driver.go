// Package driver defines how the tests talk to a client library.
//
// Each library runs in a process of its own, a driver, that reads one JSON [Request] a line and
// writes one JSON [Reply] a line, in any order. So a scenario is written once for every library,
// and a library that crashes fails its tests without ending the run.
//
// The operation "open" takes [Options] and creates a handle, and "close" shuts it down. The rest
// take [Args]:
//
//	producer       sync, anyQueue, async, oneway, batch, request; in Java 5 also recall
//	transactional  transaction, decide, take (the checks that it was sent)
//	push           take
//	litePull       take, commit
//	pull           pull, offsetAt; in Java also commit, position
//	pop            in Java 5 only: pop, ack, batchAck, changeInvisibility
//	admin          createTopic, deleteTopic, topics, queueCount, groups; in Java also createGroup,
//	               deleteGroup, brokerTopics, groupsOf, minOffset, maxOffset, oldestTime, position, view,
//	               byKey, byUniqueKey, resumeChecks; in Java 5 also usePop
//	tool           in Java: run (a command of mqadmin), commands
//
// The drivers of the gRPC SDKs, in test/sdk, dial Options.Broker and have these:
//
//	producer  sync, recall, transaction (sends a half message), end, decide, take (the checks that it was sent)
//	simple    pop, ack, changeInvisibility
//	push      take
package driver

import "encoding/json"

// Request asks for one operation on a handle.
type Request struct {
	ID     int64           `json:"id"`
	Handle string          `json:"handle"`
	Op     string          `json:"op"`
	Args   json.RawMessage `json:"args"`
}

// Reply answers the request with the same ID. Error is the library's own text.
type Reply struct {
	ID     int64           `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  string          `json:"error"`
}

// Where a consumer starts when its group has no position.
const (
	FromFirst     = "CONSUME_FROM_FIRST_OFFSET"
	FromLast      = "CONSUME_FROM_LAST_OFFSET"
	FromTimestamp = "CONSUME_FROM_TIMESTAMP"
)

// FailingTag marks the messages that a listener fails, as often as [Options] say.
const FailingTag = "failing"

// What a producer says of a transaction. It answers a check with Unknown until "decide" has named the message.
const (
	Commit   = "COMMIT"
	Rollback = "ROLLBACK"
	Unknown  = "UNKNOWN"
)

// The ways to delay a message, named as its properties are.
const (
	DelayLevel   = "DELAY"
	DelaySeconds = "TIMER_DELAY_SEC"
	DelayMillis  = "TIMER_DELAY_MS"
	DeliverAt    = "TIMER_DELIVER_MS"
)

// Delay is set through the library's method for its kind or, if there is none, as a property.
type Delay struct {
	Kind  string `json:"kind"`
	Value int64  `json:"value"`
}

// Options describe a producer, consumer or admin client.
type Options struct {
	Kind       string `json:"kind"`
	NameServer string `json:"nameServer"`
	Broker     string `json:"broker"`
	Topic      string `json:"topic"`
	Group      string `json:"group"`

	User     string `json:"user"` // empty for a client that does not sign
	Password string `json:"password"`

	// RoutePollMillis makes Java ask for routes sooner than every 30 s. The Go library has no such setting.
	RoutePollMillis int `json:"routePollMillis,omitempty"`

	Codec    string `json:"codec,omitempty"` // ZLIB, LZ4 or ZSTD
	Defaults bool   `json:"defaults"`        // keep the library's own time-outs and retries
	SendOnce bool   `json:"sendOnce"`        // turn off the retries of the Java and Node.js SDKs; Python has no setting
	Trace    bool   `json:"trace"`
	TLS      bool   `json:"tls"` // the classic Java clients have a system property instead

	Filter    string    `json:"filter"`
	SQL       bool      `json:"sql"` // Filter is SQL92, not tags
	From      string    `json:"from"`
	Timestamp string    `json:"timestamp,omitempty"` // yyyyMMddHHmmss in UTC, for FromTimestamp
	Orderly   bool      `json:"orderly"`
	Broadcast bool      `json:"broadcast"`
	Assign    *Position `json:"assign,omitempty"` // read this queue from here instead of subscribing

	Failures   int  `json:"failures"`             // how often the listener fails each message that has FailingTag
	RetriesMax int  `json:"retriesMax,omitempty"` // the library's maxReconsumeTimes
	Pop        bool `json:"pop"`                  // let the broker assign the queues, and the mode
	Reply      bool `json:"reply"`                // answer each request with the group's name, ": " and its body

	HoldMillis int64 `json:"holdMillis"` // gRPC only: how long the listener takes over each message
}

// Position is a place in a topic.
type Position struct {
	Queue  int   `json:"queue"`
	Offset int64 `json:"offset"`
}

// Args holds the arguments of every operation; each reads those it needs.
type Args struct {
	Messages []Message `json:"messages,omitempty"`
	Topic    string    `json:"topic,omitempty"`
	Group    string    `json:"group,omitempty"`
	Queue    int       `json:"queue,omitempty"`
	Offset   int64     `json:"offset,omitempty"`
	Count    int       `json:"count,omitempty"`
	Time     int64     `json:"time,omitempty"` // epoch milliseconds
	OffsetID string    `json:"offsetId,omitempty"`

	Key          string `json:"key,omitempty"`
	Until        int64  `json:"until,omitempty"` // ends the range that Time begins
	Verdict      string `json:"verdict,omitempty"`
	RecallHandle string `json:"recallHandle,omitempty"`
	RetriesMax   int    `json:"retriesMax,omitempty"` // of a new group

	InvisibleMillis int64  `json:"invisibleMillis,omitempty"`
	WaitMillis      int64  `json:"waitMillis,omitempty"`
	AttemptID       string `json:"attemptId,omitempty"` // makes a pop ordered

	Words []string `json:"words,omitempty"` // mqadmin's command line
	EndAt string   `json:"endAt,omitempty"` // what ends a command that would go on for ever, once it is printed

}

// Message is a message to send or, with its remaining fields filled in, one that was delivered.
type Message struct {
	Queue      int               `json:"queue"`
	Body       []byte            `json:"body"`
	Tag        string            `json:"tag,omitempty"`
	Keys       string            `json:"keys,omitempty"` // separated by spaces
	Properties map[string]string `json:"properties,omitempty"`
	Delay      *Delay            `json:"delay,omitempty"`
	Group      string            `json:"group,omitempty"` // gRPC only: its message group

	Topic       string `json:"topic,omitempty"`
	Offset      int64  `json:"offset,omitempty"`
	ID          string `json:"id,omitempty"`
	OffsetID    string `json:"offsetId,omitempty"`
	SysFlag     int32  `json:"sysFlag,omitempty"`
	StoredBytes int    `json:"storedBytes,omitempty"`
	StoreTime   int64  `json:"storeTime,omitempty"`
	ArrivalTime int64  `json:"arrivalTime,omitempty"` // when the library gave it to the driver
	Retries     int    `json:"retries,omitempty"`     // its reconsume times
}

// Receipt is the acknowledgement of a message, or of a whole batch.
type Receipt struct {
	Position
	ID           string `json:"id"`
	OffsetID     string `json:"offsetId"`
	RecallHandle string `json:"recallHandle"`
}

// Pulled is the result of one pull. Status is spelled as in Java's PullStatus.
type Pulled struct {
	Status   string    `json:"status"`
	Next     int64     `json:"next"`
	Min      int64     `json:"min"`
	Max      int64     `json:"max"`
	Messages []Message `json:"messages"`
}
