package broker

import (
	"errors"
	"maps"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/cpu"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/metrics"
	"github.com/varvemq/varve/internal/state"
)

// An address is epoch:10 extent:39 slot:14.
//
// A send may be answered, with its address, from a tail that a power cut then takes. So each term starts
// by logging a jump over more extents than a backlog can open, and no address is ever given twice.
const (
	termGapExtents = 1 << 20
	epochShift     = 53
)

// Even a backlog of messages that each open an extent, plus one batch, stays inside the gap.
const _ = uint(termGapExtents - sendBacklogBytesMax/waiterBytes - BatchMessagesMax)

// RestoredAddress returns where a restored store starts to hand out addresses. Nothing tells it of other restores of
// the same manifest, or of later takeovers, that have the same epoch, so it keeps clear of them by chance: it takes one
// of 2^37 extents in the epoch's second quarter.
func RestoredAddress(epoch, random uint64) message.Address {
	const quarter = 1 << (epochShift - 2)
	return message.Address(epoch<<epochShift + quarter + random%quarter/state.ExtentSize*state.ExtentSize)
}

// positionsRememberedMax bounds the cache that keeps repeated commits out of the log.
const positionsRememberedMax = 1 << 18

// view is the state as it will be once everything pending is applied. It is guarded by sequencer.mu.
type view struct {
	state.Counters
	topics     map[string]*topicView
	topicsByID map[state.TopicID]*topicView
	groups     map[string]*state.Group
	groupIDs   map[state.GroupID]bool
	users      map[string]*auth.User
	queueCount int
	locks      map[state.Claim]state.Lock
	resets     map[state.Claim]int64
	fences     map[state.Claim]fence // of this term
	positions  map[state.Claim]int64 // some of those committed in this term
	standing   state.Standing
	settings   config.Online
	agendas    map[state.Claim]*agenda
	movedAt    int64 // the last batch that may change items or cursors behind an agenda that is not in the view
}

type topicView struct {
	*state.Topic
	compacts       bool
	queues         []queueView // grown on demand
	timers, halves queueView
	turn           uint32         // for sends that leave the queue to us
	counts         *metrics.Topic // see countsOf
}

type queueView struct {
	nextOffset  int64
	nextAddress message.Address
	addresses   int64 // left in its extents
	floor       int64 // what lies below may be about to expire, so a pop whose cursor is there waits
}

func (t *topicView) queue(id int32) *queueView {
	switch id {
	case state.TimerQueue:
		return &t.timers
	case state.HalfQueue:
		return &t.halves
	}
	if missing := int(id) + 1 - len(t.queues); missing > 0 {
		t.queues = append(t.queues, make([]queueView, missing)...)
	}
	return &t.queues[id]
}

// expectSend has the processor fetch what a send will change while it waits for the topic's settings. With many
// topics, none of it is in the cache.
func (t *topicView) expectSend(queue int32) {
	if cpu.PrefetchValue(t.counts); queue >= 0 && int(queue) < len(t.queues) {
		cpu.PrefetchValue(&t.queues[queue])
	}
}

// newView starts from a state that has applied everything the leader inherited.
func newView(st *state.Store) (*view, error) {
	v := &view{
		Counters: st.Progress().Counters,
		topics:   map[string]*topicView{}, groups: map[string]*state.Group{}, positions: map[state.Claim]int64{},
		topicsByID: map[state.TopicID]*topicView{}, groupIDs: map[state.GroupID]bool{}, agendas: map[state.Claim]*agenda{},
	}
	byID := v.topicsByID
	for _, topic := range st.Topics() {
		byID[topic.ID] = &topicView{Topic: topic, compacts: compacts(topic)}
		v.topics[topic.Name] = byID[topic.ID]
		v.queueCount += int(topic.Queues())
	}
	st.EachQueue(func(key state.QueueKey, bounds state.Bounds) { byID[key.Topic].queue(key.ID).nextOffset = bounds.Max })
	for _, group := range st.Groups() {
		v.groups[group.Name], v.groupIDs[group.ID] = group, true
	}
	var locksErr, resetsErr error
	v.locks, locksErr = st.Locks()
	v.resets, resetsErr = st.Resets()
	v.fences = map[state.Claim]fence{}
	v.standing, v.settings = st.Standing(), st.Settings().Values
	return v, errors.Join(locksErr, resetsErr)
}

// decision is the right to change the view. Each change goes into the log as a record at the same time.
type decision struct {
	*view
	seq *sequencer
}

func (d decision) add(r *state.Record) { d.seq.open().Add(r) }

func (d decision) lead(epoch uint64) {
	d.NextAddress = max(d.NextAddress+termGapExtents*state.ExtentSize, message.Address(epoch<<epochShift))
	d.add(&state.Record{Kind: state.KindLead, Address: d.NextAddress})
}

// place gives count messages consecutive offsets and consecutive addresses.
func (d decision) place(q *queueView, count int64) (offset int64, address message.Address) {
	if q.addresses < count {
		q.addresses = (count + state.ExtentSize - 1) / state.ExtentSize * state.ExtentSize
		q.nextAddress, d.NextAddress = d.NextAddress, d.NextAddress+message.Address(q.addresses)
	}
	offset, address = q.nextOffset, q.nextAddress
	q.nextOffset, q.nextAddress, q.addresses = offset+count, address+message.Address(count), q.addresses-count
	return offset, address
}

// claim returns the key of a group's position or lock in a queue.
func (d decision) claim(group *state.Group, q Queue) (state.Claim, error) {
	topic := d.topics[q.Topic]
	if topic == nil {
		return state.Claim{}, errNoTopic(q.Topic)
	}
	return state.Claim{Group: group.ID, Queue: state.QueueKey{Topic: topic.ID, ID: q.ID}}, checkQueue(topic.Topic, q.ID, topic.Queues())
}

func (d decision) forgetClaims(gone func(state.Claim) bool) {
	maps.DeleteFunc(d.locks, func(c state.Claim, _ state.Lock) bool { return gone(c) })
	maps.DeleteFunc(d.resets, func(c state.Claim, _ int64) bool { return gone(c) })
	maps.DeleteFunc(d.positions, func(c state.Claim, _ int64) bool { return gone(c) })
	maps.DeleteFunc(d.agendas, func(c state.Claim, _ *agenda) bool { return gone(c) })
	maps.DeleteFunc(d.fences, func(c state.Claim, _ fence) bool { return gone(c) })
	d.noteResets()
}

func claimRecord(kind state.Kind, c state.Claim, offset int64) *state.Record {
	return &state.Record{Kind: kind, Group: c.Group, Queue: c.Queue, Offset: offset}
}
