package remoting

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/wire"
)

// subscriptionJSON leaves out tagsSet and codeSet: tags are matched by the text of the expression, and
// the Go client's hash codes are wrong for tags that are not ASCII.
type subscriptionJSON struct {
	Topic      string      `json:"topic"`
	Type       string      `json:"expressionType,omitempty"`
	Expression string      `json:"subString"`
	Version    flexibleInt `json:"subVersion"`
}

func (j subscriptionJSON) subscription() broker.Subscription {
	return broker.Subscription{Topic: j.Topic, Type: j.Type, Expression: j.Expression, Version: int64(j.Version)}
}

// The names of Java's enumerations, in their order.
var (
	consumeTypes  = []string{"CONSUME_ACTIVELY", "CONSUME_PASSIVELY", "CONSUME_POP"}
	messageModels = []string{"BROADCASTING", "CLUSTERING"}
	startingPoint = []string{
		"CONSUME_FROM_LAST_OFFSET", "CONSUME_FROM_LAST_OFFSET_AND_FROM_MIN_WHEN_BOOT_FIRST", "CONSUME_FROM_MIN_OFFSET",
		"CONSUME_FROM_MAX_OFFSET", "CONSUME_FROM_FIRST_OFFSET", "CONSUME_FROM_TIMESTAMP",
	}
)

// enumName reads a value of a Java enumeration, which fastjson takes as a name or as an ordinal. Anything
// else, such as the Go client's UNKNOWN, becomes the fallback, since Java's tools need a name they know.
func enumName(raw json.RawMessage, names []string, fallback string) string {
	for i, name := range names {
		if string(raw) == `"`+name+`"` || string(raw) == fmt.Sprint(i) {
			return name
		}
	}
	return fallback
}

// heartbeat answers with no fields, which tells Java to keep sending its subscriptions in full.
func (s *session) heartbeat(a *args) (answer, error) {
	var body struct {
		ClientID  string `json:"clientID"`
		Producers []struct {
			Group string `json:"groupName"`
		} `json:"producerDataSet"`
		Consumers []struct {
			Group         string             `json:"groupName"`
			Type          json.RawMessage    `json:"consumeType"`
			Model         json.RawMessage    `json:"messageModel"`
			From          json.RawMessage    `json:"consumeFromWhere"`
			Subscriptions []subscriptionJSON `json:"subscriptionDataSet"`
		} `json:"consumerDataSet"`
	}
	a.body(&body)
	a.need("clientID", body.ClientID)
	if a.err != nil {
		return answer{}, a.err
	}
	consumers := make([]broker.Consumer, len(body.Consumers))
	for i, c := range body.Consumers {
		consumers[i] = broker.Consumer{
			Group: c.Group,
			Type:  enumName(c.Type, consumeTypes, "CONSUME_PASSIVELY"),
			Model: enumName(c.Model, messageModels, "CLUSTERING"),
			From:  enumName(c.From, startingPoint, "CONSUME_FROM_LAST_OFFSET"),
		}
		for _, sub := range c.Subscriptions {
			consumers[i].Subscriptions = append(consumers[i].Subscriptions, sub.subscription())
		}
	}
	client := broker.Client{
		ID:       body.ClientID,
		Address:  s.bornHost.String(),
		Language: a.frame.Language.String(),
		Version:  int(max(a.frame.Version, 0)),
	}
	groups := make([]string, len(body.Producers))
	for i, p := range body.Producers {
		groups[i] = p.Group
	}
	return answer{}, cmp.Or(s.broker.ProducerHeartbeat(s, client, groups), s.broker.Heartbeat(s, client, consumers))
}

// MembersChanged implements broker.Peer.
func (s *session) MembersChanged(group string) {
	s.conn.Notify(wire.CodeMembersChanged, func(b *wire.Builder) { b.String("consumerGroup", group) }, nil)
}

func (s *session) unregister(a *args) (answer, error) {
	client, group := a.text("clientID"), a.optionalText("consumerGroup")
	if a.err != nil {
		return answer{}, a.err
	}
	s.broker.RemoveProducer(s, a.optionalText("producerGroup"))
	if group != "" {
		s.pops.interrupt() // else they would lease messages to a consumer that is gone
		s.broker.Leave(s, client, group)
	}
	return answer{}, nil
}

func (s *session) checkFilter(a *args) (answer, error) {
	var body struct {
		Subscription subscriptionJSON `json:"subscriptionData"`
	}
	a.body(&body)
	a.need("subscriptionData.topic", body.Subscription.Topic)
	if a.err != nil {
		return answer{}, a.err
	}
	return answer{}, s.broker.CheckSubscription(body.Subscription.subscription())
}

// membership returns the group that a request names, or refuses with the code for an empty one.
func (s *session) membership(a *args, offlineCode int32) (broker.Membership, error) {
	group := a.text("consumerGroup")
	if a.err != nil {
		return broker.Membership{}, a.err
	}
	m, ok := s.broker.Members(group)
	if !ok {
		return m, refusal{offlineCode, fmt.Sprintf("no consumer of group %q is connected", group)}
	}
	return m, nil
}

func (s *session) groupMembers(a *args) (answer, error) {
	m, err := s.membership(a, wire.SystemError)
	if err != nil {
		return answer{}, err
	}
	ids := make([]string, len(m.Clients))
	for i, c := range m.Clients {
		ids[i] = c.ID
	}
	return jsonAnswer(object{"consumerIdList": ids})
}

func connectionJSON(c broker.Client) object {
	return object{"clientId": c.ID, "clientAddr": c.Address, "language": c.Language, "version": c.Version}
}

func (s *session) groupConnections(a *args) (answer, error) {
	m, err := s.membership(a, wire.ConsumerNotOnline)
	if err != nil {
		return answer{}, err
	}
	connections := make([]object, len(m.Clients))
	for i, c := range m.Clients {
		connections[i] = connectionJSON(c)
	}
	subscriptions := object{}
	for _, sub := range m.Subscriptions {
		subscriptions[sub.Topic] = struct {
			subscriptionJSON
			Tags []string `json:"tagsSet,omitempty"` // from which the tools tell that a message was filtered out
		}{subscriptionJSON{sub.Topic, sub.Type, sub.Expression, flexibleInt(sub.Version)}, sub.Tags()}
	}
	return jsonAnswer(object{
		"connectionSet":     connections,
		"subscriptionTable": subscriptions,
		"consumeType":       m.Type,
		"messageModel":      m.Model,
		"consumeFromWhere":  m.From,
	})
}
