package loadgen

import (
	"context"
	"fmt"
	"strconv"

	"github.com/varvemq/varve/internal/wire"
)

// templateTopic is the topic that clients name as the pattern for new ones.
const templateTopic = "TBW102"

// CreateTopic creates a readable and writable topic, or sets the queues of one that exists.
func CreateTopic(ctx context.Context, broker, topic string, queues int) error {
	if err := checkRange("queues", queues, 1, QueuesMax); err != nil {
		return err
	}
	_, err := callOnce(ctx, broker, wire.Request{Code: wire.CodePutTopic, Fields: topicFields(topic, queues)})
	if err != nil {
		return fmt.Errorf("creating topic %q: %w", topic, err)
	}
	return nil
}

func topicFields(topic string, queues int) map[string]string {
	return map[string]string{
		"topic": topic, "defaultTopic": templateTopic, "perm": "6", "topicFilterType": "SINGLE_TAG", "order": "false",
		"readQueueNums": strconv.Itoa(queues), "writeQueueNums": strconv.Itoa(queues),
	}
}

// CreateGroup creates Group as a consumer group with default settings.
func CreateGroup(ctx context.Context, broker string) error {
	_, err := callOnce(ctx, broker, wire.Request{Code: wire.CodePutGroup, Body: []byte(`{"groupName":"` + Group + `"}`)})
	if err != nil {
		return fmt.Errorf("creating group %q: %w", Group, err)
	}
	return nil
}

// CountStored returns the number of messages in queues 0 to queues-1 of a topic, by their offsets.
func CountStored(ctx context.Context, broker, topic string, queues int) (int64, error) {
	if err := checkRange("queues", queues, 1, QueuesMax); err != nil {
		return 0, err
	}
	spans, err := querySpans(ctx, broker, topic, queues)
	var stored int64
	for _, s := range spans {
		stored += s.end - s.first
	}
	return stored, err
}

// span is the offsets that a queue holds: from first up to, but not including, end.
type span struct{ first, end int64 }

func querySpans(ctx context.Context, broker, topic string, queues int) ([]span, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	client, err := wire.Dial(ctx, broker)
	if err != nil {
		return nil, err
	}
	defer func() { _ = client.Close() }()

	spans := make([]span, queues)
	for queue := range spans {
		s := &spans[queue]
		if s.first, err = queryOffset(ctx, client, wire.CodeMinOffset, topic, queue); err == nil {
			s.end, err = queryOffset(ctx, client, wire.CodeMaxOffset, topic, queue)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the offsets of queue %d of topic %q: %w", queue, topic, err)
		}
		s.end = max(s.end, s.first)
	}
	return spans, nil
}

func queryOffset(ctx context.Context, client *wire.Client, code int32, topic string, queue int) (int64, error) {
	reply, err := call(ctx, client, wire.Request{Code: code, Fields: map[string]string{"topic": topic, "queueId": strconv.Itoa(queue)}})
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(reply.Fields["offset"], 10, 64)
}

func callOnce(ctx context.Context, address string, request wire.Request) (wire.Response, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	client, err := wire.Dial(ctx, address)
	if err != nil {
		return wire.Response{}, err
	}
	defer func() { _ = client.Close() }()
	return call(ctx, client, request)
}

// call turns a refusal into an error.
func call(ctx context.Context, client *wire.Client, request wire.Request) (wire.Response, error) {
	client.SignAs(userOf(ctx))
	reply, err := client.Call(ctx, request)
	if err == nil && reply.Code != wire.Success {
		err = fmt.Errorf("refused with %s", describeRefusal(reply.Code, reply.Remark))
	}
	return reply, err
}
