package importer

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/importer/rocketmq"
	"github.com/varvemq/varve/internal/message"
)

func TestALogMayName1048576Queues(t *testing.T) {
	t.Parallel()
	w := walker{Import: &Import{queues: make(map[rocketmq.Queue]*sourceQueue, 1<<20)}}
	w.visit = func(*message.Message, *sourceQueue) error { return nil }
	for id := range int32(1<<20 - 1) {
		w.queues[rocketmq.Queue{ID: id}] = nil
	}
	for _, c := range []struct {
		topic string
		want  error
	}{{"last", nil}, {"beyond", rocketmq.ErrQueues}, {"last", nil}} {
		if err := w.record(&message.Message{Topic: []byte(c.topic)}); !errors.Is(err, c.want) {
			t.Errorf("a record of topic %s gets %v", c.topic, err)
		}
	}
}

func TestABodyOfOver64MiBIsRefused(t *testing.T) {
	im, body, host := &Import{pending: &pending{scratch: new(scratch)}}, make([]byte, 64<<20+1), netip.MustParseAddrPort("127.0.0.1:10911")
	survey := func(body []byte) error {
		return im.surveyRecord(&message.Message{Topic: []byte("orders"), BornHost: host, StoreHost: host, Body: body}, new(sourceQueue))
	}
	if err := survey(body[1:]); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if err := survey(body); err == nil || !strings.Contains(err.Error(), "over 64 MiB") {
		t.Errorf("past it: %v", err)
	}
}
