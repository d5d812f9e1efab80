package admin

import "time"

// This file is the JSON contract of /api/v1/cluster, under the rules of api.go.

// Role is a member's place in its group.
type Role string

// The roles.
const (
	RoleLeader   Role = "leader"
	RoleVoter    Role = "voter"
	RoleNonVoter Role = "non-voter"
	RoleJoining  Role = "joining"  // admitted, and catching up
	RoleExpected Role = "expected" // listed or added, and not admitted yet
	RoleLeaving  Role = "leaving"
	RoleRemoved  Role = "removed" // only a node itself says so
)

// Cluster is a group of replicas as one node sees it, and the other groups of its cluster.
type Cluster struct {
	Cluster    string    `json:"cluster"`
	BrokerName string    `json:"brokerName"`
	Self       string    `json:"self"`   // a broker that has always been alone goes by its brokerName
	Leader     string    `json:"leader"` // empty while this node knows of none
	Term       uint64    `json:"term"`
	Epoch      uint64    `json:"epoch"`
	Ack        string    `json:"replicaAck"` // the leader's; without one, this node's
	InSyncMin  int       `json:"minInSyncReplicas"`
	Secret     bool      `json:"hasReplicaSecret"`
	Standing   Standing  `json:"standing,omitempty"` // absent while this node has no store
	Members    []Replica `json:"members"`
	Removed    []string  `json:"removed"`  // names that only cluster add lets back
	Brokers    []Broker  `json:"brokers"`  // the cluster's groups, this one included
	Alarms     []string  `json:"alarms"`   // replicas that disagree
	Problems   []string  `json:"problems"` // all else that an operator should know of, in words
}

// Replica is one member of a group. All but its name, address and role is as it last told this node.
type Replica struct {
	Name     string `json:"name"`
	Address  string `json:"address"` // of its peer port
	Role     Role   `json:"role"`
	NonVoter bool   `json:"nonVoter"` // it is not meant to vote
	Alive    bool   `json:"alive"`
	InSync   bool   `json:"inSync"` // by the leader's account, so false while there is none
	Applied  uint64 `json:"applied"`
	// Lag is how many of the leader's entries it has yet to sync; null without a leader, or until it is admitted.
	Lag *uint64 `json:"lag"`

	Broker      string `json:"broker"`
	NameService string `json:"nameService"`
	GRPC        string `json:"grpc"`
	Admin       string `json:"admin"`

	Refused    string `json:"refused,omitempty"` // why it is out of reach, or its answer does not count
	Waiting    string `json:"waiting,omitempty"`
	OutOfSpace string `json:"outOfSpace,omitempty"`

	Fill        *Fill    `json:"fill,omitempty"`        // while it is being filled
	FillFailure string   `json:"fillFailure,omitempty"` // why the last fill was given up; it is tried again
	Scrub       Scrub    `json:"scrub"`
	Damage      []Damage `json:"damage"`             // not repaired yet
	Repaired    int      `json:"repaired"`           // ranges, since it started
	Mismatch    string   `json:"mismatch,omitempty"` // with whose state its own differs
}

// Fill says how far a replica has been copied from its peers. The total grows if the group writes meanwhile.
type Fill struct {
	Source      string `json:"source"`
	CopiedBytes int64  `json:"copiedBytes"`
	TotalBytes  int64  `json:"totalBytes"`
}

// Scrub says how far a replica has checked its log. Between passes, both sizes are 0.
type Scrub struct {
	Passes       int       `json:"passes"` // finished since it started
	LastPass     time.Time `json:"lastPass,omitzero"`
	CheckedBytes int64     `json:"checkedBytes"`
	TotalBytes   int64     `json:"totalBytes"`
}

// Damage is a range of a replica's log that fails its checks.
type Damage struct {
	From       int64  `json:"from"`
	To         int64  `json:"to"`
	File       string `json:"file"`
	Reason     string `json:"reason"`
	Unrepaired string `json:"unrepaired"` // why the last attempt failed
}

// Member returns the member with a name, or nil.
func (c Cluster) Member(name string) *Replica {
	for i := range c.Members {
		if c.Members[i].Name == name {
			return &c.Members[i]
		}
	}
	return nil
}

// Addition lets a node join, or changes whether a member votes.
type Addition struct {
	Member   string `json:"member"` // name-host:port
	NonVoter bool   `json:"nonVoter,omitempty"`
	Self     string `json:"self,omitempty"` // name-host:port for a broker that has always been alone
}

// Transfer passes the lead on.
type Transfer struct {
	To string `json:"to,omitempty"` // absent: the voter that is furthest along
}

// Takeover says what promoting a node by force would do.
type Takeover struct {
	Node  string `json:"node"`
	Epoch uint64 `json:"epoch"` // the one that it would start
	// Ack is the mode of the last leader; absent if the node has heard of none since it started.
	Ack string `json:"replicaAck,omitempty"`
	// LastEntry is where the node's log ends; null if its store is not open.
	LastEntry   *uint64   `json:"lastEntry"`
	LastMessage time.Time `json:"lastMessage,omitzero"`
	// MissingSealed counts the offsets of sealed history that it has yet to copy from its peers.
	MissingSealed int64          `json:"missingSealed,omitempty"`
	Peers         []TakeoverPeer `json:"peers"`
}

// TakeoverPeer is a node whose log a takeover would set aside.
type TakeoverPeer struct {
	Name        string  `json:"name"`
	Unreachable string  `json:"unreachable,omitempty"` // why
	LastEntry   *uint64 `json:"lastEntry"`             // null if it is not known
	Rival       bool    `json:"rival,omitempty"`       // it follows another takeover, so its entries are not comparable
}

// Promotion confirms a Takeover.
type Promotion struct {
	Epoch *uint64 `json:"confirmEpoch"`
}

// Broker is a group as the routes give it.
type Broker struct {
	Name    string `json:"brokerName"`
	Address string `json:"address"` // empty while it has no leader
}

// ClusterTopic is a topic as this group has it, and all the groups that have taken its settings.
type ClusterTopic struct {
	TopicDetail
	Brokers []Broker `json:"brokers"`
}

// Standing is a group's place in its cluster.
type Standing string

// The standings.
const (
	Serving  Standing = "serving"
	Draining Standing = "draining" // it is in the routes for consumers only
	Retired  Standing = "retired"  // it is in no route, and refuses sends
)

// DrainSettings goes with a change of standing.
type DrainSettings struct {
	Force bool `json:"force,omitempty"`
	// QuietMs is how long a group must have been draining, with no send, to count as drained; by default a minute.
	QuietMs int64 `json:"quietMs,omitempty"`
}

// Drain says whether a group can be removed with nothing lost.
type Drain struct {
	BrokerName string    `json:"brokerName"`
	Standing   Standing  `json:"standing"`
	Since      time.Time `json:"since,omitzero"`
	LastSend   time.Time `json:"lastSend,omitzero"`
	Unread     []Unread  `json:"unread"`
	OnlyHere   []string  `json:"onlyHere"` // topics that no other group takes sends for
	Drained    bool      `json:"drained"`
	Reasons    []string  `json:"reasons"` // why it is not
}

// Unread counts a topic's messages that a consumer group has yet to consume.
type Unread struct {
	Topic    string `json:"topic"`
	Group    string `json:"group,omitempty"` // absent if no group reads the topic
	Messages int64  `json:"messages"`
	Parked   bool   `json:"parked,omitempty"` // they are timers, retries or open transactions
}
