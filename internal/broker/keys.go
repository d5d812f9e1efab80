package broker

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// KeyKinds says which of a message's keys are compared. The kinds may be combined.
type KeyKinds uint8

// The kinds of key.
const (
	ByKey      KeyKinds = 1 << iota // a word of KEYS
	ByUniqueID                      // UNIQ_KEY
	ByOriginID                      // ORIGIN_MESSAGE_ID
	ByAnyKey   = ByKey | ByUniqueID | ByOriginID
)

var keyKinds = map[string]KeyKinds{message.PropertyKeys: ByKey, message.PropertyUniqueKey: ByUniqueID, message.PropertyOriginID: ByOriginID}

// These bound what one search by key returns. The bytes never keep back the newest message.
const (
	KeyHitsMax     = 1024
	KeyHitBytesMax = 8 << 20
)

// These bound its work.
const (
	keyCandidatesMax  = 1 << 16
	keyLoadedBytesMax = 64 << 20
	damageBytes       = 64 << 10 // what a message that cannot be read counts for
)

// keySweepStepsMax bounds the entries that one round of expiry logs for the sake of the key index.
const keySweepStepsMax = 64

// KeyQuery asks for the newest messages that have a key.
type KeyQuery struct {
	Topic    string // empty means every topic
	Key      string
	By       KeyKinds // 0 means ByAnyKey
	From, To int64    // store times, both included; a To of 0 sets no limit
	Max      int      // 0, or more than KeyHitsMax, means KeyHitsMax
	Settled  bool     // also the parked copies that no longer wait
}

// Hit says where a message that was found lies.
type Hit struct {
	Queue  state.QueueKey
	Offset int64
}

// FindByKey appends the newest messages that q asks for to into, oldest first, and returns a Hit for each.
// Finding none is no error. A search that met a damaged message or reached a limit on its work returns what it
// did find, beside an error that says so. The caller releases into in either case.
func (b *Broker) FindByKey(q KeyQuery, into *reader.Batch) ([]Hit, error) {
	wanted, err := b.checkKeyQuery(q)
	if err != nil {
		return nil, err
	}
	f := finder{KeyQuery: q, broker: b, into: into}
	if f.By = cmp.Or(q.By, ByAnyKey); q.Max == 0 || q.Max > KeyHitsMax {
		f.Max = KeyHitsMax
	}
	defer b.reader.Report(reader.Use{Operation: reader.QueryMessage, Topic: max(wanted.Topic, 0)}, &f.trace)
	held := len(into.Messages)
	if err := b.reader.Tracing(&f.trace).SearchKey(wanted, f.examine); errors.Is(err, state.ErrSearchCut) || errors.Is(err, reader.ErrSearchCut) {
		f.stopped = errSearchCut(err.Error())
	} else if err != nil {
		f.stopped = b.readError(Queue{}, err)
	}
	slices.Reverse(f.hits)
	slices.Reverse(into.Messages[held:])
	return f.hits, f.outcome()
}

func (b *Broker) checkKeyQuery(q KeyQuery) (state.KeySearch, error) {
	wanted := state.KeySearch{Key: q.Key, From: q.From, To: cmp.Or(q.To, math.MaxInt64)}
	switch err := b.checkReadable(); {
	case err != nil:
		return wanted, err
	case q.Key == "":
		return wanted, refuse(Invalid, "the key to search for is empty")
	case q.Max < 0:
		return wanted, refuse(Invalid, "a search asks for at least one message, not %d", q.Max)
	case wanted.From > wanted.To:
		return wanted, refuse(Invalid, "the range of times ends at %d, before it begins at %d", q.To, q.From)
	}
	if err := b.catchUp(); err != nil || q.Topic == "" {
		return wanted, err
	}
	topic := b.topic(q.Topic)
	if topic == nil {
		return wanted, errNoTopic(q.Topic)
	}
	wanted.Topic = cmp.Or(topic.ID, -1) // a built-in topic has no id until it is stored, and 0 would search them all
	return wanted, nil
}

func errSearchCut(why string) error {
	return refuse(Invalid, "%s, so older messages may have the key too; name a topic, or an earlier or shorter range of times", why)
}

// finder is a search by key in progress.
type finder struct {
	KeyQuery
	broker *Broker
	into   *reader.Batch
	hits   []Hit
	trace  reader.Trace

	examined      int
	loaded, taken int // bytes
	damaged       int
	firstDamage   error
	stopped       error
}

func (f *finder) examine(c state.Candidate) (more bool) {
	if f.examined++; f.examined > keyCandidatesMax || f.loaded > keyLoadedBytesMax {
		f.stopped = errSearchCut(fmt.Sprintf("the search stopped after %d candidates and %d MiB", f.examined-1, f.loaded>>20))
		return false
	}
	if c.Settled && !f.Settled {
		return true
	}
	switch err := f.broker.reader.Tracing(&f.trace).One(c.Queue, c.Offset, f.take, f.into); {
	case err == nil:
		f.hits = append(f.hits, Hit{c.Queue, c.Offset})
	case errors.Is(err, commitlog.ErrCorrupt):
		f.damaged, f.loaded, f.firstDamage = f.damaged+1, f.loaded+damageBytes, cmp.Or(f.firstDamage, err)
	case !errors.Is(err, reader.ErrNotFound):
		f.stopped = f.broker.readError(Queue{}, err)
	}
	return f.stopped == nil && len(f.hits) < f.Max
}

func (f *finder) take(m *message.Message) bool {
	if f.loaded += m.Size(); !f.hasKey(m.Properties) {
		return false
	}
	if f.taken += m.Size(); f.taken > KeyHitBytesMax && len(f.hits) > 0 {
		f.stopped = errSearchCut(fmt.Sprintf("one answer holds at most %d MiB", KeyHitBytesMax>>20))
	}
	return f.stopped == nil
}

func (f *finder) hasKey(p message.Properties) bool {
	for property, key := range state.MessageKeys(p) {
		if string(key) == f.Key && f.By&keyKinds[property] != 0 {
			return true
		}
	}
	return false
}

// outcome says why the hits may not be all that was asked for.
func (f *finder) outcome() error {
	switch {
	case f.damaged > 0:
		err := refuse(Damaged, "%d of the messages that may have the key cannot be read; the newest: %v", f.damaged, f.firstDamage)
		f.broker.Note(f.firstDamage.Error())
		return errors.Join(err, f.stopped)
	case f.stopped == nil && len(f.hits) == 0 && !f.broker.config.KeyIndex:
		return refuse(NotFound, "messages are not indexed by their keys while messageIndexEnable is false")
	}
	return f.stopped
}

// finishKeySweep gives the key index the entries that it needs to reclaim space, which an idle broker would not.
func (b *Broker) finishKeySweep() (err error) {
	for steps := 0; err == nil && steps < keySweepStepsMax && b.state.SweepingKeys(); steps++ {
		err = b.seq.confirm(func(d decision) { d.add(&state.Record{Kind: state.KindExpire}) }) // of no queue
	}
	return err
}
