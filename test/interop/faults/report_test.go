//go:build report

package faults

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// clientPeriod is how often clients poll for routes and send heartbeats. The trials are spread over it.
const clientPeriod = 30 * time.Second

var trialsFlag = flag.Int("trials", 5, "kills in each layout, and rolling restarts, that the report is made from")

// layouts start a cluster, and return the group whose leader is to be killed. Its names are what clients are given.
var layouts = []struct {
	name  string
	start func(*testing.T) *group
}{
	{"direct", func(t *testing.T) *group { return newGroup(t, 3).start() }},
	{"stable address", func(t *testing.T) *group { return newGroup(t, 3).behindBalancer().start() }},
	{"two groups", func(t *testing.T) *group {
		a, b := newGroup(t, 3), newGroup(t, 3, "brokerName=broker-b")
		a.Names += ";" + b.Names
		a.Set("namesrvAddr=" + a.Names)
		b.Set("namesrvAddr=" + a.Names)
		b.start()
		return a.start()
	}},
}

// table gathers one figure a trial for each cell.
type table struct {
	mu    sync.Mutex
	cells map[string][]float64
}

func (t *table) add(figure float64, key ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cells[strings.Join(key, "/")] = append(t.cells[strings.Join(key, "/")], figure)
}

// spread gives the median and the worst.
func (t *table) spread(format string, key ...string) string {
	figures := slices.Sorted(slices.Values(t.cells[strings.Join(key, "/")]))
	if len(figures) == 0 {
		return "-"
	}
	return fmt.Sprintf(format+" ("+format+")", figures[len(figures)/2], figures[len(figures)-1])
}

func (t *table) sum(key ...string) (sum int) {
	for _, figure := range t.cells[strings.Join(key, "/")] {
		sum += int(figure)
	}
	return sum
}

func (t *table) print() {
	fmt.Printf("\nAfter a kill of the leader: the median of %d trials, and the worst.\n\n", *trialsFlag)
	fmt.Print("| Layout | Client | Sends resume, s | Failed sends | Consumption resumes, s |\n|---|---|---|---|---|\n")
	for _, layout := range layouts {
		for _, l := range libraries {
			fmt.Printf("| %s | %s | %s | %s | %s |\n", layout.name, l.name, t.spread("%.1f", layout.name, l.name, "sends"),
				t.spread("%.0f", layout.name, l.name, "failed"), t.spread("%.1f", layout.name, l.name, "consumption"))
		}
	}
	fmt.Printf("\nOver %d rolling restarts of three nodes behind a stable address.\n\n", *trialsFlag)
	fmt.Print("| Client | Sends | Failed | Stored twice | Slowest send, s | Slowest delivery, s |\n|---|---|---|---|---|---|\n")
	for _, l := range libraries {
		fmt.Printf("| %s | %d | %d | %d | %s | %s |\n", l.name, t.sum(l.name, "sends"), t.sum(l.name, "failed"), t.sum(l.name, "twice"),
			t.spread("%.1f", l.name, "slowest send"), t.spread("%.1f", l.name, "slowest delivery"))
	}
	fmt.Println()
}

func TestReportWhatClientsSee(t *testing.T) {
	figures := &table{cells: map[string][]float64{}}
	t.Cleanup(figures.print)
	for trial := range *trialsFlag {
		delay := clientPeriod * time.Duration(2*trial+1) / time.Duration(2**trialsFlag)
		for _, layout := range layouts {
			t.Run(fmt.Sprint(layout.name, trial), func(t *testing.T) {
				t.Parallel()
				measureKill(layout.start(t), delay, func(figure float64, key ...string) { figures.add(figure, append([]string{layout.name}, key...)...) })
			})
		}
		t.Run(fmt.Sprint("rolling restart", trial), func(t *testing.T) {
			t.Parallel()
			measureRollingRestart(newGroup(t, 3).behindBalancer().start(), delay, figures.add)
		})
	}
}

// startClients runs a producer and a push consumer of each library, all with default settings, until their
// timers are delay into a period.
func startClients(g *group, delay time.Duration) (*ledger, []*consumer) {
	g.t.Helper()
	consumers, opened := g.consumeWithEach(driver.Options{}), time.Now()
	load := g.load(driver.Options{})
	for _, c := range consumers {
		c.await(acknowledged(load.all()))
	}
	time.Sleep((delay - time.Since(opened)%clientPeriod + clientPeriod) % clientPeriod)
	return load, consumers
}

// slowestDelivery returns the longest that one of these acknowledged messages waited for a consumer.
func slowestDelivery(c *consumer, sends []send) (slowest time.Duration) {
	c.t.Helper()
	c.await(acknowledged(sends))
	got := c.deliveries()
	for _, s := range sends {
		slowest = max(slowest, got[s.body][0].Sub(s.end))
	}
	return slowest
}

// measureKill kills the leader for good. Sends have resumed after the longest time without an acknowledgement.
// Consumption has resumed once every queue of the group has delivered a message that was sent after the kill.
func measureKill(g *group, delay time.Duration, add func(float64, ...string)) {
	load, consumers := startClients(g, delay)
	leader := g.AwaitWhole()
	killed := time.Now()
	leader.Kill()

	// The operator's port finds the successor at once, so these wait for consumers and not for producers.
	successor := g.LeaderAmong(g.Others(leader)...)
	var markers []string
	for queue := range queueCount {
		markers = append(markers, newBody())
		successor.Insist("send", topic, markers[queue], "--queue", fmt.Sprint(queue))
	}
	for _, c := range consumers {
		c.await(markers)
		var resumed time.Duration
		for _, marker := range markers {
			resumed = max(resumed, c.deliveries()[marker][0].Sub(killed))
		}
		add(resumed.Seconds(), c.library.name, "consumption")
	}

	time.Sleep(time.Until(killed.Add(clientPeriod + 5*time.Second))) // past every client's next poll for routes
	load.awaitAcks(50)
	load.stop()
	for _, p := range load.producers {
		failed, last, longest := 0, killed, time.Duration(0)
		for _, s := range load.where(func(s send) bool { return s.producer == p && s.end.After(killed) }) {
			if s.err != nil {
				failed++
			} else {
				last, longest = s.end, max(longest, s.end.Sub(last))
			}
		}
		add(longest.Seconds(), p.library.name, "sends")
		add(float64(failed), p.library.name, "failed")
	}
}

// measureRollingRestart restarts the leader whenever it has not had its turn, which is the worst order.
func measureRollingRestart(g *group, delay time.Duration, add func(float64, ...string)) {
	load, consumers := startClients(g, delay)
	began := time.Now()
	for pending := slices.Clone(g.Nodes); len(pending) > 0; {
		at := max(0, slices.Index(pending, g.AwaitWhole()))
		pending[at].Stop()
		pending[at].Start()
		pending = slices.Delete(pending, at, at+1)
		g.AwaitWhole()
		load.awaitAcks(100)
	}
	load.stop()

	during := load.where(func(s send) bool { return s.end.After(began) && s.err == nil })
	for _, c := range consumers {
		add(slowestDelivery(c, during).Seconds(), c.library.name, "slowest delivery")
	}
	stored := g.readFromEach()
	must(g.t, checkReceipts(load.all(), stored))
	copies := map[string]int{}
	for _, body := range slices.Concat(stored[:]...) {
		copies[body]++
	}
	for _, s := range load.where(func(s send) bool { return s.end.After(began) }) {
		name := s.producer.library.name
		add(1, name, "sends")
		if s.err != nil {
			add(1, name, "failed")
			g.t.Logf("%s: %v", s.end.Format("15:04:05.000"), s.err)
		}
		if copies[s.body] > 1 {
			add(1, name, "twice")
		}
	}
	for _, p := range load.producers {
		var slowest time.Duration
		for _, s := range load.where(func(s send) bool { return s.producer == p && s.end.After(began) }) {
			slowest = max(slowest, s.end.Sub(s.start))
		}
		add(slowest.Seconds(), p.library.name, "slowest send")
	}
}
