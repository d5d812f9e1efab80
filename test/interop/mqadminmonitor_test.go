package interop

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/varvemq/varve/test/interop/driver"
)

// The monitor never ends, so it has a JVM of its own. It first reports after 20 s, and only to its log.
func TestMqadminMonitorReportsABacklog(t *testing.T) {
	t.Parallel()
	s := newScenario(t, java5, ownBroker(t))
	producer, consumer := s.open("producer", driver.Options{}), s.open("push", driver.Options{})
	first := inEveryQueue("first", 1)
	producer.send("sync", first...)
	consumer.expect(first)
	s.awaitPositions(1)
	consumer.close()
	elsewhere := newScenario(t, java5, s.broker)
	elsewhere.open("push", driver.Options{Group: s.group}) // The monitor passes over a group that is offline.
	producer.send("sync", inEveryQueue("unread", 2)...)

	readLog, stop := startMonitor(t, s.broker.nameServer)
	defer func() { stop() }()
	eventually(t, func() error {
		log := readLog()
		// On busy cores a cold JVM can take over its own 3 s for the first request, and then gives up.
		if strings.Contains(log, "__MONITOR_CONSUMER fail") && strings.Contains(log, "RemotingTimeoutException") {
			stop()
			readLog, stop = startMonitor(t, s.broker.nameServer)
		}
		return findRow(log, `.*consumerGroup=%s, topic=%s, undoneMsgsTotal=%d, undoneMsgsSingleMQ=2,.*`, s.group, s.topic, 2*queueCount)
	})
}

func startMonitor(t *testing.T, nameServer string) (readLog func() string, stop func()) {
	home := t.TempDir()
	monitor, err := mqadmin5.java(home, "org.apache.rocketmq.tools.command.MQAdminStartup", "startMonitoring", "-n", nameServer)
	if err == nil {
		err = monitor.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	readLog = func() string {
		log, _ := os.ReadFile(filepath.Join(home, "logs", "rocketmqlogs", "tools_default.log")) // It is not there at first.
		return string(log)
	}
	return readLog, func() { _, _ = monitor.Process.Kill(), monitor.Wait() } // Wait reports the kill.
}
