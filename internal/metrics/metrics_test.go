package metrics

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
)

var start = time.Date(2030, 1, 1, 23, 0, 0, 0, time.UTC)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestHistogramPutsABoundInItsOwnBucket(t *testing.T) {
	h := NewHistogram(Bounds{10, 20})
	equal(t, "quantile of nothing", h.Read().Quantile(0.5), 0)
	for _, value := range []int64{-5, 10, 11, 20} {
		h.Observe(value)
	}
	before := h.Read()
	equal(t, "reading", before, Distribution{Bounds{10, 20}, []int64{2, 2, 0}, 4, 41})
	equal(t, "quantiles", []int64{before.Quantile(0.25), before.Quantile(0.75)}, []int64{5, 15})
	h.Observe(1000)
	equal(t, "beyond the last bound", h.Read().Since(before).Quantile(0.5), 20)
}

func TestSeriesBeyondTheLimitShareOneUntilThereIsRoom(t *testing.T) {
	m := NewMeter(2, start)
	var senders sync.WaitGroup
	for range 4 {
		senders.Go(func() {
			for id := int64(1); id <= 5; id++ {
				m.Topic(id, fmt.Sprint("t", id)).In.Add(1, 1)
				m.Reading(Key{7, id}, "g", fmt.Sprint("t", id)).NotePull(3, id)
			}
		})
	}
	senders.Wait()
	counts := func() map[string]int64 {
		all := map[string]int64{}
		for _, topic := range m.Topics() {
			all[topic.Name] = topic.In.Total().Messages
		}
		return all
	}
	equal(t, "topics", counts(), map[string]int64{"t1": 4, "t2": 4, Others: 12})
	equal(t, "readings", len(m.Readings()), 3)
	equal(t, "last pulls", []int64{m.FindReading(Key{7, 2}).LastPull(3), m.FindReading(Key{7, 3}).LastPull(3)}, []int64{2, 0})

	m.Forget(func(topic int64) bool { return topic == 1 }, func(int64) bool { return true })
	m.Topic(6, "t2").In.Add(1, 1)
	equal(t, "with t2 made again", counts(), map[string]int64{"t2": 1, Others: 12})
	equal(t, "readings, and their offsets", []int64{int64(len(m.Readings())), m.offsets.Load()}, []int64{1, 0})
}

func TestHistoryIsBoundedAndItsWindowsGiveTheRate(t *testing.T) {
	m, now := NewMeter(10, start), start
	run := func(d time.Duration, perStep int) {
		for end := now.Add(d); now.Before(end); {
			m.In.Add(perStep, 0)
			if perStep > 2 {
				m.Topic(1, "late").In.Add(perStep, 0)
			}
			now = now.Add(Step)
			m.Sample(now, Distribution{}, 0)
		}
	}
	run(26*time.Hour, 2)
	run(time.Minute, 20)
	all := m.Recent(&m.In, now)
	equal(t, "the minute's rate", all.Minute.PerSecond(all.Minute.Messages), 10)
	equal(t, "the hour", all.Hour, Window{Count{1530, 3000 + 600, 0}, 51 * time.Minute})
	equal(t, "the day", all.Day.Elapsed, 23*time.Hour+time.Minute)
	late, _ := m.RecentIn(1, now)
	equal(t, "a topic that is a minute old", []int64{late.Minute.Messages, late.Day.Messages}, []int64{500, 600})
	traffic, elapsed := m.Over(10*time.Second, now)
	equal(t, "ten seconds", Window{traffic.In, elapsed}, Window{Count{5, 100, 0}, 10 * time.Second})
	yesterday, today := m.Mornings()
	equal(t, "mornings", []int64{yesterday.In.Messages, today.In.Messages}, []int64{3600, 25 * 3600})
	equal(t, "points", len(m.Points()), PointsMax)
}

func TestCountingAllocatesNothing(t *testing.T) {
	m := NewMeter(1, start)
	count := func() {
		for id := int64(1); id <= 2; id++ {
			m.Topic(id, "t").Sizes[Normal].Observe(100)
			m.Reading(Key{id, id}, "g", "t").NotePull(1, 1)
			m.Requests.Observe(uint64(id), time.Duration(Now()), 1, func() Exchange { return Exchange{Held: id == 1} })
		}
	}
	equal(t, "allocations", testing.AllocsPerRun(100, count), 0)
}

func TestLabelsStayTextForPrometheussParser(t *testing.T) {
	const hostile = "a\"} 1\nfake{x=\"\\ 東京"
	p := NewPage("zone", hostile)
	p.Gauge("unused", "Left out.")
	p.Counter("sent_total", "Sent.").Int(1, "topic", hostile)
	p.Histogram("size", "Sizes.").Distribution(Distribution{Bounds{500, 2000, 10485760e3}, []int64{1, 0, 2, 1}, 4, 1500}, 1000)
	p.Counter("sent_total", "Sent.").Int(2, "topic", "\xff")
	var text strings.Builder
	equal(t, "writing", p.Write(&text), nil)
	families, err := new(expfmt.TextParser).TextToMetricFamilies(strings.NewReader(text.String()))
	if err != nil || len(families) != 2 {
		t.Fatalf("%v in:\n%s", err, &text)
	}
	sent := families["sent_total"].Metric
	equal(t, "labels", []string{sent[0].Label[0].GetValue(), sent[0].Label[1].GetValue(), sent[1].Label[1].GetValue()}, []string{hostile, hostile, "\uFFFD"})
	for _, want := range []string{`le="0.5"} 1`, `le="2.0"} 1`, `le="1.048576E7"} 3`, `le="+Inf"} 4`, "} 1.5\nsize_count"} {
		equal(t, want, strings.Contains(text.String(), want), true)
	}
}
