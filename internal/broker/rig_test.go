package broker_test

import (
	"net/netip"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

const (
	epoch = 1_700_000_000_000 // where the clock starts, in milliseconds
	// patience only keeps a broken broker from hanging a test.
	patience = 20 * time.Second
)

var (
	orders = broker.Queue{Topic: "orders"}
	second = broker.Queue{Topic: "orders", ID: 1}
	host   = netip.MustParseAddrPort("127.0.0.1:10911")
)

// rig is a broker on a simulated disk and a clock that only the test moves. It starts with the topic
// "orders", of two queues.
type rig struct {
	*broker.Broker
	t      *testing.T
	config config.Config
	disk   *simdisk.Disk
	store  *node.Store
	millis atomic.Int64
	// manualLayers keeps the next start from sealing and merging by itself.
	manualLayers bool
	// interrupt, if set, runs once, when the broker next reads the clock.
	interrupt atomic.Pointer[func()]
}

func start(t *testing.T, adjust ...func(*config.Config)) *rig {
	t.Helper()
	r := &rig{t: t, config: config.Default(), disk: simdisk.New(1)}
	r.config.RootDir, r.config.SegmentBytes = "/store", 8<<20
	r.config.CleanInterval, r.config.CheckpointInterval = time.Hour, time.Hour
	r.config.HotTime = 100 * 365 * 24 * time.Hour // or sealing would race each test that moves the clock
	for _, change := range adjust {
		change(&r.config)
	}
	r.millis.Store(epoch)
	r.open()
	t.Cleanup(func() { r.ok(r.store.Close()) })
	r.putTopic("orders", 2, state.PermRead|state.PermWrite)
	return r
}

func (r *rig) open() {
	r.t.Helper()
	store, err := node.OpenStore(r.t.Context(), node.Options{Config: r.config, FS: r.disk, Now: r.clock, ManualLayers: r.manualLayers})
	r.ok(err)
	r.store, r.Broker = store, store.Broker
}

func (r *rig) clock() time.Time {
	if interrupt := r.interrupt.Swap(nil); interrupt != nil {
		(*interrupt)()
	}
	return time.UnixMilli(r.millis.Load())
}

func (r *rig) restart() {
	r.t.Helper()
	r.ok(r.store.Close())
	r.open()
}

func (r *rig) cutPower() {
	r.t.Helper()
	r.disk = r.disk.AfterPowerLoss()
	r.restart()
}

// acrossRestarts runs test twice: with a restart that loads a saved state, and with one that replays the log.
func acrossRestarts(t *testing.T, test func(r *rig, restart func())) {
	t.Run("shutdown", func(t *testing.T) { r := start(t); test(r, r.restart) })
	t.Run("power cut", func(t *testing.T) { r := start(t); test(r, r.cutPower) })
}

func (r *rig) advance(d time.Duration) { r.millis.Add(d.Milliseconds()) }

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) equal(what string, got, want any) {
	r.t.Helper()
	if !reflect.DeepEqual(got, want) {
		r.t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func (r *rig) refused(err error, kind broker.Kind, naming string) {
	r.t.Helper()
	if err == nil || broker.KindOf(err) != kind || !strings.Contains(err.Error(), naming) {
		r.t.Fatalf("got %v (kind %d), want a refusal of kind %d that names %q", err, broker.KindOf(err), kind, naming)
	}
}

func errOf[T any](_ T, err error) error { return err }

func (r *rig) putTopic(name string, queues, perm int32) {
	r.t.Helper()
	r.ok(errOf(r.PutTopic(state.Topic{Name: name, ReadQueues: queues, WriteQueues: queues, Perm: perm}, nil)))
}

func properties(pairs ...string) (p message.Properties) {
	for i := 0; i < len(pairs); i += 2 {
		p = message.AppendProperty(p, pairs[i], pairs[i+1])
	}
	return p
}

func newSend(q broker.Queue, body string, pairs ...string) *broker.Send {
	return &broker.Send{
		Topic: []byte(q.Topic), DefaultTopic: []byte("TBW102"), Queue: q.ID, BornHost: host, StoreHost: host,
		Body: []byte(body), Properties: properties(pairs...),
	}
}

func newBatch(q broker.Queue, items ...message.BatchItem) *broker.Send {
	s := newSend(q, "")
	for _, item := range items {
		s.Body = item.Append(s.Body)
	}
	s.Batch = true
	return s
}

func (r *rig) send(q broker.Queue, body string, pairs ...string) broker.Receipt {
	r.t.Helper()
	receipt, err := r.SendAndWait(newSend(q, body, pairs...))
	r.ok(err)
	return receipt
}

// sendEach sends the bodies a second apart, the first at the current time.
func (r *rig) sendEach(q broker.Queue, bodies ...string) {
	r.t.Helper()
	for _, body := range bodies {
		r.send(q, body)
		r.advance(time.Second)
	}
}

// expireBefore ends the retention of what was stored before a time.
func (r *rig) expireBefore(millis int64) {
	r.t.Helper()
	r.millis.Store(millis + r.config.Retention.Milliseconds())
	r.ok(r.Expire())
}

// decode copies the messages out of a batch, and releases it.
func (r *rig) decode(batch *reader.Batch) []message.Message {
	r.t.Helper()
	defer batch.Release()
	messages := make([]message.Message, len(batch.Messages))
	for i, encoded := range batch.Messages {
		r.ok(errOf(messages[i].Decode(append([]byte(nil), encoded...))))
	}
	return messages
}

func bodies(messages []message.Message) string {
	var all []string
	for _, m := range messages {
		all = append(all, string(m.Body))
	}
	return strings.Join(all, " ")
}

func (r *rig) readAll(q broker.Queue, tags string) (all []message.Message) {
	r.t.Helper()
	for offset := int64(0); ; {
		var batch reader.Batch
		result, err := r.Browse(q, offset, 1000, tags, &batch)
		r.ok(err)
		all = append(all, r.decode(&batch)...)
		if offset = result.Next; offset == result.Max {
			return all
		}
	}
}

func (r *rig) messageAt(address message.Address) (message.Message, error) {
	var batch reader.Batch
	err := r.MessageAt(address, &batch)
	messages := r.decode(&batch)
	if err != nil {
		r.equal("messages beside an error", len(messages), 0)
		return message.Message{}, err
	}
	return messages[0], nil
}

func request(q broker.Queue, offset int64, tags string) broker.PullRequest {
	return broker.PullRequest{Group: "billing", Queue: q, Offset: offset, MaxMessages: 32, Subscription: &broker.Subscription{Expression: tags}}
}

// answer is a pull's outcome, in a form that compares.
type answer struct {
	status broker.PullStatus
	next   int64
	bodies string
}

func (r *rig) pull(request broker.PullRequest) answer {
	r.t.Helper()
	p, err := r.NewPull(request)
	r.ok(err)
	return r.finish(p)
}

func (r *rig) finish(p *broker.Pull) answer {
	r.t.Helper()
	var batch reader.Batch
	result, held, err := p.Run(&batch, func() {})
	r.ok(err)
	r.equal("held", held, false)
	return answer{result.Status, result.Next, bodies(r.decode(&batch))}
}

// position returns a group's position, or -1 if it has none.
func (r *rig) position(group string, q broker.Queue) int64 {
	r.t.Helper()
	offset, stored, err := r.Position(group, q)
	if r.ok(err); !stored {
		return -1
	}
	return offset
}

func (r *rig) lock(group, client string, queues ...broker.Queue) []broker.Queue {
	r.t.Helper()
	granted, err := r.Lock(group, client, queues)
	r.ok(err)
	return granted
}
