package admin

import "time"

// This file is the JSON contract of /api/v1/. Fields may be added, but never renamed, removed or
// given another meaning. Lists are never null, times are RFC 3339 in UTC, and addresses are
// strings because they exceed what a JavaScript number holds.

// Status describes a running node.
type Status struct {
	Cluster         string    `json:"cluster"`
	BrokerName      string    `json:"brokerName"`
	NameService     string    `json:"nameServiceAddress"`
	Broker          string    `json:"brokerAddress"`
	GRPC            string    `json:"grpcAddress"`
	Started         time.Time `json:"started"`
	Directory       string    `json:"directory"`
	Flush           string    `json:"flushDiskType"`
	MessageBytesMax int       `json:"maxMessageSize"`
	Topics          int       `json:"topics"`
	Groups          int       `json:"groups"`
	Messages        int64     `json:"messages"`
	Timers          int64     `json:"timers"`       // that wait, retries included
	Transactions    int64     `json:"transactions"` // undecided or abandoned
	InFlight        int64     `json:"inFlight"`     // popped and not acknowledged
	HeldPulls       int       `json:"heldPulls"`
	Log             LogStatus `json:"log"`
	DiskUsed        int64     `json:"diskUsedBytes"`
	DiskFree        int64     `json:"diskFreeBytes"`
	Storage         Storage   `json:"storage"`
	SendsRefused    string    `json:"sendsRefused,omitempty"` // the reason, while they are
	Findings        []string  `json:"findings"`               // cuts, rebuilds and damage seen since the start

	Node      string   `json:"node"`
	Role      Role     `json:"role"`
	Leader    string   `json:"leader"` // empty while this node knows of none
	Members   int      `json:"members"`
	Standing  Standing `json:"standing,omitempty"`
	StoreOpen bool     `json:"storeOpen"` // if not, the counts, the log and the disk are zero
	NotReady  string   `json:"notReady,omitempty"`
	Alarms    []string `json:"alarms"`   // as in Cluster
	Problems  []string `json:"problems"` // as in Cluster, and this node's with sealing, the tier and the archive
}

// LogStatus describes the commit log. Start, End and Synced are positions in it.
type LogStatus struct {
	Term         uint64   `json:"term"`
	AppliedIndex uint64   `json:"appliedIndex"`
	Start        int64    `json:"start"`
	End          int64    `json:"end"`
	Synced       int64    `json:"synced"`
	Segments     int      `json:"segments"`
	Bytes        int64    `json:"bytes"`
	Checkpoints  []uint64 `json:"checkpoints"` // their indexes
}

// Readiness is the answer of /readyz.
type Readiness struct {
	Ready        bool   `json:"ready"`
	Reason       string `json:"error,omitempty"` // why not
	SendsRefused string `json:"sendsRefused,omitempty"`
}

// Topic is a topic's settings and the number of messages that it retains.
type Topic struct {
	Name        string            `json:"name"`
	ReadQueues  int32             `json:"readQueues"`
	WriteQueues int32             `json:"writeQueues"`
	Readable    bool              `json:"readable"`
	Writable    bool              `json:"writable"`
	Ordered     bool              `json:"ordered"`
	Attributes  map[string]string `json:"attributes"`
	Messages    int64             `json:"messages"`
	Policy      Policy            `json:"policy"`
	History     History           `json:"history"`
}

// TopicList holds the stored topics, by name.
type TopicList struct {
	Topics []Topic `json:"topics"`
	Paging
}

// Paging places a page in a list of names.
type Paging struct {
	Total  int    `json:"total"`          // names that match the search
	Before int    `json:"before"`         // those of them on earlier pages
	Next   string `json:"next,omitempty"` // the "after" of the next page; absent at the end
}

// TopicDetail adds a topic's queues and the groups that read it.
type TopicDetail struct {
	Topic
	Queues []QueueBounds `json:"queues"`
	Groups []string      `json:"groups"`
	Space  Space         `json:"space"`
}

// QueueBounds says that a queue retains the offsets from Min up to, but not including, Max.
type QueueBounds struct {
	Queue  int32     `json:"queue"`
	Min    int64     `json:"minOffset"`
	Max    int64     `json:"maxOffset"`
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// TopicSettings creates or changes a topic. An absent field keeps its value, or its default.
type TopicSettings struct {
	ReadQueues  *int32             `json:"readQueues,omitempty"`
	WriteQueues *int32             `json:"writeQueues,omitempty"`
	Readable    *bool              `json:"readable,omitempty"`
	Writable    *bool              `json:"writable,omitempty"`
	Ordered     *bool              `json:"ordered,omitempty"`
	Attributes  map[string]*string `json:"attributes,omitempty"` // null removes one
}

// Group is a consumer group's settings, its number of connected clients and its total lag.
type Group struct {
	Name       string `json:"name"`
	Enabled    bool   `json:"enabled"`
	Broadcast  bool   `json:"broadcast"` // whether broadcast consumers are allowed
	Ordered    bool   `json:"ordered"`
	MaxRetries int32  `json:"maxRetries"`
	Clients    int    `json:"clients"`
	Lag        int64  `json:"lag"`
	InFlight   int64  `json:"inFlight"` // the part of the lag that is popped and not acknowledged
}

// GroupList holds the groups, by name.
type GroupList struct {
	Groups []Group `json:"groups"`
	Paging
}

// GroupDetail adds who is connected and how far each queue has been consumed.
type GroupDetail struct {
	Group
	Members       []Member        `json:"members"`
	Subscriptions []Subscription  `json:"subscriptions"`
	Modes         []Mode          `json:"modes"` // those that were set
	Queues        []QueueProgress `json:"queues"`
}

// Member is a connected consumer.
type Member struct {
	ID       string `json:"id"`
	Address  string `json:"address"`
	Language string `json:"language"`
	Version  int    `json:"version"`
}

// Subscription is a topic that a group's members read, with their filter.
type Subscription struct {
	Topic      string `json:"topic"`
	Expression string `json:"expression"`
}

// QueueProgress is a group's progress in one queue.
type QueueProgress struct {
	Topic    string    `json:"topic"`
	Queue    int32     `json:"queue"`
	Min      int64     `json:"minOffset"`
	Max      int64     `json:"maxOffset"`
	Position *int64    `json:"position"` // null until one is committed
	Lag      int64     `json:"lag"`
	InFlight int64     `json:"inFlight"`
	Last     time.Time `json:"lastConsumed,omitzero"` // when the message before Position was stored
}

// GroupSettings creates or changes a group. An absent field keeps its value, or its default.
type GroupSettings struct {
	Enabled    *bool  `json:"enabled,omitempty"`
	Broadcast  *bool  `json:"broadcast,omitempty"`
	Ordered    *bool  `json:"ordered,omitempty"`
	MaxRetries *int32 `json:"maxRetries,omitempty"`
}

// Deleted names the topic or group that was deleted.
type Deleted struct {
	Name string `json:"deleted"`
}

// Position is the offset of the next message to consume from a queue.
type Position struct {
	Queue  int32 `json:"queue"`
	Offset int64 `json:"offset"`
}

// Commit stores a group's positions in one topic.
type Commit struct {
	Topic     string     `json:"topic"`
	Positions []Position `json:"positions"`
}

// Reset moves a group's positions, and its running consumers with them.
type Reset struct {
	Topic  string `json:"topic"`
	Queue  *int32 `json:"queue,omitempty"` // absent: every queue
	To     Point  `json:"to"`
	DryRun bool   `json:"dryRun,omitempty"`
}

// ResetResult lists the moves that a Reset made, or in a dry run would make.
type ResetResult struct {
	Group  string `json:"group"`
	Topic  string `json:"topic"`
	DryRun bool   `json:"dryRun"`
	Queues []Move `json:"queues"`
}

// Move is a position before and after a reset.
type Move struct {
	Queue int32  `json:"queue"`
	From  *int64 `json:"from"` // null if none was committed
	To    int64  `json:"to"`
}

// Body is a message's body: text if it is UTF-8, and base64 if not. Exactly one field is set.
type Body struct {
	Text   *string `json:"body,omitempty"`
	Binary []byte  `json:"bodyBase64,omitempty"`
}

// Send is a message to store.
type Send struct {
	Body
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties,omitempty"`
	Queue      *int32            `json:"queue,omitempty"` // absent: the broker picks
	DelayMs    *int64            `json:"delayMs,omitempty"`
	DeliverAt  *time.Time        `json:"deliverAt,omitempty"`
}

// Receipt says where a message is stored.
type Receipt struct {
	Topic     string    `json:"topic"`
	Queue     int32     `json:"queue"`
	Offset    int64     `json:"offset"`
	ID        string    `json:"id"` // the offset message id
	Address   int64     `json:"address,string"`
	UniqueKey string    `json:"uniqueKey,omitempty"` // the id that applications see
	Due       time.Time `json:"due,omitzero"`        // of a timer, whose offset counts its topic's timers
	Parked    bool      `json:"parked,omitempty"`    // in a send's answer: it is a timer, a delay level or a half message, and in no queue yet
}

// Message is a stored message, with its body as the application wrote it.
type Message struct {
	Receipt
	Tag        string            `json:"tag,omitempty"`
	Keys       []string          `json:"keys,omitempty"`
	Properties map[string]string `json:"properties"` // all but the tag, the keys and the unique key
	Born       time.Time         `json:"born,omitzero"`
	BornHost   string            `json:"bornHost"`
	Stored     time.Time         `json:"stored"`
	Reconsumes int32             `json:"reconsumes"`
	Body
	BodyError string `json:"bodyError,omitempty"` // why the body is still compressed
}

// Read asks for messages from a topic's queues. It commits nothing.
type Read struct {
	Queues []Cursor `json:"queues,omitempty"` // absent: every readable queue
	Group  string   `json:"group,omitempty"`
	From   Point    `json:"from,omitempty"`   // where a queue starts with no offset and no position; default earliest
	Tags   string   `json:"tags,omitempty"`   // such as "paid || shipped"
	Max    int      `json:"max,omitempty"`    // messages from each queue; default 32
	WaitMs int64    `json:"waitMs,omitempty"` // how long to wait while no queue has anything new
}

// Cursor is where to read in one queue.
type Cursor struct {
	Queue  int32  `json:"queue"`
	Offset *int64 `json:"offset,omitempty"` // absent: the group's position, else Read.From
}

// ReadResult has one page for each queue that was asked for, in that order.
type ReadResult struct {
	Queues []Page `json:"queues"`
}

// Page is what one queue gave. It may be empty before the queue's end, when the filter matched
// nothing or the answer was full: read on from Next while that is below Max.
type Page struct {
	Queue    int32     `json:"queue"`
	Start    int64     `json:"startOffset"` // where the read began
	Next     int64     `json:"nextOffset"`
	Min      int64     `json:"minOffset"`
	Max      int64     `json:"maxOffset"`
	Messages []Message `json:"messages"`
}
