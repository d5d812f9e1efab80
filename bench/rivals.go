//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/loadgen"
)

const (
	messagesPerBatch = 32
	// These bound the disk that a round takes, and the history that the next one starts with.
	roundBytesMax   = 512 << 20
	warmupBytesMax  = 64 << 20
	backlogMessages = 500_000
)

// shape is a kind of sends.
type shape struct {
	part, title                string
	bodyBytes, inFlight, batch int
}

var shapes = []shape{
	{"send", "Single sends of 1 KiB, 256 in flight", bodyBytes, inFlight, 1},
	{"small", "Single sends of 128 B, 256 in flight", 128, inFlight, 1},
	{"large", "Single sends of 64 KiB, 256 in flight", 64 << 10, inFlight, 1},
	{"batch", "Batches of 32 messages of 1 KiB, 32 batches in flight", bodyBytes, 32, messagesPerBatch},
	{"single", "Single sends of 1 KiB, one in flight", bodyBytes, 1, 1},
}

const (
	answeredTitle  = "At half of RocketMQ's peak rate: from the planned time of a send to its answer"
	deliveredTitle = "The same sends, until a waiting consumer has them"
	backlogTitle   = "Catching up on a backlog in the page cache, 32 messages a request"
)

// contest holds what has been measured, by table and then by rival.
type contest struct {
	opts      options
	work      workspace
	delay     time.Duration // of every sync
	samples   map[string]map[string][]sample
	unsettled []string // the rivals whose JIT was still busy after the warm-up
	pacedRate float64  // half the peak of the first broker measured
}

// compareRivals measures a lone Varve, which syncs, against servers that mostly do not.
func compareRivals(ctx context.Context, opts options, work workspace) error {
	rivals, err := chooseRivals(ctx, opts, work)
	if err != nil {
		return err
	}
	err = writeSetup(os.Stdout, work, rivals,
		fmt.Sprintf("Load: messages with a key, to %d queues over one connection. A round lasts %v, or %d MiB of bodies", queues, opts.duration, roundBytesMax>>20),
		describeRounds(opts)[1])
	for _, syncDelay := range opts.syncDelays {
		c := contest{opts: opts, work: work, delay: syncDelay, samples: map[string]map[string][]sample{}}
		// RocketMQ sets the pace, and Varve comes right after it, so that the machine has changed least.
		order := slices.Clone(rivals)
		if opts.includes("varve") && opts.includes("rocketmq") {
			order[0], order[1] = order[1], order[0]
		}
		for _, r := range order {
			if failure := work.deploy(ctx, syncDelay, func(d *deployment) error { return c.measure(ctx, r, d) }); failure != nil {
				err = errors.Join(err, fmt.Errorf("%s: %w", r.name(), failure))
			}
		}
		fmt.Print(c.format(rivals))
	}
	return err
}

func chooseRivals(ctx context.Context, opts options, work workspace) (rivals []rival, err error) {
	opts.rocketMQSettings = append([]string{"flushDiskType=ASYNC_FLUSH"}, opts.rocketMQSettings...)
	brokers, err := chooseBrokers(ctx, opts, work, lone)
	for _, b := range brokers {
		rivals = append(rivals, classic{b})
	}
	if opts.includes("bare") {
		rivals = append(rivals, bare{work})
	}
	for _, syncing := range []bool{false, true} {
		if opts.includes("kafka") {
			rivals = append(rivals, kafka{foreign{work, "kafka", syncing}, opts.heap})
		}
		if opts.includes("nats") {
			rivals = append(rivals, nats{foreign{work, "nats", syncing}})
		}
	}
	return rivals, err
}

// bout is one life of one rival.
type bout struct {
	*contest
	*deployment
	rival  rival
	topics int
}

func (c *contest) measure(ctx context.Context, r rival, d *deployment) error {
	log.Printf("%s, %s: starting", r.name(), describeSyncs(c.delay))
	b := bout{contest: c, deployment: d, rival: r}
	if err := c.work.awaitCalm(ctx, c.opts); err != nil {
		return err
	} else if err := r.start(ctx, d); err != nil {
		return err
	} else if err := b.warmUp(ctx); err != nil {
		return fmt.Errorf("warm-up: %w", err)
	}
	_, reads := r.(classic)
	for _, s := range shapes {
		if c.opts.runs(s.part) || s == shapes[0] && reads && c.opts.runs("latency") {
			if err := b.rounds(func() error { return b.sendRound(ctx, s) }); err != nil {
				return fmt.Errorf("%s: %w", s.title, err)
			}
		}
	}
	var err error
	if reads && c.opts.runs("latency") {
		if c.pacedRate == 0 {
			c.pacedRate = median(each(c.samples[shapes[0].title][r.name()], func(s sample) float64 { return s.Rate })) / 2
		}
		err = b.rounds(func() error { return b.pacedRound(ctx) })
	}
	if reads && c.opts.runs("backlog") && err == nil {
		err = b.rounds(func() error { return b.backlogRound(ctx) })
	}
	return err
}

func (b *bout) rounds(round func() error) (err error) {
	for i := 0; i < b.opts.rounds && err == nil; i++ {
		err = round()
	}
	return err
}

func (b *bout) newLoad(s shape, bytesMax int64, duration time.Duration) loadgen.SendOptions {
	b.topics++
	return loadgen.SendOptions{
		Broker: address, Topic: fmt.Sprintf("bench-%03d", b.topics), Queues: queues, Keyed: true,
		BodyBytes: s.bodyBytes, InFlight: s.inFlight, Batch: s.batch, Duration: duration,
		Count: b.opts.shrunk(min(bytesMax/int64(s.bodyBytes), b.opts.maxMessages) / int64(s.batch)),
	}
}

// warmUp goes through every kind of load until the JIT, if there is one, has settled.
func (b *bout) warmUp(ctx context.Context) error {
	start := time.Now()
	for cycle, quiet := 1, 0; quiet < settledCycles; cycle++ {
		used, err := b.meter(func() error { return b.warmUpCycle(ctx) })
		if err != nil {
			return err
		}
		share := used.jit.Seconds() / used.elapsed.Seconds()
		log.Printf("  warm-up %d: JIT took %.0f%% of a core", cycle, 100*share)
		if quiet++; share >= settledJITShare {
			quiet = 0
		}
		if time.Since(start) >= b.opts.warmup/time.Duration(b.opts.shrink) {
			if quiet == 0 {
				b.unsettled = append(b.unsettled, fmt.Sprintf("%s (%.0f%% of a core)", b.rival.name(), 100*share))
			}
			break
		}
	}
	return sleep(ctx, b.opts.settle)
}

func (b *bout) warmUpCycle(ctx context.Context) error {
	for _, s := range shapes {
		load := b.newLoad(s, warmupBytesMax, time.Second/4)
		if s == shapes[0] {
			load.Duration *= 4
		}
		if _, _, err := b.rival.send(ctx, b.deployment, load); err != nil {
			return err
		}
		if _, reads := b.rival.(classic); reads && s == shapes[0] {
			if _, err := unrefused(loadgen.Pull(ctx, loadgen.PullOptions{Broker: address, Topic: load.Topic, Queues: queues, Repeat: true, Duration: load.Duration / 2})); err != nil {
				return err
			}
		}
	}
	return nil
}

// sample meters work and the pause after it.
func (b *bout) sample(ctx context.Context, title string, work func() (loadgen.Result, time.Duration, error)) (s sample, err error) {
	stopProfile, err := (&station{deployment: b.deployment, broker: b.broker(), opts: b.opts}).startProfile(ctx, title)
	if err != nil {
		return s, err
	}
	var othersCPU time.Duration
	s.usage, err = b.meter(func() (err error) {
		if s.Result, othersCPU, err = work(); err != nil {
			return err
		}
		return sleep(ctx, b.opts.settle)
	})
	if err = errors.Join(err, stopProfile()); err == nil {
		s.clientCPU += othersCPU
		b.note(title, s)
	}
	return s, err
}

// broker returns nil unless the rival is Varve or RocketMQ.
func (b *bout) broker() broker {
	c, _ := b.rival.(classic)
	return c.broker
}

func (b *bout) note(title string, s sample) {
	if b.samples[title] == nil {
		b.samples[title] = map[string][]sample{}
	}
	b.samples[title][b.rival.name()] = append(b.samples[title][b.rival.name()], s)
	log.Printf("  %s: %.0f/s, p99 %v, %.2f µs of CPU a message", title, s.Rate, s.P99.Round(time.Microsecond), s.perMessage(s.cpu))
}

func (b *bout) sendRound(ctx context.Context, s shape) error {
	_, err := b.sample(ctx, s.title, func() (loadgen.Result, time.Duration, error) {
		return b.rival.send(ctx, b.deployment, b.newLoad(s, roundBytesMax, b.opts.duration))
	})
	return err
}

func (b *bout) pacedRound(ctx context.Context) error {
	load := b.newLoad(shapes[0], roundBytesMax, 0)
	load.Rate, load.InFlight = b.pacedRate, loadgen.SlotsMax
	load.Count = min(load.Count, int64(load.Rate*b.opts.duration.Seconds())+1)
	ledger, err := loadgen.NewLedger(0, load.Count)
	if err := errors.Join(err, loadgen.CreateTopic(ctx, address, load.Topic, queues)); err != nil {
		return err
	}
	s, err := b.sample(ctx, answeredTitle, func() (loadgen.Result, time.Duration, error) {
		load.Start = time.Now().Add(100 * time.Millisecond) // by then both have connected
		gap := time.Duration(float64(time.Second) / load.Rate)
		ledger.Planned = func(serial int64) time.Time { return load.Start.Add(time.Duration(serial) * gap) }
		followed := make(chan error, 1)
		go func() {
			_, err := unrefused(loadgen.Follow(ctx, loadgen.FollowOptions{
				Broker: address, Topic: load.Topic, Queues: queues, Ledger: ledger, Deadline: load.Start.Add(b.opts.duration + patience),
			}))
			followed <- err
		}()
		sent, err := unrefused(loadgen.Send(ctx, load))
		sent.Rate = float64(sent.Messages) / time.Since(load.Start).Seconds()
		return sent, 0, errors.Join(err, <-followed)
	})
	if err != nil {
		return err
	}
	s.P50, s.P99, s.P999 = ledger.Lateness(0.5), ledger.Lateness(0.99), ledger.Lateness(0.999)
	b.note(deliveredTitle, s)
	return faultless(ledger)
}

func (b *bout) backlogRound(ctx context.Context) error {
	load := b.newLoad(shapes[0], backlogMessages*bodyBytes, 0)
	load.InFlight = bulkInFlight
	ledger, err := loadgen.NewLedger(0, load.Count)
	if err != nil {
		return err
	} else if _, _, err := b.rival.send(ctx, b.deployment, load); err != nil {
		return err
	} else if err := (&station{deployment: b.deployment}).awaitQuiet(ctx); err != nil {
		return err
	}
	_, err = b.sample(ctx, backlogTitle, func() (loadgen.Result, time.Duration, error) {
		pulled, err := unrefused(loadgen.Pull(ctx, loadgen.PullOptions{Broker: address, Topic: load.Topic, Queues: queues, Visit: ledger.NoteStored}))
		return pulled, 0, err
	})
	return errors.Join(err, faultless(ledger))
}

func faultless(ledger *loadgen.Ledger) error {
	if faults := ledger.Faults(); faults != (loadgen.Faults{}) {
		return fmt.Errorf("the consumer found %v", faults)
	}
	return nil
}

// format gives a table for each load, with the first rival's median rate divided by each other's.
func (c *contest) format(rivals []rival) (text string) {
	headings := []string{"Broker", rivals[0].name() + "'s rate / this"}
	for _, m := range metrics {
		headings = append(headings, m.heading)
	}
	var titles []string
	for _, s := range shapes {
		titles = append(titles, s.title)
	}
	for _, title := range append(titles, answeredTitle, deliveredTitle, backlogTitle) {
		var rows [][]string
		first := each(c.samples[title][rivals[0].name()], metrics[0].of)
		for i, r := range rivals {
			samples := c.samples[title][r.name()]
			if len(samples) == 0 {
				continue
			}
			row := []string{r.name(), ""}
			if i > 0 && len(first) > 0 {
				row[1] = fmt.Sprintf("**%.2f**", median(first)/median(each(samples, metrics[0].of)))
			}
			paced := title == answeredTitle || title == deliveredTitle
			for _, m := range metrics {
				row = append(row, formatMedian(each(samples, m.of), m.showSpread || paced && strings.HasPrefix(m.heading, "p99")))
			}
			rows = append(rows, row)
		}
		if len(rows) > 0 {
			text += fmt.Sprintf("\n### %s, with %s\n\n%s", title, describeSyncs(c.delay), formatTable(headings, 1, rows))
		}
	}
	if len(c.unsettled) > 0 {
		text += fmt.Sprintf("\nAfter the warm-up, the JIT was still busy in: %s.\n", strings.Join(c.unsettled, "; "))
	}
	return text
}
