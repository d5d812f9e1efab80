// Package config turns broker.conf, the environment and flags into checked settings.
package config

import (
	"log/slog"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/memory"
)

// FlushMode says when a plain send is answered.
type FlushMode string

// The values of flushDiskType.
const (
	SyncFlush  FlushMode = "SYNC_FLUSH"
	AsyncFlush FlushMode = "ASYNC_FLUSH"
)

// AckMode says how many replicas must have synced a send before it is answered.
type AckMode string

// The values of replicaAck.
const (
	AckLeader AckMode = "leader"
	AckQuorum AckMode = "quorum"
	AckAll    AckMode = "all"
)

// Peer is one node of a group, as replicaPeers lists it.
type Peer struct {
	Name     string
	Address  string // host:port of its peer port
	NonVoter bool
}

// ReadLevel says when reads go to the tier.
type ReadLevel string

// The values of tieredStorageLevel.
const (
	ReadNever       ReadLevel = "DISABLE"
	ReadNotInDisk   ReadLevel = "NOT_IN_DISK"
	ReadNotInMemory ReadLevel = "NOT_IN_MEM"
	ReadAlways      ReadLevel = "FORCE"
)

// Place says where objects are kept, and how to get in.
type Place struct {
	URL       string // file://, s3://, oss:// or hdfs://, without credentials
	Endpoint  string // objectStoreEndpoint
	AccessKey string `json:"-"` // objectStoreAccessKey
	SecretKey string `json:"-"` // objectStoreSecretKey
}

// Tier holds the settings of tiered storage, which is off while URL is empty.
type Tier struct {
	Place                          // tieredStoreUrl, or RocketMQ's keys
	Level            ReadLevel     // tieredStorageLevel
	Retention        time.Duration // tieredStoreFileReservedTime
	BlockMessages    int           // tieredStoreGroupCommitCount
	BlockBytes       int64         // tieredStoreGroupCommitSize
	UploadWait       time.Duration // tieredStoreGroupCommitTimeout
	HeldMessagesMax  int           // tieredStoreMaxGroupCommitCount
	Timeout          time.Duration // tieredStoreRequestTimeout
	ManifestInterval time.Duration // tieredStoreManifestInterval
	ScrubInterval    time.Duration // tieredStoreScrubInterval
	CacheLife        time.Duration // readAheadCacheExpireDuration
	CacheShare       float64       // readAheadCacheSizeThresholdRate
}

// Config holds every setting of one node. The comments name the keys that users type.
type Config struct {
	ClusterName string // brokerClusterName
	BrokerName  string // brokerName

	BindAddress      string   // bindAddress
	AdvertisedHost   string   // brokerIP1; empty means the address that each client dialled
	BrokerPort       int      // listenPort
	NameServicePort  int      // namesrvListenPort
	GRPCPort         int      // grpcServerPort
	AdminBindAddress string   // adminBindAddress
	AdminPort        int      // adminListenPort
	AdminHostNames   []string // adminHostNames
	AuditLogBytes    int64    // auditLogBytes; 0 means no audit log

	Auth auth.Settings
	TLS  certs.Settings // the tls.* keys

	RootDir             string        // storePathRootDir
	CommitLogDir        string        // storePathCommitLog; see LogDirs
	ReadOnlyLogDirs     string        // readOnlyCommitLogStorePaths
	SegmentBytes        int64         // mappedFileSizeCommitLog
	Flush               FlushMode     // flushDiskType
	Retention           time.Duration // fileReservedTime
	CleanInterval       time.Duration // cleanResourceInterval
	CheckpointInterval  time.Duration // checkpointInterval
	DiskPressurePercent int           // diskMaxUsedSpaceRatio; 0 means no pressure by ratio
	DiskUsedMaxPercent  int           // diskSpaceWarningLevelRatio; 0 means no limit by ratio
	DiskReserveBytes    int64         // diskReserveBytes; 0 means no limit in bytes

	ColdDir            string        // storePathCold; empty means cold/ in RootDir
	HotTime            time.Duration // hotReservedTime
	ColdTime           time.Duration // coldReservedTime
	Compaction         bool          // enableCompaction
	CompactionInterval time.Duration // compactionScheduleInternal
	CompactionMemory   int64         // maxOffsetMapSize
	Tier               Tier
	Archive            Archive

	Peers         []Peer        // replicaPeers, by name, this node included; empty for a lone broker
	ReplicaName   string        // replicaId
	ReplicaSecret string        `json:"-"` // replicaSecret
	Ack           AckMode       // replicaAck, or in a pair what brokerRole implies
	InSyncMin     int           // minInSyncReplicas, the leader included
	FillRate      int64         // replicaFillRate, in bytes a second
	ScrubRate     int64         // scrubRate, in bytes a second
	ScrubInterval time.Duration // scrubInterval
	StableAddress string        // brokerStableAddress: host:port that routes give for the whole group; or empty
	NameServers   []string      // namesrvAddr, each host:port

	AutoCreateTopics bool   // autoCreateTopicEnable
	AutoCreateGroups bool   // autoCreateSubscriptionGroup
	DefaultQueues    int    // defaultTopicQueueNums
	ClusterTopic     bool   // clusterTopicEnable
	BrokerTopic      bool   // brokerTopicEnable
	TraceTopic       bool   // traceTopicEnable
	TraceTopicName   string // msgTraceTopicName
	TraceOn          bool   // traceOn
	Permission       int    // brokerPermission

	DelayLevels        []time.Duration // messageDelayLevel; never empty
	Timers             bool            // timerWheelEnable
	DelayMax           time.Duration   // timerMaxDelaySec
	Recall             bool            // recallMessageEnable
	RejectTransactions bool            // rejectTransactionMessage
	FirstCheckAfter    time.Duration   // transactionTimeOut
	CheckInterval      time.Duration   // transactionCheckInterval
	ChecksMax          int             // transactionCheckMax
	PopByDefault       bool            // defaultMessageRequestMode is POP
	PopSharedQueues    int             // defaultPopShareQueueNum
	RenewedLease       time.Duration   // defaultInvisibleTimeMills
	KeyIndex           bool            // messageIndexEnable
	SQLFilters         bool            // enablePropertyFilter
	StoreReplies       bool            // storeReplyMessageEnable

	MessageBytesMax int           // maxMessageSize
	PullMessagesMax int           // maxTransferCountOnMessageInMemory
	PullBytesMax    int           // maxTransferBytesOnMessageInMemory
	ConnectionsMax  int           // maxConnections
	HeldPullsMax    int           // maxHeldPulls
	QueuesMax       int           // maxQueues
	Memory          memory.Limit  // no key: see Within
	GroupsMax       int           // maxGroups
	ClientTimeout   time.Duration // channelExpiredTimeout

	origins map[string]string // where Load found each key that was given

	Metrics   Metrics
	LogLevel  slog.Level // logLevel
	LogFormat string     // logFormat
}

// Default returns the settings of a node started with no file, flag or variable.
func Default() Config {
	return Config{
		ClusterName: "DefaultCluster",
		BrokerName:  "broker-a",

		BindAddress:      "127.0.0.1",
		AdvertisedHost:   "127.0.0.1",
		BrokerPort:       10911,
		NameServicePort:  9876,
		AdminBindAddress: "127.0.0.1",
		AdminPort:        8080,
		GRPCPort:         8081,
		AuditLogBytes:    64 << 20,

		TLS: certs.Settings{Mode: certs.Permissive, ClientAuth: certs.NoClientCert, VerifyServers: true},

		RootDir:             "./varve-data",
		SegmentBytes:        1 << 30,
		Flush:               SyncFlush,
		Retention:           72 * time.Hour,
		CleanInterval:       10 * time.Second,
		CheckpointInterval:  time.Minute,
		DiskPressurePercent: 75,
		DiskUsedMaxPercent:  90,

		HotTime:            6 * time.Hour,
		ColdTime:           24 * time.Hour,
		Compaction:         true,
		CompactionInterval: 15 * time.Minute,
		CompactionMemory:   100 << 20,
		Tier: Tier{
			Level: ReadNotInDisk, Retention: 72 * time.Hour,
			BlockMessages: 2500, BlockBytes: 32 << 20, UploadWait: 30 * time.Second, HeldMessagesMax: 10_000,
			Timeout: 30 * time.Second, ManifestInterval: time.Minute, ScrubInterval: 30 * day, CacheLife: time.Second, CacheShare: 0.3,
		},
		Archive: defaultArchive(),

		Ack:           AckQuorum,
		InSyncMin:     1,
		FillRate:      64 << 20,
		ScrubRate:     8 << 20,
		ScrubInterval: time.Hour,

		AutoCreateTopics: true,
		AutoCreateGroups: true,
		DefaultQueues:    8,
		ClusterTopic:     true,
		BrokerTopic:      true,
		TraceTopicName:   "RMQ_SYS_TRACE_TOPIC",
		TraceOn:          true,
		Permission:       6,

		DelayLevels:     defaultDelayLevels(),
		Timers:          true,
		DelayMax:        400 * day,
		Recall:          true,
		FirstCheckAfter: 6 * time.Second,
		CheckInterval:   30 * time.Second,
		ChecksMax:       15,
		PopSharedQueues: -1,
		RenewedLease:    time.Minute,
		KeyIndex:        true,
		SQLFilters:      true,
		StoreReplies:    true,

		MessageBytesMax: 4 << 20,
		PullMessagesMax: 32,
		PullBytesMax:    256 << 10,
		ConnectionsMax:  16384,
		HeldPullsMax:    100_000,
		QueuesMax:       500_000,
		GroupsMax:       100_000,
		ClientTimeout:   120 * time.Second,

		Metrics:   defaultMetrics(),
		LogFormat: LogText,
	}
}

func defaultDelayLevels() []time.Duration {
	const s, m, h = time.Second, time.Minute, time.Hour
	return []time.Duration{s, 5 * s, 10 * s, 30 * s, m, 2 * m, 3 * m, 4 * m, 5 * m, 6 * m, 7 * m, 8 * m, 9 * m, 10 * m, 20 * m, 30 * m, h, 2 * h}
}
