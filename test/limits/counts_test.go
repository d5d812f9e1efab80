package limits

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

// These limits are on what piles up, and follow maxQueues.

func withFourQueues(t *testing.T) *server {
	s := serve(t, func(c *config.Config) { c.QueuesMax = 4 })
	s.must(s.putTopic("orders", 4, ""))
	return s
}

func TestLocksAreAsManyAsMaxQueues(t *testing.T) {
	s := withFourQueues(t)
	client, err := wire.Dial(t.Context(), s.Broker)
	ok(t, err)
	defer client.Close()
	for i, want := range []int{3, 1, 0} {
		body := fmt.Sprintf(`{"consumerGroup":"g%d","clientId":"c","mqSet":[%s]}`, i, list(3, `{"topic":"orders","queueId":%d}`))
		answer, err := client.Call(t.Context(), wire.Request{Code: wire.CodeLockQueues, Body: []byte(body)})
		if ok(t, err); answer.Code != wire.Success || strings.Count(string(answer.Body), "queueId") != want {
			t.Errorf("group %d should get %d locks, and gets %d %s %s", i, want, answer.Code, answer.Remark, answer.Body)
		}
	}
}

func TestResetsThatWaitAreTwiceMaxQueues(t *testing.T) {
	s := withFourQueues(t)
	reset := func(group, more string) request {
		s.must(s.http("PUT", "/groups/"+group, ""))
		return s.http("POST", "/groups/"+group+"/reset", `{"topic":"orders","to":"earliest"`+more+`}`)
	}
	s.must(reset("a", ""))
	s.must(reset("b", ""))
	if answer := reset("c", `,"queue":0`)(); !strings.HasPrefix(answer, "429") || !strings.Contains(answer, "twice maxQueues") {
		t.Errorf("the ninth gets %s", answer)
	}
}
