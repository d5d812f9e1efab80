package broker

import (
	"bytes"
	"cmp"
	"net/netip"

	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

// BatchMessagesMax bounds one batch send, whose reply lists an id for each message.
const BatchMessagesMax = 1 << 16

// Send is one send request. The broker copies what it keeps.
type Send struct {
	Topic         []byte
	DefaultTopic  []byte // the template if Topic must be created
	DefaultQueues int32
	Queue         int32 // if negative, the broker picks
	Flag          int32
	SysFlag       int32
	Reconsumes    int32
	MaxReconsumes int32 // 0 if not given
	BornTime      int64
	BornHost      netip.AddrPort
	StoreHost     netip.AddrPort
	Properties    message.Properties
	Body          []byte
	Batch         bool // Body is a run of message.BatchItem
	// Producer, if not nil, may be asked about a half message that it sends, without waiting for its heartbeat.
	Producer Producer

	deadLetter bool // Topic is created if it is missing
}

// Receipt says where a send was stored. A batch's offsets and addresses are consecutive.
type Receipt struct {
	Queue     int32
	Parked    bool // Offset then counts the topic's timers or half messages
	Offset    int64
	Address   message.Address
	Count     int
	UniqueKey []byte // valid only during Reply; empty for a batch
	Topic     string
	Time      int64 // when it was stored
	Due       int64 // of a timer that can be recalled, else 0
}

// Writer takes one connection's writes without waiting for their outcome. It is not for concurrent use.
type Writer struct {
	broker *Broker
	to     Replier
	// Scratch space, so that a send allocates nothing.
	properties message.Properties
	keys       []byte
	prepared   []prepared
	keyless    bool // one of prepared has no KEYS
	ordered    bool // the last of them has a sharding key
	unflushed  bool
	run        int // sends since the last flush
	clock      runClock
}

// prepared is what can be worked out about a message before the sequencer is locked.
type prepared struct {
	message.BatchItem
	bodyCRC, tagHash uint32
	keys             []byte
}

// These keep one large batch from pinning memory for the life of a connection.
const (
	preparedKeptMax = 256
	keyBytesKeptMax = 8 << 10
)

// runSendsMax sends are written without waiting for the rest of their read, so that the disk works while that is parsed.
const runSendsMax = 96

// NewWriter returns a writer whose outcomes go to a replier.
func (b *Broker) NewWriter(to Replier) *Writer { return &Writer{broker: b, to: to} }

// Flush starts writing what has been accepted. Call it when input runs dry, so that one entry takes it all.
func (w *Writer) Flush() {
	if w.clock.leftOver, w.run = 0, 0; w.unflushed {
		w.unflushed = false
		w.broker.seq.wake()
	}
}

// SendAndWait sends, and returns once the send meets flushDiskType and replicaAck.
func (b *Broker) SendAndWait(s *Send) (Receipt, error) {
	return b.Await(func(w *Writer) error { return w.Send(s, 0) })
}

// Await lends a writer for one write, and returns its outcome.
func (b *Broker) Await(write func(*Writer) error) (Receipt, error) {
	result := newOutcome()
	err := write(b.NewWriter(result))
	if b.seq.wakeIfWaiting(); err != nil {
		return Receipt{}, err
	}
	return result.wait()
}

// Send accepts a send, which is then replied to exactly once, or refuses it and stores nothing.
// It waits only while the backlog is full.
func (w *Writer) Send(s *Send, token uint64) error {
	b := w.broker
	defer w.forgetPrepared()
	if err := b.checkSend(s); err != nil {
		return err
	}
	if bytes.HasPrefix(s.Topic, []byte(retryPrefix)) {
		s = cmp.Or(b.asDeadLetter(s), s)
	}
	now, accepted := w.clock.read(b)
	in, err := w.prepare(s, now)
	if err != nil {
		return err
	} else if in.producerGroup != nil && s.Producer != nil {
		_ = b.AddProducer(s.Producer, in.producerGroup) // over the limit, it is checked once another producer connects
	}

	d, err := b.seq.begin(sendBacklogBytesMax)
	if err != nil {
		return err
	}
	topic, queue, err := b.destination(d, s)
	if err == nil && topic.compacts && w.keyless && !s.deadLetter {
		err = refuse(Illegal, "topic %s is compacted, so each message needs KEYS; nothing was stored", topic.Name)
	}
	if err != nil {
		b.seq.end(nil)
		return err
	}
	d.LastTime = max(d.LastTime, now.UnixMilli())
	m := message.Message{
		Topic: s.Topic, Queue: queue, SysFlag: s.SysFlag &^ message.FlagTransaction, BornTime: s.BornTime, BornHost: s.BornHost,
		StoreTime: d.LastTime, StoreHost: s.StoreHost, Reconsumes: s.Reconsumes,
	}
	q := state.QueueKey{Topic: topic.ID, ID: queue}
	if in.item.Open() {
		if q.ID = state.TimerQueue; in.producerGroup != nil {
			q.ID, m.SysFlag = state.HalfQueue, m.SysFlag|message.FlagHalf
		}
		w.properties = message.AppendProperty(w.properties, message.PropertyRealQueue, decimal(int64(queue)))
		w.prepared[0].Properties = w.properties
	}
	m.Offset, m.Address = d.place(topic.queue(q.ID), int64(len(w.prepared)))
	batch := b.seq.open()
	batch.keys = append(batch.keys, in.uniqueKey...)
	receipt := Receipt{
		Queue: queue, Parked: q.Parks(), Offset: m.Offset, Address: m.Address, Count: len(w.prepared),
		UniqueKey: batch.keys[len(batch.keys)-len(in.uniqueKey):], Topic: topic.Name, Time: m.StoreTime,
	}
	if in.recallable {
		receipt.Due = in.item.Due
	}
	for i := range w.prepared {
		p := &w.prepared[i]
		m.Flag, m.Body, m.BodyCRC, m.Properties = p.Flag, p.Body, p.bodyCRC, p.Properties
		batch.AddMessage(q, &m, p.tagHash, p.keys)
		m.Offset, m.Address = m.Offset+1, m.Address+1
	}
	d.park(q, receipt.Offset, in.item)
	if b.countParked(topic, in.item, m.StoreTime); s.deadLetter {
		b.countDeadSend(d, s, topic)
	} else if b.counting {
		w.countSend(topic, &in, &m)
	}
	b.seq.end(&waiter{to: w.to, token: token, receipt: receipt, accepted: accepted, early: !in.item.Open() && !s.deadLetter && b.seq.answersEarly()})
	if w.unflushed, w.run = true, w.run+1; w.run == runSendsMax {
		w.Flush()
	}
	return nil
}

func (w *Writer) forgetPrepared() {
	clear(w.prepared)
	w.keyless = false
	if w.prepared, w.keys = w.prepared[:0], w.keys[:0]; cap(w.prepared) > preparedKeptMax || cap(w.keys) > keyBytesKeptMax {
		w.prepared, w.keys = nil, nil
	}
}

func (b *Broker) checkSend(s *Send) error {
	switch err := b.checkWritable(); {
	case err != nil:
		return err
	case len(s.Body) > b.Config().MessageBytesMax:
		return refuse(Illegal, "the body has %d bytes, and maxMessageSize is %d", len(s.Body), b.Config().MessageBytesMax)
	case s.SysFlag&message.FlagInnerBatch != 0:
		return refuse(Illegal, "inner batches are not supported: send an ordinary batch")
	case s.Batch && bytes.HasPrefix(s.Topic, []byte(retryPrefix)):
		return refuse(Illegal, "a retry topic takes no batches")
	}
	if !b.seq.serving.Load() {
		return nil // the sequencer's refusal is the one that matters
	}
	return b.space.Refusal()
}

// destination returns the topic and queue of a send. It creates the topic only if the send will be stored.
func (b *Broker) destination(d decision, s *Send) (topic *topicView, queue int32, err error) {
	if d.standing == state.Retired {
		return nil, 0, errRetired
	}
	if s.deadLetter {
		topic, err = b.groupTopic(d, string(s.Topic), 1)
		return topic, 0, err
	}
	var settings *state.Topic
	if topic = d.topics[string(s.Topic)]; topic != nil {
		settings = topic.Topic
		topic.expectSend(s.Queue)
	} else if settings, err = b.topicForSend(d, s); err != nil {
		return nil, 0, err
	}
	if settings.Perm&state.PermWrite == 0 || settings.WriteQueues == 0 {
		return nil, 0, refuse(Forbidden, "topic %s takes no sends: its permission is %d, with %d write queues", settings.Name, settings.Perm, settings.WriteQueues)
	}
	// A queue that is only readable still takes sends, from producers whose route is out of date.
	if err := checkQueue(settings, max(s.Queue, 0), settings.Queues()); err != nil {
		return nil, 0, err
	}
	if topic == nil {
		if topic, err = b.putTopic(d, settings); err != nil {
			return nil, 0, err
		}
	}
	if s.Queue >= 0 {
		return topic, s.Queue, nil
	}
	topic.turn++
	return topic, int32((topic.turn - 1) % uint32(topic.WriteQueues)), nil
}
