package interop

import (
	"os"
	"path/filepath"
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

	home := t.TempDir()
	monitor, err := mqadmin5.java(home, "org.apache.rocketmq.tools.command.MQAdminStartup", "startMonitoring", "-n", s.broker.nameServer)
	if err == nil {
		err = monitor.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = monitor.Process.Kill(), monitor.Wait() }() // Wait reports the kill.
	eventually(t, func() error {
		log, _ := os.ReadFile(filepath.Join(home, "logs", "rocketmqlogs", "tools_default.log")) // It is not there at first.
		return findRow(string(log), `.*consumerGroup=%s, topic=%s, undoneMsgsTotal=%d, undoneMsgsSingleMQ=2,.*`, s.group, s.topic, 2*queueCount)
	})
}
