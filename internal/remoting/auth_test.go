package remoting_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

const (
	createUser, updateUser, deleteUser, getUser, listUsers = 3001, 3002, 3003, 3004, 3005
	createRules, deleteRules, getRules, listRules          = 3006, 3008, 3009, 3010
)

var (
	root = auth.Credentials{Name: "root", Password: "root's password"}
	app  = auth.Credentials{Name: "app", Password: "hunter2"}
)

func locked(c *config.Config) {
	c.Auth = auth.Settings{Authentication: true, Authorization: true, First: root}
}

func as(t *testing.T, n *nodetest.Node, user auth.Credentials) *client {
	c := connect(t, n)
	c.SignAs(user)
	return c
}

// furnish creates the topics orders and secrets, and the user app, who has no rules.
func furnish(t *testing.T, n *nodetest.Node) (admin, user *client) {
	admin = as(t, n, root)
	admin.ok(wire.CodePutTopic, topicFields("orders", nil), "")
	admin.ok(wire.CodePutTopic, topicFields("secrets", nil), "")
	admin.ok(createUser, nil, `{"username":"app","password":"hunter2"}`)
	return admin, as(t, n, app)
}

// rule gives app one rule.
func (c *client) rule(decision, action, resource string, sources ...string) {
	c.t.Helper()
	c.ok(createRules, nil, fmt.Sprintf(`{"subject":"User:app","policies":[{"entries":[{"resource":%q,"actions":[%q],"sourceIps":[%q],"decision":%q}]}]}`,
		resource, action, strings.Join(sources, ""), decision))
}

func (c *client) denied(what string, code int32, f fields, body string) {
	c.t.Helper()
	c.expect(wire.NoPermission, what, code, f, body)
}

func TestEveryServedCodeIsInTheTable(t *testing.T) {
	n := nodetest.Start(t, nil)
	for address, table := range map[string]map[int32]auth.Permission{n.Broker: auth.BrokerCodes, n.NameService: auth.NameCodes} {
		c := &client{t: t, Client: wire.NewClient(dial(t, address), nil)}
		answers := map[int32]<-chan wire.Response{}
		for _, span := range [][2]int32{{0, 5000}, {200_000, 201_000}} {
			for code := span[0]; code < span[1]; code++ {
				if _, listed := table[code]; !listed {
					answers[code] = c.begin(code, nil, "")
				}
			}
		}
		for code, answer := range answers {
			if got := <-answer; got.Code != wire.NotSupported {
				t.Errorf("request %d has no row in the table of permissions, and is answered with %d %q", code, got.Code, got.Remark)
			}
		}
		_ = c.Close()
	}
}

func TestEveryCodeIsRefusedWithoutRights(t *testing.T) {
	admin, user := furnish(t, nodetest.Start(t, locked))
	sent := admin.send("a", "one")
	names := queueFields(fields{
		"group": "billing", "groupName": "billing", "msgId": sent.Fields["msgId"], "offset": addressOf(t, sent), "commitLogOffset": addressOf(t, sent),
	})
	for address, table := range map[string]map[int32]auth.Permission{admin.node.Broker: auth.BrokerCodes, admin.node.NameService: auth.NameCodes} {
		for who, why := range map[auth.Credentials]string{
			{}: "needs credentials", {Name: "root", Password: "guess"}: "password is wrong", {Name: "nobody"}: "password is wrong", app: "permission denied",
		} {
			c := &client{t: t, Client: wire.NewClient(dial(t, address), nil)}
			c.SignAs(who)
			for code, row := range table {
				if row.Who != auth.Anybody {
					c.denied(why, code, names, `{"consumerDataSet":[{"groupName":"billing"}]}`)
				}
			}
			_ = c.Close()
		}
	}
	user.expect(wire.NotSupported, "not supported", 4999, nil, "")
	equal(t, "messages stored", admin.stored(), "1")
}

func TestNamesAreCheckedWhereverARequestHasThem(t *testing.T) {
	admin, user := furnish(t, nodetest.Start(t, locked))
	admin.rule("Allow", "All", "Topic:ord*")
	admin.rule("Allow", "Sub", "Group:billing")
	own := user.sendWith("mine", "KEYS", "k")
	secret := admin.ok(wire.CodeSendCompact, sendFields(fields{"b": "secrets", "i": properties("KEYS", "k")}), "theirs")
	half := admin.ok(wire.CodeSendCompact, sendFields(fields{"b": "secrets", "f": "4", "i": properties("TRAN_MSG", "true", "PGROUP", "producers")}), "half")

	user.ok(wire.CodeMessageByID, fields{"offset": addressOf(t, own)}, "")
	user.denied("Topic:secrets", wire.CodeMessageByID, fields{"offset": addressOf(t, secret), "topic": "orders"}, "")
	user.expect(wire.SystemError, "no retained message", wire.CodeMessageByID, fields{"offset": "1"}, "")
	byKey := fields{"topic": "orders", "key": "k", "maxNum": "32", "beginTimestamp": "0", "endTimestamp": "9000000000000"}
	equal(t, "messages with the key", len(messages(t, user.ok(wire.CodeMessagesByKey, byKey, ""))), 1)
	back := fields{"group": "billing", "offset": addressOf(t, own), "delayLevel": "-1", "originTopic": "orders"}
	user.ok(wire.CodeSendBack, back, "")
	user.denied("Topic:secrets", wire.CodeSendBack, with(back, fields{"offset": addressOf(t, secret)}), "")
	user.denied("Group:other", wire.CodeSendBack, with(back, fields{"group": "other"}), "")
	user.denied("Topic:secrets", wire.CodeEndTransaction, fields{
		"topic": "orders", "producerGroup": "producers", "commitLogOffset": addressOf(t, half), "tranStateTableOffset": "0", "commitOrRollback": "8",
	}, "")

	user.denied("Topic:secrets", wire.CodeSend, sendFields(fields{"topic": "secrets"}), "x")
	user.denied("Topic:secrets", wire.CodeSend, sendFields(fields{"b": "secrets", "topic": "orders"}), "x")
	user.denied("Topic:fresh", wire.CodeSendCompact, sendFields(fields{"b": "fresh"}), "x")
	admin.expect(wire.TopicNotExist, "", wire.CodeTopicConfig, fields{"topic": "fresh"}, "")
	user.ok(wire.CodeSendCompact, sendFields(fields{"b": "orders2"}), "auto-created")

	user.heartbeat("one", "*")
	user.ok(wire.CodeSendCompact, sendFields(fields{"b": "%RETRY%billing"}), "again")
	user.denied("Group:other", wire.CodeSendCompact, sendFields(fields{"b": "%RETRY%other"}), "x")
	user.denied("Group:other", wire.CodePull, pullFields(0, fields{"topic": "%RETRY%other"}), "")
	user.denied("Topic:secrets", wire.CodePull, pullFields(0, fields{"topic": "%RETRY%billing+secrets"}), "")
	user.denied("Topic:%DLQ%billing", wire.CodePull, pullFields(0, fields{"topic": "%DLQ%billing"}), "")
	user.denied("Topic:secrets", wire.CodeAck, queueFields(fields{"topic": "%RETRY%billing_secrets"}), "")
	for code, body := range map[int32]string{
		wire.CodeAckBatch:   `{"acks":[{"c":"billing","t":"orders"},{"c":"billing","t":"%RETRY%billing_secrets"}]}`,
		wire.CodeLockQueues: `{"consumerGroup":"billing","clientId":"one","mqSet":[{"topic":"orders"},{"TOPIC":"secrets"}]}`,
		wire.CodeHeartbeat:  `{"clientID":"one","consumerDataSet":[{"groupName":"billing","subscriptionDataSet":[{"topic":"secrets"}]}]}`,
		wire.CodeAssignment: `{"consumerGroup":"billing","clientId":"one","topic":"secrets"}`,
	} {
		user.denied("Topic:secrets", code, nil, body)
	}
	user.ok(wire.CodeHeartbeat, nil, `{"clientID":"one","producerDataSet":[{"groupName":"any"}]}`)
}

func TestChangesReachOpenConnections(t *testing.T) {
	admin, user := furnish(t, nodetest.Start(t, locked))
	admin.rule("Allow", "All", "*")
	user.ok(wire.CodePutGroup, nil, `{"groupName":"poppers"}`)
	pull := user.hold(0, nil)
	pop := user.begin(wire.CodePop, queueFields(fields{
		"consumerGroup": "poppers", "maxMsgNums": "1", "invisibleTime": "60000", "pollTime": "60000", "initMode": "0",
	}), "")
	user.stored()
	admin.rule("Deny", "Sub", "Topic:orders")
	user.send("a", "after the change")
	for _, got := range []wire.Response{receive(t, pull), receive(t, pop)} {
		if got.Code != wire.NoPermission || len(got.Body) > 0 {
			t.Errorf("a request that was waiting got %d %q with %d bytes", got.Code, got.Remark, len(got.Body))
		}
	}
	admin.ok(updateUser, nil, `{"username":"app","userStatus":"disable"}`)
	user.denied("is disabled", wire.CodeSendCompact, sendFields(nil), "x")
	admin.ok(updateUser, nil, `{"username":"app","userStatus":"enable","password":"hunter3"}`)
	user.denied("password is wrong", wire.CodeSendCompact, sendFields(nil), "x")
	user.SignAs(auth.Credentials{Name: "app", Password: "hunter3"})
	user.send("a", "back again")
	admin.ok(deleteUser, fields{"username": "app"}, "")
	user.denied("user is unknown", wire.CodeSendCompact, sendFields(nil), "x")
}

func TestForgeriesAmongPipelinedSendsAreRefusedOneByOne(t *testing.T) {
	const sends = 300
	admin, _ := furnish(t, nodetest.Start(t, locked))
	forged := func(i int32) bool { return i == 150 || i == 205 }
	conn, signer := dial(t, admin.node.Broker), wire.NewSigner(root)
	var requests []byte
	for i := range int32(sends) {
		send := wire.Request{Code: wire.CodeSendCompact, Encoding: wire.Encoding(i % 2), Fields: sendFields(nil), Body: make([]byte, 500+i)}
		if requests = signer.Sign(send.Append(requests, i, 0), len(requests)); forged(i) {
			requests[len(requests)-1]++
		}
	}
	go func() { _, _ = conn.Write(requests) }() // the replies tell how much arrived
	_ = conn.SetDeadline(time.Now().Add(patience))
	for range sends {
		var reply wire.Frame
		data := make([]byte, 4, 1024)
		_, err := io.ReadFull(conn, data)
		if data = data[:4+binary.BigEndian.Uint32(data)]; err == nil {
			_, err = io.ReadFull(conn, data[4:])
		}
		if err = errors.Join(err, reply.Decode(data)); err != nil || (reply.Code == wire.Success) == forged(reply.Opaque) {
			t.Fatalf("send %d: code %d, %v", reply.Opaque, reply.Code, err)
		}
	}
	equal(t, "stored", admin.stored(), fmt.Sprint(sends-2))
}

func TestOnlyAPublisherOfItsTopicIsShownAHalfMessage(t *testing.T) {
	admin, user := furnish(t, nodetest.Start(t, func(c *config.Config) { locked(c); c.FirstCheckAfter, c.CheckInterval = 0, 10*time.Millisecond }))
	user.ok(wire.CodeHeartbeat, nil, `{"clientID":"one","producerDataSet":[{"groupName":"producers"}]}`)
	admin.ok(wire.CodeSendCompact, sendFields(fields{"f": "4", "i": properties("TRAN_MSG", "true", "PGROUP", "producers")}), "half")
	for range 3 { // checks go to each producer in turn
		equal(t, "the broker's request", receive(t, admin.notices).Code, wire.CodeCheckTransaction)
	}
	user.ok(wire.CodeUnregister, fields{"clientID": "one"}, "")
	equal(t, "checks that the other user got", len(user.notices), 0)
}

func TestRepliesAreNeitherForgedNorTakenByAnotherUser(t *testing.T) {
	admin, user := furnish(t, nodetest.Start(t, locked))
	admin.rule("Allow", "Pub", "Topic:orders")
	asker := requester(t, admin.node)
	asker.SignAs(root)
	asker.produceAs("asker")
	user.denied("Topic:"+replyTopic, wire.CodeSendReplyCompact, with(replyFields("asker"), fields{"b": "orders"}), "forged")

	user.produceAs("asker")
	admin.ok(wire.CodeSendReplyCompact, replyFields("asker"), "pong")
	equal(t, "the first reply", string(receive(t, asker.notices).Body), "pong")

	reconnected := requester(t, admin.node)
	reconnected.SignAs(root)
	reconnected.produceAs("asker")
	admin.rule("Allow", "Pub", "Topic:"+replyTopic)
	user.ok(wire.CodeSendReplyCompact, replyFields("asker"), "again")
	equal(t, "the next reply", string(receive(t, reconnected.notices).Body), "again")
}

func TestUsersAreManagedAndOutliveARestart(t *testing.T) {
	n := nodetest.Start(t, locked)
	admin, _ := furnish(t, n)
	admin.rule("allow", "pub", "topic:orders", "127.0.0.9/8")
	admin.rule("Deny", "All", "Group:*")
	for want, body := range map[string]string{
		"exists already": `{"username":"app","password":"x"}`, "password is missing": `{"username":"b"}`, "only ASCII": `{"username":"a:b","password":"x"}`,
		"Normal or Super": `{"username":"b","password":"x","userType":"Admin"}`, "cannot be one": `{"username":"b","password":"******"}`,
	} {
		admin.expect(wire.InvalidParameter, want, createUser, nil, body)
	}
	admin.denied("named in the broker's settings", deleteUser, fields{"username": "root"}, "")
	admin.denied("last super user", updateUser, nil, `{"username":"root","userType":"Normal"}`)
	admin.denied("last super user", updateUser, nil, `{"username":"root","userStatus":"disable"}`)
	admin.ok(updateUser, nil, `{"username":"root","password":"forgotten"}`)

	n.Stop()
	rescuer := auth.Credentials{Name: "rescuer", Password: "new"}
	n.Config.Auth.First = rescuer
	n.Restart()
	as(t, n, root).denied("password is wrong", listUsers, nil, "")
	as(t, n, app).send("a", "still allowed")
	admin = as(t, n, rescuer)
	equal(t, "the users", string(admin.ok(listUsers, fields{"filter": "pp"}, "").Body), `[{"username":"app","password":"******","userType":"Normal","userStatus":"enable"}]`)
	admin.ok(deleteRules, fields{"subject": "User:app", "resource": "Group:*"}, "")
	rules := `{"subject":"User:app","policies":[{"policyType":"Custom","entries":[{"resource":"Topic:orders","actions":["Pub"],"sourceIps":["127.0.0.0/8"],"decision":"Allow"}]}]}`
	equal(t, "app's rules", string(admin.ok(getRules, fields{"subject": "User:app"}, "").Body), rules)
	equal(t, "all rules", string(admin.ok(listRules, nil, "").Body), "["+rules+"]")
	admin.ok(deleteUser, fields{"username": "root"}, "")
	equal(t, "a deleted user", string(admin.ok(getUser, fields{"username": "root"}, "").Body), "")
}

func TestFollowersPassOnTheClientsAddress(t *testing.T) {
	g := nodetest.StartGroup(t, 3, locked)
	leader, followers := g.Leader(), g.Followers()
	admin, _ := furnish(t, leader)
	admin.rule("Allow", "Pub", "Topic:orders", "127.0.0.7")
	as(t, followers[0], app).denied("from 127.0.0.1", wire.CodeSendCompact, sendFields(nil), "x")
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 7)}}).Dial("tcp", followers[0].Broker)
	if err != nil {
		t.Skipf("this machine has one loopback address: %v", err)
	}
	user := &client{t: t, Client: wire.NewClient(conn, nil)}
	defer user.Close()
	user.SignAs(app)
	user.send("a", "through a follower")
	leader.Stop()
	eventually(t, "a send to the next leader", func() bool {
		got := user.call(wire.Request{Code: wire.CodeSendCompact, Fields: sendFields(nil), Body: []byte("x")})
		if got.Code == wire.NoPermission {
			t.Fatalf("refused after the failover: %s", got.Remark)
		}
		return got.Code == wire.Success
	})
}
