package broker

import (
	"strings"

	"github.com/varvemq/varve/internal/state"
)

const (
	topicBytesMax = 127
	// Retry and dead-letter topics are named after their group, so they may be longer.
	groupTopicBytesMax = 255
	groupBytesMax      = groupTopicBytesMax - len(retryPrefix)
	clientIDBytesMax   = 255
	// attributesBytesMax bounds a topic's or a group's attributes, names included.
	attributesBytesMax = 4 << 10

	retryPrefix      = "%RETRY%"
	deadLetterPrefix = "%DLQ%"
	// templateTopic is the route that producers fall back on, and the model for auto-created topics.
	templateTopic = "TBW102"
	// popRetrySeparator is in no name that a user may choose.
	popRetrySeparator = "+"
)

// RetryTopic names the topic through which a pulling group gets its failed messages again.
func RetryTopic(group string) string { return retryPrefix + group }

// DeadLetterTopic names the topic of the messages that a group has given up on.
func DeadLetterTopic(group string) string { return deadLetterPrefix + group }

// PopRetryTopic holds a topic's dead letters once they are given back to a popping group. Other retries of a pop
// need no topic: they are delivered again from where they lie.
func PopRetryTopic(group, topic string) string {
	return retryPrefix + group + popRetrySeparator + topic
}

// RetriedTopic reports whether a topic holds a group's retries. If those are of one topic, it returns that instead.
func RetriedTopic(group, topic string) (name string, retry bool) {
	if name, retry = strings.CutPrefix(topic, PopRetryTopic(group, "")); retry {
		return name, true
	}
	return topic, topic == RetryTopic(group)
}

// IsGroupTopic reports whether a topic is for retries or dead letters.
func IsGroupTopic(name string) bool {
	return strings.HasPrefix(name, retryPrefix) || strings.HasPrefix(name, deadLetterPrefix)
}

func checkName(what, name string, bytesMax int) error {
	if name == "" || len(name) > bytesMax {
		return refuse(Invalid, "a %s name has 1 to %d characters, and %.40q has %d", what, bytesMax, name, len(name))
	}
	for _, c := range []byte(name) {
		if (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '-' && c != '%' && c != '|' {
			return refuse(Invalid, "the %s name %q may hold only ASCII letters, digits and _ - %% |", what, name)
		}
	}
	return nil
}

// CheckGroupName says why no group can have this name.
func CheckGroupName(name string) error { return checkName("group", name, groupBytesMax) }

// CheckTopicName says why no topic that users make can have this name.
func CheckTopicName(name string) error {
	switch name {
	case templateTopic, "SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "RMQ_SYS_TRANS_OP_HALF_TOPIC",
		"TRANS_CHECK_MAX_TIME_TOPIC", "SELF_TEST_TOPIC", "OFFSET_MOVED_EVENT":
		return refuse(Forbidden, "the topic name %s is reserved for the broker", name)
	}
	switch {
	case strings.HasPrefix(name, "rmq_sys_"):
		return refuse(Forbidden, "topic names that start with rmq_sys_ are reserved for the broker")
	case IsGroupTopic(name):
		return checkName("topic", name, groupTopicBytesMax)
	}
	return checkName("topic", name, topicBytesMax)
}

func checkClientID(id string) error {
	if id == "" || len(id) > clientIDBytesMax {
		return refuse(Invalid, "a client id has 1 to %d bytes, and this one has %d", clientIDBytesMax, len(id))
	}
	return nil
}

func checkQueue(topic *state.Topic, id, count int32) error {
	if id < 0 || id >= count {
		return refuse(Invalid, "topic %s has no queue %d: it has %d, numbered from 0", topic.Name, id, count)
	}
	return nil
}
