package namesrv_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

const (
	register, unregister, registerTopic, checkVersion, keepAlive = 103, 104, 217, 322, 904
	// Nothing dials these: they only appear in routes.
	addressOne, addressTwo = "127.0.0.1:1", "127.0.0.1:2"
)

var asGroup = fields{"varveVersion": "1", "varveGroup": "7"}

func version(state int) string {
	return fmt.Sprintf(`{"counter":1,"stateVersion":%d,"timestamp":5}`, state)
}

func table(state int, topics ...string) string {
	var entries []string
	for _, name := range topics {
		entries = append(entries, fmt.Sprintf(`%q:{"topicName":%[1]q,"readQueueNums":2,"writeQueueNums":2,"perm":6,"attributes":{}}`, name))
	}
	return `{"filterServerList":[],"topicConfigSerializeWrapper":{"dataVersion":` + version(state) +
		`,"topicConfigTable":{` + strings.Join(entries, ",") + `}}}`
}

// guest plays the broker "other" on one connection.
type guest struct {
	*wire.Client
	t *testing.T
}

func newGuest(t *testing.T, n *nodetest.Node) guest {
	g := guest{wire.NewClient(dial(t, n.NameService), nil), t}
	t.Cleanup(func() { _ = g.Close() })
	return g
}

func (g guest) tell(want, code int32, body string, changes ...fields) wire.Response {
	g.t.Helper()
	f := fields{"clusterName": "DefaultCluster", "brokerName": "other", "brokerAddr": addressOne, "brokerId": "0", "haServerAddr": "127.0.0.1:3"}
	for _, change := range changes {
		maps.Copy(f, change)
	}
	answer, err := g.Call(g.t.Context(), wire.Request{Code: code, Fields: f, Body: []byte(body)})
	if err != nil || answer.Code != want {
		g.t.Fatalf("request %d with %v: got %d %q, %v; want %d", code, changes, answer.Code, answer.Remark, err, want)
	}
	return answer
}

func TestJavaBrokersAreInTheRoutesWhileConnected(t *testing.T) {
	n, names, _ := start(t, nil)
	master, slave := newGuest(t, n), newGuest(t, n)
	requireContains(t, master.tell(wire.Success, checkVersion, version(0)).Fields["changed"], "true")
	master.tell(wire.SystemError, register, table(0, "added"))
	master.tell(wire.Success, register, table(0, "orders", "theirs"))
	requireContains(t, master.tell(wire.Success, checkVersion, version(0)).Fields["changed"], "false")
	master.tell(wire.Success, keepAlive, "")
	master.tell(wire.Success, register, table(0, "added"))
	master.tell(wire.Success, registerTopic, `{"queueDatas":[{"brokerName":"other","perm":6,"readQueueNums":2,"writeQueueNums":2}]}`, fields{"topic": "single"})
	for _, topic := range []string{"theirs", "added", "single"} {
		awaitRoute(t, []*nodetest.Node{n}, topic, part{"other", addressOne, 6})
	}
	answer := slave.tell(wire.Success, register, table(0, "stale", "staler"), fields{"brokerId": "1", "brokerAddr": addressTwo})
	requireContains(t, answer.Fields["masterAddr"]+" "+answer.Fields["haServerAddr"], addressOne+" 127.0.0.1:3")
	requireContains(t, names(wire.Success, wire.CodeClusterInfo, nil),
		`"other":{"brokerAddrs":{0:"127.0.0.1:1",1:"127.0.0.1:2"},"brokerName":"other","cluster":"DefaultCluster"}},`+
			`"clusterAddrTable":{"DefaultCluster":["broker-a","other"]}}`)
	names(wire.Success, wire.CodeDeleteRoute, fields{"topic": "added", "clusterName": "DefaultCluster"})
	names(wire.Success, wire.CodeDeleteRoute, fields{"topic": "single", "clusterName": "another"})
	requireContains(t, names(wire.Success, wire.CodeTopicList, nil), `"TBW102","broker-a","orders","single","theirs"]`)

	slave.tell(wire.Success, unregister, "", fields{"brokerId": "1", "brokerAddr": addressTwo})
	awaitRoute(t, []*nodetest.Node{n}, "theirs", part{"other", addressOne, 6})
	must(t, master.Close())
	nodetest.Await(t, "the route to go", func() bool { return askRoute(t, n, "theirs").Code == wire.TopicNotExist })
}

func TestDeposedLeaderCannotTakeOrRemoveItsGroupsRoute(t *testing.T) {
	n, names, _ := start(t, nil)
	deposed, leader := newGuest(t, n), newGuest(t, n)
	deposed.tell(wire.Success, register, table(3, "theirs", "deleted"), asGroup)
	leader.tell(wire.Success, register, table(5, "theirs"), asGroup, fields{"brokerAddr": addressTwo})
	deposed.tell(wire.Success, register, table(3, "theirs", "deleted"), asGroup)
	deposed.tell(wire.Success, unregister, "", asGroup, fields{"varveState": "3"})
	requireContains(t, deposed.tell(wire.NoPermission, register, table(9), asGroup, fields{"varveGroup": "8"}).Remark, "two different brokers")
	deposed.tell(wire.NoPermission, register, table(9))
	requireContains(t, names(wire.Success, wire.CodeRoute, fields{"topic": "theirs"}), routeOf(part{"other", addressTwo, 6}))
	names(wire.TopicNotExist, wire.CodeRoute, fields{"topic": "deleted"})

	leader.tell(wire.Success, unregister, "", asGroup, fields{"varveState": "5"})
	names(wire.TopicNotExist, wire.CodeRoute, fields{"topic": "theirs"})
}

func TestBadRegistrationsAreRefusedWithTheCause(t *testing.T) {
	n, names, _ := start(t, nil)
	g, good := newGuest(t, n), table(0, "a", "b")
	for cause, change := range map[string]fields{
		"clusterName":            {"clusterName": ""},
		"brokerName":             {"brokerName": "two words"},
		"brokerAddr":             {"brokerAddr": `a",1:"b:1`},
		"haServerAddr":           {"haServerAddr": "127.0.0.1:0"},
		"brokerId":               {"brokerId": "-1"},
		"heartbeatTimeoutMillis": {"heartbeatTimeoutMillis": "soon"},
		"bodyCrc32":              {"bodyCrc32": "1"},
		"version \"2\"":          {"varveVersion": "2"},
		"varveGroup":             {"varveVersion": "1"},
		"at most 18":             {"varveVersion": "1", "varveGroup": "7", "varveNameServices": strings.Repeat(n.NameService+";", 19)},
		"host:port":              {"varveVersion": "1", "varveGroup": "7", "varveNameServices": "no port"},
	} {
		requireContains(t, g.tell(wire.InvalidParameter, register, good, change).Remark, cause)
	}
	for cause, body := range map[string]string{
		"cannot be read": good[:40],
		"topic name":     table(0, "a", "b\n"),
		"65536 queues":   strings.Replace(good, `"readQueueNums":2`, `"readQueueNums":2000000000`, 1),
	} {
		requireContains(t, g.tell(wire.InvalidParameter, register, body).Remark, cause)
	}
	g.tell(wire.NotSupported, register, good, fields{"compressed": "true"})
	g.tell(wire.InvalidParameter, checkVersion, "[]")
	g.tell(wire.SystemError, registerTopic, `{"queueDatas":[{"brokerName":"other"}]}`, fields{"topic": "a"})
	g.tell(wire.NoPermission, register, good, fields{"brokerName": "broker-a"})
	names(wire.TopicNotExist, wire.CodeRoute, fields{"topic": "a"})
}

func TestASilentJavaBrokerLeavesAfterTwoMinutesWhateverItAsksFor(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, nil)
		java := guest{wire.NewClient(n.Connect(n.NameService), nil), t}
		listed := func() bool {
			return strings.Contains(string(java.tell(wire.Success, wire.CodeClusterInfo, "").Body), `"other"`)
		}
		for _, asked := range []fields{nil, {"heartbeatTimeoutMillis": "120001"}} {
			java.tell(wire.Success, register, table(0, "theirs", "more"), asked)
			if time.Sleep(2*time.Minute - time.Millisecond); !listed() {
				t.Errorf("with %v it has left early", asked)
			}
			if time.Sleep(time.Millisecond); listed() {
				t.Errorf("with %v it stays", asked)
			}
		}
	})
}
