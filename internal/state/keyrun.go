package state

import (
	"encoding/binary"
	"math"
	"slices"
)

// The key index cuts the log's keys into runs. A run has a head, pages of entries and a filter, and names no other
// run. An entry goes straight to the page that its hash selects, so nothing is ever sorted. All of these numbers
// are part of the stored format.
const (
	keysPerRun   = 1 << 14 // a run ends with the message that brings it to this many
	pagesPerRun  = 32
	blocksPerRun = 256
	// The filters of this many runs are stored block by block, so that a search reads its block of each in one scan.
	runsPerShelf = 256
)

// runHead says which messages a run covers.
type runHead struct {
	firstTime, lastTime int64
	spans               []span
}

// span is the offsets of a queue's first and last message in a run.
type span struct {
	queue       QueueKey
	first, last int64
}

func (h *runHead) append(dst []byte) []byte {
	dst = appendVarints(dst, h.firstTime, h.lastTime, int64(len(h.spans)))
	for _, s := range h.spans {
		dst = appendVarints(dst, int64(s.queue.Topic), int64(s.queue.ID), s.first, s.last-s.first)
	}
	return dst
}

func (h *runHead) decodeTimes(in *varints) { h.firstTime, h.lastTime = in.int64(), in.int64() }

func (h *runHead) decode(in *varints) {
	h.decodeTimes(in)
	h.spans = h.spans[:0]
	for range in.upTo(keysPerRun) {
		s := span{queue: QueueKey{TopicID(in.int64()), int32(in.upTo(HalfQueue))}, first: in.int64()}
		s.last = s.first + in.int64()
		h.spans = append(h.spans, s)
	}
}

// keyPage holds entries in the log's order. Each is a tag of 3 bytes, then three varints: the number of its span,
// its offset from the span's first, and its store time less that of the entry before.
type keyPage struct {
	entries  []byte
	lastTime int64
}

// keyEntry is an entry of a page, with its time in full.
type keyEntry struct{ span, step, time int64 }

func (p *keyPage) add(h keyHash, e keyEntry) {
	put, tag := binary.AppendUvarint, h.tag()
	p.entries = put(put(put(append(p.entries, tag[0], tag[1], tag[2]), uint64(e.span)), uint64(e.step)), uint64(e.time-p.lastTime))
	p.lastTime = e.time
}

// appendTagged reads a page's entries, and adds to dst those with a tag, once for each message.
func appendTagged(dst []keyEntry, in *varints, tag [3]byte) []keyEntry {
	var e keyEntry
	for len(in.rest) > len(tag) {
		tagged := [3]byte(in.rest) == tag
		in.rest = in.rest[len(tag):]
		e = keyEntry{in.int64(), in.int64(), e.time + int64(in.upTo(math.MaxUint64))}
		if tagged && (len(dst) == 0 || dst[len(dst)-1] != e) {
			dst = append(dst, e)
		}
	}
	in.bad = in.bad || len(in.rest) > 0
	return dst
}

// openRun is the newest run, which is in memory.
type openRun struct {
	runHead
	keys   int64
	pages  [pagesPerRun]keyPage
	filter [blocksPerRun]filterBlock
	spanOf map[QueueKey]int
}

// add takes a message record that has keys.
func (o *openRun) add(r *Record) {
	if o.keys == 0 {
		o.firstTime = r.Time
	}
	at, known := o.spanOf[r.Queue]
	if !known {
		at = len(o.spans)
		o.spanOf[r.Queue], o.spans = at, append(o.spans, span{queue: r.Queue, first: r.Offset})
	}
	o.spans[at].last, o.lastTime = r.Offset, r.Time
	e := keyEntry{int64(at), r.Offset - o.spans[at].first, r.Time}
	for hashes := r.Data; len(hashes) >= keyHashBytes; hashes = hashes[keyHashBytes:] {
		h := parseKeyHash(hashes)
		o.pages[h.page()].add(h, e)
		o.filter[h.block()].add(h, r.Queue.Topic)
		o.keys++
	}
}

// pageBytesKept is a few times a page's usual size. Hot keys must not, in time, leave every page a large buffer.
const pageBytesKept = 16 << 10

func (o *openRun) reset() {
	o.runHead, o.keys = runHead{spans: o.spans[:0]}, 0
	for i, p := range o.pages {
		if o.pages[i] = (keyPage{}); cap(p.entries) <= pageBytesKept {
			o.pages[i].entries = p.entries[:0]
		}
	}
	clear(o.filter[:])
	clear(o.spanOf)
}

func (o *openRun) append(dst []byte) []byte {
	if dst = appendVarints(dst, o.keys); o.keys == 0 {
		return dst
	}
	size := len(o.filter) * len(filterBlock{})
	for _, p := range o.pages {
		size += 2*binary.MaxVarintLen64 + len(p.entries)
	}
	dst = slices.Grow(o.runHead.append(dst), size)
	for _, p := range o.pages {
		dst = append(appendVarints(dst, p.lastTime, int64(len(p.entries))), p.entries...)
	}
	for i := range o.filter {
		dst = append(dst, o.filter[i][:]...)
	}
	return dst
}

func (o *openRun) decode(in *varints) {
	if o.keys = in.int64(); o.keys == 0 {
		return
	}
	o.runHead.decode(in)
	for i, s := range o.spans {
		o.spanOf[s.queue] = i
	}
	for i := range o.pages {
		o.pages[i] = keyPage{lastTime: in.int64(), entries: append([]byte(nil), in.bytes()...)}
	}
	in.bad = in.bad || len(in.rest) != blocksPerRun*len(filterBlock{})
	for i := range o.filter {
		in.rest = in.rest[copy(o.filter[i][:], in.rest):]
	}
}

func appendRunKey(dst []byte, prefix byte, run int64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, prefix), uint64(run))
}

func appendPageKey(dst []byte, run int64, page byte) []byte {
	return append(appendRunKey(dst, prefixKeyPage, run), page)
}

func appendBlockKey(dst []byte, run int64, block byte) []byte {
	return append(appendRunKey(dst, prefixKeyFilter, run/runsPerShelf), block, byte(run%runsPerShelf))
}

func parseRun(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1:])) }
