package interop

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/test/interop/driver"
)

// tour takes one version of mqadmin through all its commands.
type tour struct {
	*scenario
	nodes   []*broker
	dir     string
	untried []string
}

// These commands are not part of the tour.
var (
	accessCommands = strings.Fields("createUser updateUser deleteUser getUser listUser createAcl updateAcl deleteAcl getAcl listAcl")
	// These read RocketMQ's files and dial nothing.
	silentCommands = strings.Fields("dumpCompactionLog exportMetadataInRocksDB")
	// Other tests have these.
	keyCommands = strings.Fields("queryMsgByKey queryMsgTraceById setConsumeMode startMonitoring")
)

func TestEveryMqadminCommandWorksOrIsRefused(t *testing.T) {
	t.Parallel()
	for _, version := range []*client{java4, java5} {
		t.Run(version.name, func(t *testing.T) {
			t.Parallel()
			x := &tour{nodes: []*broker{ownBroker(t, "--fileReservedTime=48")}, dir: t.TempDir()}
			x.scenario = newScenario(t, version, x.nodes[0])
			x.topic, x.group = "orders", "billing"
			if err := toolOf[version].call(toolHandle, "commands", driver.Args{}, &x.untried); err != nil {
				t.Fatal(err)
			}
			x.topics()
			x.groups()
			x.traffic()
			x.copies()
			x.refusals()
			x.deletions()
			x.settings()
			for _, command := range x.untried {
				if !slices.Contains(slices.Concat(accessCommands, silentCommands, keyCommands), command) {
					t.Errorf("%s was not tried", command)
				}
			}
		})
	}
}

func (x *tour) expand(text string) string {
	return strings.NewReplacer("CLUSTERING", "CLUSTERING", "CLUSTER", "DefaultCluster", "BROKER", x.nodes[0].address, "NAMES", x.nodes[0].nameServer, "DIR", x.dir).Replace(text)
}

// try runs a command line against every node's name service.
func (x *tour) try(line, endAt string) string {
	x.Helper()
	var names []string
	for _, node := range x.nodes {
		names = append(names, node.nameServer)
	}
	words := slices.Insert(strings.Fields(x.expand(line)), 1, "-n", strings.Join(names, ";"))
	x.untried = slices.DeleteFunc(x.untried, func(command string) bool { return command == words[0] })
	return x.runTool(x.client, driver.Args{Words: words, EndAt: endAt})
}

var stackTrace = regexp.MustCompile(`(?m)^\tat `)

// run requires that a command prints no stack trace, and a line like each of the rows.
func (x *tour) run(line string, rows ...string) string {
	x.Helper()
	output := x.try(line, "")
	if stackTrace.MatchString(output) {
		x.Errorf("mqadmin %s:\n%s", line, output)
	}
	x.has(output, rows...)
	return output
}

func (x *tour) has(output string, rows ...string) {
	x.Helper()
	for _, row := range rows {
		if err := findRow(output, "%s", x.expand(row)); err != nil {
			x.Error(err)
		}
	}
}

func (x *tour) lacks(output, text string) {
	x.Helper()
	if strings.Contains(output, text) {
		x.Errorf("mqadmin printed %q:\n%s", text, output)
	}
}

func (x *tour) knows(command string) bool { return slices.Contains(x.untried, command) }

func (x *tour) write(name, content string) {
	if err := os.WriteFile(filepath.Join(x.dir, name), []byte(content), 0o644); err != nil {
		x.Fatal(err)
	}
}

// read returns a file that the tool wrote, without its white space.
func (x *tour) read(path string) string {
	content, err := os.ReadFile(x.expand(path))
	if err != nil {
		x.Error(err)
	}
	return strings.Join(strings.Fields(string(content)), "")
}

func (x *tour) topics() {
	x.run("updateTopic -c CLUSTER -t orders -r 4 -w 4", `create topic to BROKER success\.`)
	x.run("updateTopic -c CLUSTER -t ordered -r 2 -w 2 -o true", `set cluster orderConf\. isOrder=true, orderConf=\[broker-a:2\].*`)
	x.run("updateTopic -b BROKER -t ordered -r 3 -w 3 -o true", `set broker orderConf\. isOrder=true, orderConf=\[broker-a:3\].*`)
	x.run("updateOrderConf -t ordered -m get", `get orderConf success.*\[broker-a:3\]`)
	x.run("updateTopicPerm -c CLUSTER -t ordered -p 4", `update topic perm from 6 to 4 in BROKER success\.`)
	x.run("topicRoute -t ordered", `\s*"perm": ?4,`)
	x.run("topicRoute -t orders -l", `DefaultCluster +broker-a +\{0=BROKER\} +4 +4 +6`)
	x.run("topicClusterList -t orders", `DefaultCluster`)
	x.run("allocateMQ -t orders -i 127.0.0.1,127.0.0.2", `.*"127\.0\.0\.2":\[\{[^\]]*"queueId":\d[^\]]*"queueId":\d[^\]]*\].*`)
	if x.knows("updateTopicList") {
		x.write("topics.json", `[{"topicName":"listed","readQueueNums":5,"writeQueueNums":5,"attributes":{"+message.type":"FIFO"}},{"topicName":"too"}]`)
		x.run("updateTopicList -b BROKER -f DIR/topics.json", `submit batch of topic config to BROKER success.*`)
		x.run("topicStatus -t listed", `broker-a +4 +0 +0`)
	}
	x.run("topicList", "orders", "ordered")
}

func (x *tour) groups() {
	x.run("updateSubGroup -c CLUSTER -g billing -r 5 -d false -i 0 -w 0", `create subscription group to BROKER success\.`)
	x.run("getConsumerConfig -g billing", `=+DefaultCluster:broker-a=+`, `retryMaxTimes += +5`, `consumeBroadcastEnable += +false`,
		`whichBrokerWhenConsumeSlowly += +0`)
	if x.knows("updateSubGroupList") {
		x.write("groups.json", `[{"groupName":"listed","retryMaxTimes":7},{"groupName":"too"}]`)
		x.run("updateSubGroupList -b BROKER -f DIR/groups.json", `submit batch of group config to BROKER success.*`)
		x.run("getConsumerConfig -g listed", `retryMaxTimes += +7`)
	}
	x.run("exportMetadata -c CLUSTER -f DIR", `export DIR/metadata.json success`)
	exported := x.read("DIR/metadata.json")
	x.has(exported, `.*"groupName":"billing"[^}]*.*"retryMaxTimes":5.*`, `.*"topicName":"orders".*`)
	x.lacks(exported, "TBW102")
}

// copies leaves a user, which copyUser is then refused.
func (x *tour) copies() {
	if x.knows("copyAcl") {
		x.run("createUser -b BROKER -u app -p app-secret")
		x.run("createAcl -b BROKER -s User:app -r Topic:orders -a Pub -d Allow")
		x.run("copyAcl -f BROKER -t BROKER", `copy acl of User:app from BROKER to BROKER success\.`)
	}
}

func (x *tour) deletions() {
	x.run("deleteSubGroup -c CLUSTER -g billing", `delete subscription group \[billing\] from broker \[BROKER\] in cluster \[DefaultCluster\] success\.`)
	x.requireListed(x.observer, "groups", "billing", false)
	x.run("deleteTopic -c CLUSTER -t orders", `delete topic \[orders\] from NameServer success\.`)
	x.lacks(x.run("topicList", "ordered"), "orders")
}

func (x *tour) settings() {
	x.run("getBrokerConfig -c CLUSTER", `=+Master: BROKER=+`, `fileReservedTime += +48`, `maxMessageSize += +4194304`)
	x.run("exportConfigs -c CLUSTER -f DIR", `export DIR/configs.json success`)
	x.has(x.read("DIR/configs.json"), `.*"flushDiskType":"SYNC_FLUSH".*`)

	x.run("updateBrokerConfig -c CLUSTER -k fileReservedTime -v 96", `update broker config success, BROKER`)
	x.run("updateBrokerConfig -b BROKER -k brokerPermission -v 4", `update broker config success, BROKER`)
	x.has(x.try("updateBrokerConfig -b BROKER -k flushDiskType -v ASYNC_FLUSH", ""), `.*CODE: 16 +DESC: flushDiskType: cannot be changed online.*`)

	x.broker.kill()
	if err := x.broker.start(); err != nil {
		x.Fatal(err)
	}
	x.run("getBrokerConfig -b BROKER", `fileReservedTime += +96`, `fileReservedTime\.online += +in place of 48h \(flag\)`, `flushDiskType += +SYNC_FLUSH`)
	const send = "sendMessage -t broker-a -b broker-a -i 0 -p x"
	x.has(x.try(send, ""), `.*brokerPermission is 4.*`)
	x.run("updateBrokerConfig -c CLUSTER -k brokerPermission.online -v unset", `update broker config success, BROKER`)
	x.run(send, `broker-a +0 +SEND_OK .*`)
}
