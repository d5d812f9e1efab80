package columnar

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/quickzstd"
)

const (
	// A page ends before the row that finds it this full.
	pageBytes  = 120 << 10
	pageValues = 8192

	keptBytesMax = 24 << 20 // of buffers, from one group to the next
)

// Column takes the values of a field. Each comes with a repetition level: 0 starts a row, and Again continues a list
// or a map. Values are stored plainly or by a dictionary, the two ways that every engine reads.
type Column struct {
	Field lake.Field
	Parts []*Column // as Field.Fields

	encoder           *Encoder
	path              []string
	leaves            []*Column
	defined, repeated uint8 // the levels of a value that is present

	*buffers
	count, booleans int  // in the open page
	quickUpTo       int  // the count up to which entering a value takes nothing but counting it
	placing         bool // values holds places in the dictionary; once that has not paid, it is not tried again
	chunk           chunk
	bounds          bounds
	series          *quickzstd.Series // nil until a page is large
}

type buffers struct {
	repetitions, definitions, values []byte // of the open page; definitions ends with the last that is absent
	pages                            []byte // of the open chunk
	dictionary                       dictionary
}

func (b *buffers) held() int {
	return cap(b.repetitions) + cap(b.definitions) + cap(b.values) + cap(b.pages) + cap(b.dictionary.plain)
}

func (b *buffers) empty() {
	b.repetitions, b.definitions, b.values, b.pages = b.repetitions[:0], b.definitions[:0], b.values[:0], b.pages[:0]
}

// Again is the repetition level of every entry of a list or a map but its first.
func (c *Column) Again() uint8 { return c.repeated + 1 }

// Null adds a null to a column of any kind that is not required.
func (c *Column) Null(repetition uint8) { c.absent(repetition, c.defined-1) }

// Empty adds a list or a map with no entries.
func (c *Column) Empty(repetition uint8) { c.absent(repetition, c.defined) }

func (c *Column) absent(repetition, definition uint8) {
	for _, leaf := range c.leaves {
		leaf.enter(repetition)
		leaf.defineUpTo(leaf.count - 1)
		leaf.definitions = append(leaf.definitions, definition)
		leaf.chunk.nulls++
	}
}

// Integer adds an Int, a Long, a Date or a Timestamp, or a Boolean as 0 or 1.
func (c *Column) Integer(repetition uint8, v int64) {
	if c.enter(repetition); c.placing {
		if place, ok := c.dictionary.guess(); ok && c.dictionary.keys[place] == uint64(v) { // so the bounds have it too
			c.values, c.dictionary.latest = append(c.values, place), place
			return
		}
	}
	c.bounds.addInteger(v)
	switch c.Field.Kind {
	case lake.Boolean:
		if c.booleans%8 == 0 {
			c.values = append(c.values, 0)
		}
		c.values[c.booleans/8] |= byte(v) << (c.booleans % 8)
		c.booleans++
	case lake.Int, lake.Date:
		c.number(uint64(v), 4)
	default:
		c.number(uint64(v), 8)
	}
}

// Real adds a Float or a Double.
func (c *Column) Real(repetition uint8, v float64) {
	c.enter(repetition)
	c.bounds.addReal(v)
	if c.Field.Kind == lake.Float {
		c.number(uint64(math.Float32bits(float32(v))), 4)
	} else {
		c.number(math.Float64bits(v), 8)
	}
}

func (c *Column) number(word uint64, size int) {
	if c.placing {
		if place, ok := c.dictionary.placeNumber(word, size); ok {
			c.values = append(c.values, place)
			return
		}
		c.stopPlacing()
	}
	c.values = appendNumber(c.values, word, size)
}

// stopPlacing makes the open page plain. Those before it keep the dictionary.
func (c *Column) stopPlacing() {
	places := slices.Clone(c.values)
	c.placing, c.values = false, c.values[:0]
	for _, place := range places {
		c.values = append(c.values, c.dictionary.entry(place)...)
	}
}

// Bytes adds a String or a Binary.
func (c *Column) Bytes(repetition uint8, v []byte) {
	c.enter(repetition)
	bounded := c.Field.Kind == lake.String && c.repeated == 0
	if c.placing {
		if place, ok := c.dictionary.guess(); ok && string(c.dictionary.entry(place)[4:]) == string(v) {
			c.values, c.dictionary.latest = append(c.values, place), place
			return
		} else if place, added, ok := c.dictionary.placeBytes(v); ok {
			if c.values = append(c.values, place); added && bounded {
				c.bounds.addText(v)
			}
			return
		}
		c.stopPlacing()
	}
	if bounded {
		c.bounds.addText(v)
	}
	at, end := len(c.values), len(c.values)+4+len(v)
	if end > cap(c.values) {
		c.values = slices.Grow(c.values, end-at)
	}
	c.values = c.values[:end]
	binary.LittleEndian.PutUint32(c.values[at:], uint32(len(v)))
	if copy(c.values[at+4:], v); end >= pageBytes { // pageValues of anything else take less
		c.quickUpTo = 0
	}
}

// BytesOrNull starts a row with a String or a Binary, or with a null for nil.
func (c *Column) BytesOrNull(v []byte) {
	if v == nil {
		c.Null(0)
	} else {
		c.Bytes(0, v)
	}
}

func (c *Column) defineUpTo(count int) {
	for len(c.definitions) < count {
		c.definitions = append(c.definitions, c.defined)
	}
}

// enter counts a value. It is just small enough to be inlined.
func (c *Column) enter(repetition uint8) {
	if c.count++; c.count > c.quickUpTo {
		c.enterSlowly(repetition)
	}
}

func (c *Column) enterSlowly(repetition uint8) {
	if repetition == 0 && (len(c.values) >= pageBytes || c.count > pageValues) {
		c.count--
		c.endPage()
		c.count = 1
	}
	if c.repeated > 0 {
		c.repetitions = append(c.repetitions, repetition)
	} else {
		c.quickUpTo = pageValues
	}
}
