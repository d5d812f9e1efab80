package admin_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

func (f fixture) park(m admin.Send) admin.Receipt {
	m.Text = new("parked")
	return must(f.Send(f.t.Context(), "orders", m))
}

// scrape returns the counters and gauges by name, and the histograms' buckets that hold everything.
func (f fixture) scrape() map[string]float64 {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response := must(client.Get("http://" + f.node.Admin + "/metrics"))
	defer response.Body.Close()
	values := map[string]float64{}
	for name, family := range must(new(expfmt.TextParser).TextToMetricFamilies(response.Body)) {
		m := family.Metric[0]
		values[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
		if buckets := m.GetHistogram().GetBucket(); len(buckets) > 1 {
			values[name] = float64(buckets[len(buckets)-2].GetCumulativeCount()) // the last before +Inf
		}
	}
	return values
}

func TestParkedMessagesAreSettledThroughAFollowerAndCounted(t *testing.T) {
	t.Parallel()
	g, ctx := nodetest.StartGroup(t, 3, nil), t.Context()
	leader, f := at(t, g.Leader()), at(t, g.Followers()[0])
	const key = "a&b=/%2F?#é"
	due := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	waiting, recalled := f.park(admin.Send{DeliverAt: &due, Keys: []string{key}}), f.park(admin.Send{DeliverAt: &due})
	released := f.park(admin.Send{DelayMs: new(int64(1))})
	half := admin.Send{Properties: map[string]string{"TRAN_MSG": "true", "PGROUP": "shop"}}
	committed, rolledBack, open := f.park(half), f.park(half), f.park(half)

	equal(t, "recalled", must(f.Recall(ctx, recalled.UniqueKey)).ID, recalled.ID)
	must(f.CommitTransaction(ctx, committed.ID))
	must(f.RollBackTransaction(ctx, rolledBack.ID))
	must(f.ResumeTransaction(ctx, open.ID))
	nodetest.Await(t, "the release", func() bool { return must(leader.Status(ctx)).Timers == 1 })
	refused(t, errOf(f.Recall(ctx, released.ID)), http.StatusConflict, "released")
	refused(t, errOf(f.RollBackTransaction(ctx, committed.ID)), http.StatusConflict, "committed")

	equal(t, "parked", []bool{waiting.Parked, open.Parked}, []bool{true, true})
	waiting.Parked = false // a listing says so by its kind and state
	timers := must(f.Timers(ctx, admin.Listing{})).Messages
	equal(t, "timers", []any{len(timers), timers[0].Receipt, timers[0].Due}, []any{1, waiting, due})
	equal(t, "story", must(f.Stories(ctx, key, admin.Listing{})).Stories[0].Copies, timers)
	halves := must(f.Transactions(ctx, admin.Listing{ProducerGroup: "shop"})).Messages
	equal(t, "transactions", []any{len(halves), halves[0].ID, halves[0].State}, []any{1, open.ID, "undecided"})

	figures := leader.scrape()
	for _, name := range strings.Fields(`rocketmq_timing_messages rocketmq_half_messages rocketmq_timer_dequeue_total varve_timer_lateness_seconds
		varve_timers_recalled_total rocketmq_commit_messages_total rocketmq_rollback_messages_total`) {
		equal(t, name, figures[name], 1)
	}
	_, onLeader := figures["rocketmq_timer_dequeue_latency_milliseconds"]
	_, onFollower := f.scrape()["rocketmq_timing_messages"]
	equal(t, "who has gauges", []bool{onLeader, onFollower}, []bool{true, false})
}

func TestRedriveOfAllEndsWhereItsFirstPageSawTheEnd(t *testing.T) {
	f, ctx := start(t, nil), t.Context()
	must(f.CreateGroup(ctx, "billing", admin.GroupSettings{}))
	f.createTopic("%DLQ%billing", 1)
	var batch []byte
	for range broker.ListedMax + 1 {
		batch = (&message.BatchItem{Body: []byte("dead")}).Append(batch)
	}
	producer := must(wire.Dial(ctx, f.node.Broker))
	defer producer.Close()
	reply := must(producer.Call(ctx, wire.Request{Code: wire.CodeSendBatch, Body: batch, Fields: map[string]string{
		"a": "shop", "b": "%DLQ%billing", "c": "TBW102", "d": "4", "e": "0", "f": "0", "g": "1", "h": "0", "m": "true",
	}}))
	equal(t, "the batch: "+reply.Remark, reply.Code, wire.Success)

	first := must(f.Redrive(ctx, "billing", admin.Redrive{All: true}))
	f.send("%DLQ%billing", 0, "failed again")
	second := must(f.Redrive(ctx, "billing", admin.Redrive{All: true, After: first.Next}))
	equal(t, "pages", []any{first.Redriven, second.Redriven, second.Next}, []any{broker.ListedMax, 1, ""})
	equal(t, "counts", must(f.DeadLetterCounts(ctx)).Groups, []admin.DeadLetterCount{{Group: "billing", Waiting: 1, Redriven: broker.ListedMax + 1}})
}

func TestBadRequestsAboutParkedMessagesChangeNothing(t *testing.T) {
	f := start(t, nil)
	must(f.CreateGroup(t.Context(), "g", admin.GroupSettings{}))
	id := f.park(admin.Send{DelayMs: new(int64(3_600_000))}).ID
	for _, c := range []struct {
		request, body string
		status        int
		cause         string
	}{
		{"GET /stories", "", 400, "empty"},
		{"GET /stories?key=none", "", 404, `"none"`},
		{"GET /timers?topik=orders", "", 400, "topik"},
		{"GET /timers?max=many", "", 400, "many"},
		{"GET /timers?max=0", "", 400, "1 to 1000"},
		{"GET /timers?after=1-2-3x", "", 400, "1-2-3x"},
		{"GET /transactions?state=open", "", 400, "undecided or abandoned"},
		{"POST /timers/" + id + "/recall", `{"dryRun": true}`, 400, "dryRun"},
		{"POST /transactions/" + id + "/commit", "", 400, "not a transaction"},
		{"GET /groups/typo/dead-letters", "", 404, "typo"},
		{"GET /groups/g/dead-letters?after=x", "", 400, `"x"`},
		{"POST /groups/g/redrive", "", 400, "either ids"},
		{"POST /groups/g/redrive", `{"all": true, "ids": ["a"]}`, 400, "either ids"},
		{"PUT /groups/g/modes/orders", `{"mode": "push"}`, 400, "pull or pop"},
		{"PUT /groups/typo/modes/orders", `{"mode": "pop"}`, 404, "typo"},
		{"PUT /groups/g/modes/typo", `{"mode": "pop"}`, 404, "typo"},
		{"POST /topics/orders/messages", `{"body": "x", "delayMs": -1}`, 400, "delayMs"},
		{"POST /topics/orders/messages", `{"body": "x", "delayMs": 9223372036854775807}`, 400, "timerMaxDelaySec"},
		{"POST /topics/orders/messages", `{"body": "x", "delayMs": 1, "deliverAt": "2030-01-01T00:00:00Z"}`, 400, "not both"},
		{"POST /topics/orders/messages", `{"body": "x", "delayMs": 1, "properties": {"DELAY": "3"}}`, 400, "DELAY"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		status, answer := f.raw(method, "/api/v1"+path, c.body, nil)
		if text, _ := answer["error"].(string); status != c.status || !strings.Contains(text, c.cause) {
			t.Errorf("%s %q: got %d %v, want %d and %q", c.request, c.body, status, answer, c.status, c.cause)
		}
	}
	now := must(f.Status(t.Context()))
	equal(t, "timers, messages and groups", []int64{now.Timers, now.Messages, int64(now.Groups)}, []int64{1, 0, 1})
}
