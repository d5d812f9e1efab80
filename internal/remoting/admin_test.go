package remoting_test

import (
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/wire"
)

func TestTopicIsChangedListedAndDeleted(t *testing.T) {
	c := start(t, nil)
	name := fields{"topic": "orders"}
	c.ok(wire.CodePutTopic, topicFields("orders", fields{"attributes": "+message.type=NORMAL,+cleanup.policy=DELETE"}), "")
	c.ok(wire.CodePutTopic, topicFields("orders", fields{"attributes": "-cleanup.policy", "readQueueNums": "3", "order": "true"}), "")
	const want = `{"attributes":{"message.type":"NORMAL"},"order":true,"perm":6,"readQueueNums":3,` +
		`"topicFilterType":"SINGLE_TAG","topicName":"orders","topicSysFlag":0,"writeQueueNums":2}`
	equal(t, "config", at(t, c.ok(wire.CodeTopicConfig, name, "")), want)
	equal(t, "listing", at(t, c.ok(wire.CodeAllTopics, nil, ""), "topicConfigTable", "orders"), want)

	c.send("red", "x")
	stats := c.ok(wire.CodeTopicStats, name, "")
	equal(t, "written queue", at(t, stats, "offsetTable", "orders/0", "maxOffset"), "1")
	equal(t, "empty queue", at(t, stats, "offsetTable", "orders/2"), `{"lastUpdateTimestamp":0,"maxOffset":0,"minOffset":0}`)
	c.ok(wire.CodeTopicStats, fields{"topic": "TBW102"}, "")

	c.ok(wire.CodeDeleteTopic, name, "")
	c.ok(wire.CodeDeleteTopic, name, "")
	c.expect(wire.TopicNotExist, "orders", wire.CodeTopicConfig, name, "")
	c.expect(wire.TopicNotExist, "orders", wire.CodeTopicStats, name, "")
}

func TestGroupIsChangedListedAndDeleted(t *testing.T) {
	c := start(t, nil)
	name := fields{"group": "billing"}
	c.ok(wire.CodePutGroup, nil, `{"groupName":"billing","groupRetryPolicy":null,"attributes":{"+a":"1","+b":"2"}}`)
	c.ok(wire.CodePutGroup, nil, `{"groupName":"billing","consumeEnable":false,"groupRetryPolicy":{"type":"EXPONENTIAL"},"attributes":{"-a":""}}`)
	got := c.ok(wire.CodeGroupConfig, name, "")
	equal(t, "default", at(t, got, "retryMaxTimes"), "16")
	equal(t, "policy", at(t, got, "groupRetryPolicy"), `{"type":"EXPONENTIAL"}`)
	equal(t, "attributes", at(t, got, "attributes"), `{"b":"2"}`)
	equal(t, "listing", at(t, c.ok(wire.CodeAllGroups, nil, ""), "subscriptionGroupTable", "billing"), at(t, got))
	equal(t, "total", c.ok(wire.CodeAllGroups, nil, "").Fields["totalGroupNum"], "1")
	c.expect(wire.NoPermission, "billing", wire.CodePull, pullFields(0, nil), "")

	c.ok(wire.CodeDeleteGroup, fields{"groupName": "billing", "cleanOffset": "true"}, "")
	c.expect(wire.GroupNotExist, "billing", wire.CodeGroupConfig, name, "")
}

func TestEmptyRequestsAreToldWhatIsMissing(t *testing.T) {
	c := start(t, nil)
	for missing, codes := range map[string][]int32{
		"field topic is missing":         {10, 17, 29, 30, 31, 32, 202, 215, 300, 310, 320, 351},
		"field consumerGroup is missing": {11, 14, 15, 38, 203, 208, 361},
		"field group is missing":         {222, 352},
		"field groupName is missing":     {207},
		"field offset is missing":        {33},
		"field clientID is missing":      {35},
		"body is not the JSON expected":  {34, 41, 42, 46, 200},
	} {
		for _, code := range codes {
			c.expect(wire.InvalidParameter, missing, code, nil, "")
		}
	}
}

func TestMalformedAdminRequestsChangeNothing(t *testing.T) {
	c := start(t, nil)
	before := at(t, c.ok(wire.CodeAllTopics, nil, "")) + at(t, c.ok(wire.CodeAllGroups, nil, ""))
	for _, bad := range []struct {
		code         int32
		fields       fields
		body, remark string
	}{
		{wire.CodePutTopic, topicFields("a/b", nil), "", "a/b"},
		{wire.CodePutTopic, topicFields("t", fields{"readQueueNums": "2147483647"}), "", "queue"},
		{wire.CodePutTopic, topicFields("t", fields{"attributes": "key=value"}), "", "field attributes"},
		{wire.CodePutTopic, topicFields("t", fields{"topicFilterType": "ANY"}), "", "field topicFilterType"},
		{wire.CodePutGroup, nil, `{"groupName":"g","groupRetryPolicy":7}`, "field groupRetryPolicy"},
		{wire.CodePutGroup, nil, `{"groupName":"g","brokerId":1}`, "field brokerId (-i)"},
		{wire.CodePutGroup, nil, `{"groupName":"g","whichBrokerWhenConsumeSlowly":2}`, "field whichBrokerWhenConsumeSlowly (-w)"},
		{wire.CodePutGroup, nil, `{"groupName":"g","retryMaxTimes":"many"}`, "retryMaxTimes"},
		{wire.CodePutGroup, nil, `{"groupName":"` + strings.Repeat("g", 70_000) + `"}`, "limit of 65536"},
		{wire.CodeHeartbeat, nil, `{}`, "field clientID"},
		{wire.CodeHeartbeat, nil, `{"consumerDataSet":[` + strings.Repeat("{},", 70_000) + `{}]}`, "more than 65536 objects"},
		{wire.CodeHeartbeat, nil, strings.Repeat(" ", 5<<20), "limit of 4194304"},
		{wire.CodeLockQueues, nil, `{"consumerGroup":"g"}`, "field clientId"},
	} {
		c.expect(wire.InvalidParameter, bad.remark, bad.code, bad.fields, bad.body)
	}
	equal(t, "topics and groups", at(t, c.ok(wire.CodeAllTopics, nil, ""))+at(t, c.ok(wire.CodeAllGroups, nil, "")), before)
}

func TestUnsupportedRequestsAreRefusedByName(t *testing.T) {
	c := start(t, nil)
	for code, feature := range map[int32]string{
		200052: "peeking", 200054: "without popping", 321: "raw index",
		105: "namesrvListenPort", -1: "request code -1",
	} {
		c.expect(wire.NotSupported, feature, code, nil, "")
	}
}

func TestMoreRequestsThanALaneHoldsAreAllAnswered(t *testing.T) {
	c := start(t, nil)
	var replies []<-chan wire.Response
	for range 2000 {
		replies = append(replies, c.begin(wire.CodeTopicStats, queueFields(nil), ""), c.begin(wire.CodeMinOffset, queueFields(nil), ""))
	}
	for _, reply := range replies {
		equal(t, "code", receive(t, reply).Code, wire.Success)
	}
}
