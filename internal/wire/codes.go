package wire

// Requests to a broker.
const (
	CodeSend             = 10
	CodePull             = 11
	CodeQueryPosition    = 14
	CodeCommitPosition   = 15
	CodePutTopic         = 17
	CodeAllTopics        = 21
	CodeOffsetByTime     = 29
	CodeMaxOffset        = 30
	CodeMinOffset        = 31
	CodeEarliestTime     = 32
	CodeMessageByID      = 33
	CodeHeartbeat        = 34
	CodeUnregister       = 35
	CodeSendBack         = 36
	CodeGroupMembers     = 38
	CodeLockQueues       = 41
	CodeUnlockQueues     = 42
	CodeCheckFilter      = 46
	CodePutGroup         = 200
	CodeAllGroups        = 201
	CodeTopicStats       = 202
	CodeGroupConnections = 203
	CodeDeleteGroup      = 207
	CodeGroupStats       = 208
	CodeDeleteTopic      = 215
	CodeResetPositions   = 222
	CodeTopicGroups      = 300
	CodeSendCompact      = 310 // CodeSend with one-letter field names
	CodeSendBatch        = 320
	CodeTopicConfig      = 351
	CodeGroupConfig      = 352
	CodeLitePull         = 361

	CodeMessagesByKey       = 12
	CodeEndTransaction      = 37
	CodeProducerConnections = 204
	CodeResumeTransaction   = 323
	CodeSendReply           = 324
	CodeSendReplyCompact    = 325
	CodeAllProducers        = 328
	CodeRecall              = 370
	CodeAssignment          = 400
	CodeSetMode             = 401
	CodeAllModes            = 402

	CodePutTopics      = 18
	CodeChangeSettings = 25
	CodeSettings       = 26
	CodeRuntime        = 28
	CodePutGroups      = 225
	CodeBuiltinTopics  = 305
	CodeConsumerState  = 307 // passed on to the consumer
	CodeConsumeNow     = 309 // likewise
	CodeTraffic        = 315
	CodeAllGroupStats  = 317

	// These do not fit the binary header: see widenCode.
	CodePop                = 200050
	CodeAck                = 200051
	CodeChangeInvisibility = 200053
	CodeAckBatch           = 200151
)

// widenCode restores a code that Java has cut to the binary header's 16 bits. No other request has those values.
func widenCode(code int32) int32 {
	for _, wide := range [...]int32{CodePop, CodeAck, CodeChangeInvisibility, CodeAckBatch} {
		if code == wide&0xFFFF {
			return wide
		}
	}
	return code
}

// Requests to a name service.
const (
	CodeRoute           = 105
	CodeClusterInfo     = 106
	CodeTopicList       = 206
	CodeDeleteRoute     = 216
	CodeClusterTopics   = 224
	CodeSystemTopicList = 304
)

// Requests from a broker to a client.
const (
	CodeCheckTransaction = 39
	CodeMembersChanged   = 40 // the consumer is to rebalance
	CodeDeliverReply     = 326
)

// Response codes. 10, 11 and 12 are left out on purpose: clients take them for "stored".
const (
	Success               = 0
	SystemError           = 1
	SystemBusy            = 2
	NotSupported          = 3
	MessageIllegal        = 13
	ServiceNotAvailable   = 14
	NoPermission          = 16
	TopicNotExist         = 17
	PullNotFound          = 19
	PullRetryImmediately  = 20
	PullOffsetMoved       = 21
	QueryNotFound         = 22
	SubscriptionMalformed = 23
	SubscriptionNotExist  = 24
	SubscriptionNotLatest = 25
	GroupNotExist         = 26
	InvalidParameter      = 29
	ConsumerNotOnline     = 206
	ConsumerTimeout       = 207
	NoMessage             = 208
	PollingFull           = 209
	PollingTimeout        = 210
	IllegalOperation      = 604
	GoAway                = 1500
)

// Language is what a client says it is written in.
type Language uint8

// The languages that this package names itself. The rest are known by languageNames.
const (
	LanguageJava  Language = 0
	LanguageOther Language = 7
)

var languageNames = [...]string{
	"JAVA", "CPP", "DOTNET", "PYTHON", "DELPHI", "ERLANG", "RUBY", "OTHER", "HTTP", "GO", "PHP", "OMS", "RUST", "NODE_JS",
}

// String returns the name that the protocol uses.
func (l Language) String() string {
	if int(l) >= len(languageNames) {
		l = LanguageOther
	}
	return languageNames[l]
}

func parseLanguage(name []byte) Language {
	for l, known := range &languageNames {
		if string(name) == known {
			return Language(l)
		}
	}
	return LanguageOther
}
