package columnar

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/format"
)

const (
	julianDayOf1970 = 2440588
	microsPerDay    = 86400e6
)

// Cursor reads a column chunk a value at a time.
type Cursor struct {
	decoder     *Decoder
	leaf        Leaf
	chunk       *format.ColumnMetaData
	offset, end int64 // of the pages to come
	unread      int64 // values in the chunk
	left        int64 // values in the page
	header      format.PageHeader

	window                          window
	page, dictionary, entries, last []byte

	repetitions, definitions hybrid
	repetition               uint64 // of the next value, if peeked
	peeked                   bool
	encoding                 format.Encoding
	values                   input
	places                   hybrid
	numbers, prefixes        deltas
	at                       int // how many of the page's booleans or split numbers are read

	value   Value
	seen    bounds
	sawNull bool
}

func (c *Cursor) start(leaf Leaf, chunk *format.ColumnMetaData) {
	c.seen.seen, c.sawNull = false, false
	c.leaf, c.chunk, c.unread, c.left, c.peeked = leaf, chunk, chunk.NumValues, 0, false
	c.window.data, c.entries = c.window.data[:0], c.entries[:0]
	if c.offset, c.end = c.decoder.extent(chunk); chunk.Type != leaf.Type {
		c.damaged("its type is not the schema's")
	}
}

func (c *Cursor) damaged(why string) { c.decoder.Damaged("column %.100q: %s", c.leaf.Top, why) }

func (c *Cursor) startValues(page input, encoding format.Encoding, count int32) {
	c.left, c.encoding, c.values, c.at = int64(count), encoding, page, 0
	c.places, c.numbers, c.prefixes, c.last = hybrid{}, deltas{}, deltas{}, c.last[:0]
	switch isBytes := c.leaf.Type == format.ByteArray; {
	case page.bad:
		c.damaged("a page's levels are malformed")
	case encoding == format.Plain || len(page.rest) == 0: // a page of nulls may have nothing
		c.encoding = format.Plain
	case encoding == oldDictionary || encoding == format.RLEDictionary:
		c.encoding = format.RLEDictionary
		c.places = hybrid{width: uint64(page.rest[0]), input: input{rest: page.rest[1:]}}
	case encoding == format.RLE && c.leaf.Type == format.Boolean:
		c.places = newLevels(c.values.take(uint64(c.values.uint32())), 1)
	case encoding == format.ByteStreamSplit && numberBytes[c.leaf.Type] != 0:
	case encoding == format.DeltaBinaryPacked && (c.leaf.Type == format.Int32 || c.leaf.Type == format.Int64):
		c.numbers = newDeltas(page.rest)
	case encoding == format.DeltaLengthByteArray && isBytes:
		c.numbers = newDeltas(page.rest)
		c.values = c.numbers.after()
	case encoding == format.DeltaByteArray && isBytes:
		c.prefixes = newDeltas(page.rest)
		c.numbers = newDeltas(c.prefixes.after().rest)
		c.values = c.numbers.after()
	default:
		c.damaged("its encoding is unknown")
	}
}

// Value is bytes, or else an integer: a boolean as 0 or 1, a timestamp in microseconds, a real as the bits of a float64.
type Value struct {
	Integer int64
	Bytes   []byte // not nil, unless Null
	Null    bool
	NoEntry bool // the list or map is null or empty
	Absent  bool // it is null
}

// Next returns the next value, which is valid until the cursor is used again.
func (c *Cursor) Next() *Value {
	v := &c.value
	if !c.ready() {
		*v = Value{Null: true, NoEntry: true, Absent: true}
		return v
	}
	c.left, c.unread, c.peeked = c.left-1, c.unread-1, false
	var definition uint64
	if c.leaf.defined > 0 {
		definition = c.definitions.next()
	}
	v.NoEntry, v.Absent = definition < c.leaf.entry, definition+1 < c.leaf.entry
	if v.Null = definition < c.leaf.defined; v.Null {
		v.Integer, v.Bytes = 0, nil
	} else if c.encoding == format.Plain && c.leaf.Type != format.Boolean {
		v.Integer, v.Bytes = c.plain(&c.values)
	} else {
		v.Integer, v.Bytes = c.decode()
	}
	if definition > c.leaf.defined || c.definitions.bad || c.repetitions.bad || c.values.bad || c.places.bad || c.numbers.bad || c.prefixes.bad {
		c.damaged("a page's values are malformed")
	}
	if c.decoder.Watch && c.leaf.Repeated == 0 {
		c.watch(v)
	}
	return v
}

// More reports whether the next value continues the list or map of the one before.
func (c *Cursor) More() bool { return c.unread > 0 && c.ready() && c.repetition > 0 }

// End checks that no value is left.
func (c *Cursor) End() {
	if c.unread != 0 {
		c.damaged("it has more values than there are rows")
	}
}

func (c *Cursor) ready() bool {
	if c.decoder.err != nil || c.left == 0 && !c.nextPage() {
		return false
	}
	if c.leaf.Repeated > 0 && !c.peeked {
		c.repetition, c.peeked = c.repetitions.next(), true
	}
	return true
}

// decode is for every encoding but the plain one of whole bytes.
func (c *Cursor) decode() (int64, []byte) {
	switch c.encoding {
	case format.RLEDictionary:
		place := c.places.next()
		if place >= uint64(len(c.entries)/4) {
			c.places.fail()
			return 0, nil
		}
		return c.plain(&input{rest: c.dictionary[binary.LittleEndian.Uint32(c.entries[4*place:]):]})
	case format.DeltaBinaryPacked:
		return c.integer(c.numbers.next()), nil
	case format.DeltaLengthByteArray:
		return 0, c.values.take(uint64(int32(c.numbers.next())))
	case format.DeltaByteArray:
		return 0, c.extendLast(uint64(int32(c.prefixes.next())), c.values.take(uint64(int32(c.numbers.next()))))
	case format.RLE:
		return int64(c.places.next()), nil
	case format.ByteStreamSplit:
		return c.gatherSplit(), nil
	default:
	}
	if c.at++; c.at > 8*len(c.values.rest) {
		c.values.fail()
		return 0, nil
	}
	return int64(unpack(c.values.rest, uint64(c.at-1), 1)), nil
}

var numberBytes = map[format.Type]int{format.Int32: 4, format.Float: 4, format.Int64: 8, format.Double: 8}

// gatherSplit reads a number from a page that has all first bytes, then all second bytes, and so on.
func (c *Cursor) gatherSplit() int64 {
	size := numberBytes[c.leaf.Type]
	count := len(c.values.rest) / size
	if c.at++; c.at > count {
		c.values.fail()
		return 0
	}
	var word [8]byte
	for i := range size {
		word[i] = c.values.rest[i*count+c.at-1]
	}
	v, _ := c.plain(&input{rest: word[:]})
	return v
}

// extendLast returns the start of the value before, followed by a suffix.
func (c *Cursor) extendLast(shared uint64, suffix []byte) []byte {
	before := c.last
	if shared > uint64(len(before)) {
		c.prefixes.fail()
		return nil
	}
	n := int64(shared) + int64(len(suffix))
	if !c.decoder.resize(&c.last, n+1) { // one more, so that an empty value is not nil
		return nil
	}
	c.last = append(append(c.last[:0], before[:shared]...), suffix...)
	return c.last
}

func (c *Cursor) plain(in *input) (int64, []byte) {
	switch c.leaf.Type {
	case format.Int32:
		return c.integer(int64(in.uint32())), nil
	case format.Int64:
		return c.integer(int64(in.uint64())), nil
	case format.Float:
		return int64(math.Float64bits(float64(math.Float32frombits(in.uint32())))), nil
	case format.Double:
		return int64(in.uint64()), nil
	case format.Int96:
		nanos, day := int64(in.uint64()), int64(in.uint32())
		return (day-julianDayOf1970)*microsPerDay + nanos/1e3, nil
	default:
		return 0, in.take(uint64(in.uint32()))
	}
}

func (c *Cursor) integer(stored int64) int64 {
	switch {
	case c.leaf.Type == format.Int32:
		return int64(int32(stored))
	case c.leaf.nanosPerUnit == 1:
		return stored / 1e3
	case c.leaf.nanosPerUnit == 1e6:
		return stored * 1e3
	}
	return stored
}
