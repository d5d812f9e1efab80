package grpcapi

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/filter"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/state"
)

const (
	// pollTime is how long a receive waits, unless it says otherwise.
	pollTime     = 20 * time.Second
	sendAttempts = 3
	// backoffStepsMax bounds an exponential policy that is spelt out. An SDK repeats the last step.
	backoffStepsMax = 32
)

// misreadingVersion of the Node.js SDK takes a backoff's seconds for milliseconds, and so would make a dead letter of
// a failing message within a minute. It is sent a thousand times the backoff.
const misreadingVersion = "1.0.8"

func misreadsBackoff(call context.Context) bool {
	return languageOf(call) == languageNode && header(call, headerVersion) == misreadingVersion
}

// configure takes a client's settings, and turns them into the answer.
func (c *client) configure(s *pb.Settings) (err error) {
	var consumer broker.Consumer
	var topics []string
	switch {
	case s.GetPublishing() != nil:
		topics, err = c.configureProducer(s)
	case s.GetSubscription() != nil:
		consumer, err = c.configureConsumer(s)
	default:
		err = refuse(pb.Code_BAD_REQUEST, "the settings have neither publishing nor subscription")
	}
	if err != nil {
		return err
	}
	s.Metric = &pb.Metric{}
	c.mu.Lock()
	c.consumer, c.topics = consumer, topics
	c.mu.Unlock()
	_ = c.announce() // its next heartbeat hears why
	return nil
}

func (c *client) configureProducer(s *pb.Settings) (topics []string, err error) {
	publishing := s.GetPublishing()
	for _, topic := range publishing.Topics {
		topics, err = append(topics, topic.GetName()), cmp.Or(err, checkTopic(topic.GetName()))
	}
	publishing.MaxBodySize, publishing.ValidateMessageType = int32(min(c.broker.Config().MessageBytesMax, math.MaxInt32)), true
	s.BackoffPolicy = exponential{Initial: 10, Max: 1000, Multiplier: 2}.policy()
	s.BackoffPolicy.MaxAttempts = sendAttempts
	return topics, err
}

func (c *client) configureConsumer(s *pb.Settings) (broker.Consumer, error) {
	subscription := s.GetSubscription()
	consumer, err := consumerOf(s.GetClientType(), subscription.GetGroup().GetName())
	for i := 0; i < len(subscription.Subscriptions) && err == nil; i++ {
		entry := subscription.Subscriptions[i]
		one := subscriptionOf(entry.GetTopic().GetName(), entry.GetExpression())
		consumer.Subscriptions, err = append(consumer.Subscriptions, one), cmp.Or(checkTopic(one.Topic), c.broker.CheckSubscription(one))
	}
	group := groupOf(c.broker, consumer.Group)
	subscription.Fifo, subscription.ReceiveBatchSize = new(group.Orderly), new(int32(broker.PopMessagesMax))
	subscription.LongPollingTimeout = durationpb.New(pollTime)
	s.BackoffPolicy = retryPolicyOf(group, c.Language)
	return consumer, err
}

func subscriptionOf(topic string, e *pb.FilterExpression) broker.Subscription {
	if e.GetType() == pb.FilterType_SQL {
		return broker.Subscription{Topic: topic, Type: filter.SQL, Expression: e.GetExpression()}
	}
	return broker.Subscription{Topic: topic, Type: "TAG", Expression: cmp.Or(e.GetExpression(), "*")}
}

// groupOf returns a group's settings, or those that its first use will give it.
func groupOf(b *broker.Broker, name string) *state.Group {
	if group, exists := b.Group(name); exists {
		return group
	}
	return new(broker.NewGroup(name))
}

// exponential is a backoff in milliseconds, as a group's retry policy has it.
type exponential struct{ Initial, Max, Multiplier float64 }

func (e exponential) policy() *pb.RetryPolicy {
	return &pb.RetryPolicy{Strategy: &pb.RetryPolicy_ExponentialBackoff{ExponentialBackoff: &pb.ExponentialBackoff{
		Initial: backoffOf(e.Initial), Max: backoffOf(e.Max), Multiplier: float32(e.Multiplier),
	}}}
}

// backoffOf keeps a step within what a change of invisibility takes, or an SDK would repeat that for ever.
func backoffOf(millis float64) *durationpb.Duration {
	return durationpb.New(time.Duration(min(max(millis, 1), float64(broker.InvisibleMax.Milliseconds()))) * time.Millisecond)
}

var defaultBackoff = []float64{1e3, 5e3, 10e3, 30e3, 60e3, 120e3, 180e3, 240e3, 300e3, 360e3, 420e3, 480e3, 540e3, 600e3, 1200e3, 1800e3, 3600e3, 7200e3}

// retryPolicyOf gives the Node.js SDK an exponential policy, which is the only kind that it reads, and the others a
// list of steps, which is the only kind that Python's does.
func retryPolicyOf(group *state.Group, language string) (policy *pb.RetryPolicy) {
	var stored struct {
		Type        string
		Exponential exponential              `json:"exponentialRetryPolicy"`
		Customized  struct{ Next []float64 } `json:"customizedRetryPolicy"`
	}
	_ = json.Unmarshal([]byte(group.RetryPolicy), &stored) // what cannot be read takes its default
	steps := stored.Customized.Next
	if len(steps) == 0 {
		steps = defaultBackoff
	}
	curve := exponential{steps[0], steps[len(steps)-1], 2}
	if e := stored.Exponential; strings.EqualFold(stored.Type, "EXPONENTIAL") {
		curve, steps = exponential{cmp.Or(e.Initial, 5e3), cmp.Or(e.Max, 7200e3), min(max(cmp.Or(e.Multiplier, 2), 1), 1e3)}, nil
		for step := curve.Initial; len(steps) < backoffStepsMax; step = min(step, curve.Max) * curve.Multiplier {
			steps = append(steps, min(step, curve.Max))
		}
	}
	if language == languageNode {
		curve.Initial, curve.Max = max(curve.Initial, 1e3), max(curve.Max, 1e3) // it reads whole seconds
		policy = curve.policy()
	} else {
		list := new(pb.CustomizedBackoff)
		for _, step := range steps {
			list.Next = append(list.Next, backoffOf(step))
		}
		policy = &pb.RetryPolicy{Strategy: &pb.RetryPolicy_CustomizedBackoff{CustomizedBackoff: list}}
	}
	retries := group.RetryMax
	if retries < 0 {
		retries = broker.NewGroup("").RetryMax
	}
	policy.MaxAttempts = min(retries, math.MaxInt32-1) + 1
	return policy
}
