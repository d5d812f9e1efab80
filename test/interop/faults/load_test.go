package faults

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

const (
	// attemptsMax is how often every library tries a synchronous send, by default. Each attempt may be stored.
	attemptsMax = 3
	sendPause   = 20 * time.Millisecond
	// bodyBytes makes a few thousand messages fill several segments.
	bodyBytes = 500
	// quickRoutes is how often Java asks for routes, in milliseconds, in tests that are not about its waiting for them.
	quickRoutes = 1000
)

// send is one synchronous send, as the application saw it. After an error, the message may or may not be stored.
type send struct {
	producer   *client
	body       string
	start, end time.Time
	receipt    driver.Receipt
	err        error
}

func newBody() string {
	body := fmt.Sprintf("message %d ", serial.Add(1))
	return body + strings.Repeat(".", bodyBytes-len(body))
}

// ledger records sends.
type ledger struct {
	t         *testing.T
	producers []*client
	stops     []func()

	mu    sync.Mutex
	sends []send
}

// send lets the library choose the queue, as only then does Java retry.
func (l *ledger) send(producer *client) send {
	s := send{producer: producer, body: newBody(), start: time.Now()}
	var receipts []driver.Receipt
	s.err = producer.call(patience, "anyQueue", driver.Args{Messages: []driver.Message{{Body: []byte(s.body)}}}, &receipts)
	if s.end = time.Now(); s.err == nil {
		s.receipt = receipts[0]
	}
	l.add(s)
	return s
}

// keepSending adds a producer with its library's default settings, which sends until the ledger is stopped.
func (l *ledger) keepSending(g *group, lib *library, options driver.Options) {
	l.t.Helper()
	options.Kind, options.Defaults = "producer", true
	producer := g.open(lib, options)
	l.producers = append(l.producers, producer)
	l.stops = append(l.stops, repeat(l.t, sendPause, func() {
		if l.send(producer).err != nil {
			time.Sleep(5 * sendPause)
		}
	}))
}

// load starts a producer of every library, and waits until each has been answered.
func (g *group) load(options driver.Options) *ledger {
	g.t.Helper()
	l := &ledger{t: g.t}
	for _, lib := range libraries {
		l.keepSending(g, lib, options)
	}
	l.awaitAcks(20)
	return l
}

func (l *ledger) stop() {
	var all sync.WaitGroup
	for _, stop := range l.stops {
		all.Go(stop)
	}
	all.Wait()
}

func (l *ledger) where(keep func(send) bool) []send {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.sends), func(s send) bool { return !keep(s) })
}

func (l *ledger) all() []send { return l.where(func(send) bool { return true }) }

func (l *ledger) add(sends ...send) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sends = append(l.sends, sends...)
}

// awaitAcks waits until each of these producers, or else every one, has had count sends acknowledged from now on.
func (l *ledger) awaitAcks(count int, producers ...*client) {
	l.t.Helper()
	if len(producers) == 0 {
		producers = l.producers
	}
	since := time.Now()
	for _, p := range producers {
		eventually(l.t, func() error {
			recent, acks, last := l.where(func(s send) bool { return s.producer == p && s.start.After(since) }), 0, error(nil)
			for _, s := range recent {
				if s.err == nil {
					acks++
				} else {
					last = s.err
				}
			}
			if acks < count {
				return fmt.Errorf("%s has %d of %d acknowledgements; its last error: %w", p.library.name, acks, count, last)
			}
			return nil
		})
	}
}

// verify ends the load, and compares its receipts with a full read of every replica.
func (l *ledger) verify(g *group) {
	l.t.Helper()
	l.stop()
	stored, sends := g.readFromEach(), l.all()
	must(l.t, checkReceipts(sends, stored))
	l.t.Logf("%d sends, %d acknowledged, %d stored on each of %d replicas", len(sends), len(acknowledged(sends)), stored.count(), len(g.Nodes))
}

// checkReceipts requires that every acknowledged message is where its receipt says, and that nothing was made up.
func checkReceipts(sends []send, stored contents) error {
	attempts := map[string]int{}
	for _, s := range sends {
		attempts[s.body] = attemptsMax
		if s.err != nil {
			continue
		}
		if queue, at := stored[s.receipt.Queue], s.receipt.Offset; at >= int64(len(queue)) || queue[at] != s.body {
			return fmt.Errorf("%.20q was acknowledged at %+v, and is not there; the queue ends at %d", s.body, s.receipt.Position, len(queue))
		}
	}
	for _, body := range slices.Concat(stored[:]...) {
		if attempts[body]--; attempts[body] < 0 {
			return fmt.Errorf("%.20q is stored more often than it was sent", body)
		}
	}
	return nil
}

// fill stores count messages in batches, spread over the queues. It returns a send for each, and for
// each message of a batch that failed.
func (g *group) fill(count int) (sends []send) {
	g.t.Helper()
	producer := g.open(java5, driver.Options{Kind: "producer", RoutePollMillis: quickRoutes})
	defer producer.close()
	batchSize := min(250, count/queueCount)
	for i := range count / batchSize {
		eventually(g.t, func() error {
			batch := make([]driver.Message, batchSize)
			for j := range batch {
				batch[j] = driver.Message{Queue: i % queueCount, Body: []byte(newBody())}
			}
			receipts := make([]driver.Receipt, 1)
			err := producer.call(patience, "batch", driver.Args{Messages: batch}, &receipts)
			for _, message := range batch {
				sends = append(sends, send{body: string(message.Body), receipt: receipts[0], err: err})
				receipts[0].Offset++
			}
			return err
		})
	}
	return sends
}

// acknowledged returns the bodies of the sends that succeeded.
func acknowledged(sends []send) (bodies []string) {
	for _, s := range sends {
		if s.err == nil {
			bodies = append(bodies, s.body)
		}
	}
	return bodies
}
