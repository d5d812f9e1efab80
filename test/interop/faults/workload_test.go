package faults

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/rig"
)

const (
	// sharedGroup is the consumer group whose positions all Java clients commit and query. The Go library
	// commits without waiting for an answer and answers queries from memory, so it only sends and reads.
	sharedGroup = "shared"
	// readLimit gives up on a pull that the broker holds, or that a client would wait 30 s for.
	readLimit = 2 * time.Second
)

// workload sends, reads, commits and queries at once, and records it all.
type workload struct {
	*ledger
	mu      sync.Mutex
	history history // but for the sends, which the ledger has
}

// startWorkload has every library work through every name server, so that some clients stay with a deposed leader.
func startWorkload(g *group, random *rand.Rand) *workload {
	g.t.Helper()
	w := &workload{ledger: &ledger{t: g.t}}
	for _, lib := range libraries {
		for _, n := range g.Nodes {
			options := driver.Options{NameServer: n.IP + rig.NamePort, RoutePollMillis: quickRoutes}
			w.keepSending(g, lib, options)

			if options.Kind = "pull"; lib != goClient {
				options.Group = sharedGroup
			}
			puller, own := g.open(lib, options), rand.New(rand.NewPCG(random.Uint64(), 0))
			actions := []func(*client, int, *rand.Rand){w.read, w.commit, w.query}
			if lib == goClient {
				actions = actions[:1]
			}
			w.stops = append(w.stops, repeat(g.t, sendPause, func() {
				actions[own.IntN(len(actions))](puller, own.IntN(queueCount), own)
			}))
		}
	}
	return w
}

func (w *workload) record(change func(*history)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

// lastReceipt returns the offset in the latest receipt for a queue, whichever client got it.
func (w *workload) lastReceipt(queue int) int64 {
	w.ledger.mu.Lock()
	defer w.ledger.mu.Unlock()
	for i := len(w.sends) - 1; i >= 0; i-- {
		if s := w.sends[i]; s.err == nil && s.receipt.Queue == queue {
			return s.receipt.Offset
		}
	}
	return 0
}

// read pulls from near the end of a queue, where messages may not be committed yet.
func (w *workload) read(c *client, queue int, random *rand.Rand) {
	r := read{queue: queue, offset: max(0, w.lastReceipt(queue)+1-random.Int64N(8))}
	var pulled driver.Pulled
	r.start = time.Now()
	if c.call(readLimit, "pull", driver.Args{Queue: queue, Offset: r.offset, Count: 32}, &pulled) != nil {
		return
	}
	r.end, r.pastEnd = time.Now(), pulled.Status == "OFFSET_ILLEGAL"
	for i, message := range pulled.Messages {
		if r.bodies = append(r.bodies, string(message.Body)); message.Offset != r.offset+int64(i) {
			w.t.Errorf("a pull from %d in queue %d has offset %d in place %d", r.offset, queue, message.Offset, i)
		}
	}
	w.record(func(h *history) { h.reads = append(h.reads, r) })
}

func (w *workload) commit(c *client, queue int, _ *rand.Rand) {
	made := commit{queue: queue, position: serial.Add(1)}
	made.start = time.Now()
	made.failed = c.call(patience, "commit", driver.Args{Queue: queue, Offset: made.position}, nil) != nil
	made.end = time.Now()
	w.record(func(h *history) { h.commits = append(h.commits, made) })
}

func (w *workload) query(c *client, queue int, _ *rand.Rand) {
	q := query{queue: queue}
	q.start = time.Now()
	// Java reports a failure as a negative position. A queue this young answers 0 if it has none.
	if c.call(patience, "position", driver.Args{Queue: queue}, &q.position) != nil || q.position < 0 {
		return
	}
	q.end = time.Now()
	w.record(func(h *history) { h.queries = append(h.queries, q) })
}

// finish ends the work, and completes the history with what each replica holds.
func (w *workload) finish(g *group) (h history, stored contents) {
	g.t.Helper()
	w.stop()
	h = w.history
	h.sends = w.all()

	start := time.Now()
	stored = g.readFromEach()
	for queue, bodies := range stored {
		h.reads = append(h.reads, read{span: span{start, time.Now()}, queue: queue, bodies: bodies, whole: true})
	}
	for _, n := range g.Nodes {
		var positions map[int]int64
		start := time.Now()
		g.WhileLeading(n, func() (err error) {
			positions, err = positionsOn(n, sharedGroup)
			return err
		})
		for queue := range queueCount {
			h.queries = append(h.queries, query{span{start, time.Now()}, queue, positions[queue]})
		}
	}
	return h, stored
}
