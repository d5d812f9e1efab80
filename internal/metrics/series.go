package metrics

import (
	"sync"
	"sync/atomic"
)

// offsetsMax bounds the queues, over all readings, whose last pull is remembered.
const offsetsMax = 1 << 21

// Count is an amount of traffic. Bytes are those of messages as they are stored and delivered.
type Count struct{ Requests, Messages, Bytes int64 }

func (c Count) minus(earlier Count) Count {
	return Count{c.Requests - earlier.Requests, c.Messages - earlier.Messages, c.Bytes - earlier.Bytes}
}

// Flow counts traffic in one direction.
type Flow struct {
	requests, messages, bytes atomic.Int64
	samples                   *samples // guarded by past.mu; nil until one is taken
}

// Add counts one request.
func (f *Flow) Add(messages, bytes int) {
	f.requests.Add(1)
	f.messages.Add(int64(messages))
	f.bytes.Add(int64(bytes))
}

// Total returns the count since the start.
func (f *Flow) Total() Count { return Count{f.requests.Load(), f.messages.Load(), f.bytes.Load()} }

// MessageType is what a send asks for.
type MessageType uint8

// The types of message.
const (
	Normal MessageType = iota
	FIFO
	Delay
	Transaction
	messageTypes
)

// String returns the name that RocketMQ has in its labels.
func (t MessageType) String() string {
	return [messageTypes]string{"normal", "fifo", "delay", "transaction"}[t]
}

// Topic holds the counts of one topic.
type Topic struct {
	Name  string
	In    Flow
	Sizes [messageTypes]*Histogram // of each message sent, in bytes
	// Delays has the milliseconds that each timer, delay level and retry was parked for.
	Delays   *Histogram
	Released atomic.Int64
	// Finishes has the milliseconds from the storing of each half message until its decision.
	Finishes              *Histogram
	Committed, RolledBack atomic.Int64

	// Sizes[Normal] lies here, so that with many topics a send waits for memory once, and not three times.
	normalSizes   Histogram
	normalBuckets [8]atomic.Int64
}

func newTopic(name string) *Topic {
	t := &Topic{Name: name, Delays: NewHistogram(delayBounds), Finishes: NewHistogram(finishBounds)}
	t.Sizes[Normal], t.normalSizes.bounds, t.normalSizes.buckets = &t.normalSizes, sizeBounds, t.normalBuckets[:len(sizeBounds)+1]
	for other := Normal + 1; other < messageTypes; other++ {
		t.Sizes[other] = NewHistogram(sizeBounds)
	}
	return t
}

// Reading holds the counts of one group in one topic. What a group gets again through its retry topic is a reading
// of that topic.
type Reading struct {
	Group, Topic string
	Out          Flow
	// These make up Out. Popped is first deliveries, and Repeated the later ones.
	Pulled, Popped, Repeated Flow
	SentBack, DeadLetters    atomic.Int64

	mu         sync.Mutex
	pulled     []int64       // by queue
	allOffsets *atomic.Int64 // nil if it keeps none
}

// NotePull remembers where the last pull of a queue ended.
func (r *Reading) NotePull(queue int32, next int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if missing := int64(queue) + 1 - int64(len(r.pulled)); missing > 0 {
		if r.allOffsets == nil || r.allOffsets.Load()+missing > offsetsMax {
			return
		}
		r.allOffsets.Add(missing)
		r.pulled = append(r.pulled, make([]int64, missing)...)
	}
	r.pulled[queue] = next
}

// LastPull returns where the last pull of a queue ended, or 0. r may be nil.
func (r *Reading) LastPull(queue int32) int64 {
	if r == nil {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if int(queue) >= len(r.pulled) {
		return 0
	}
	return r.pulled[queue]
}

func (r *Reading) dropOffsets() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.allOffsets != nil {
		r.allOffsets.Add(-int64(len(r.pulled)))
	}
	r.pulled, r.allOffsets = nil, nil
}
