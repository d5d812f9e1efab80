package columnar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
)

const (
	footerBytesMax = 16 << 20
	leavesMax      = 4096
	pathBytesMax   = 4096
	// PageBytesMax has room for the largest message that a broker can be set to take.
	PageBytesMax = 66 << 20
	heldBytesMax = 192 << 20 // by all buffers together: such a page, packed and plain, and the other columns'

	tailBytes = 256 << 10 // read at first: most footers, and the whole of a small file
	spanBytes = 16 << 20  // a row group up to this size is read in one request
)

// ErrDamaged means that a file is not Parquet that can be read within this package's limits.
var ErrDamaged = errors.New("the data file is damaged")

// Decoder reads one file after another, and keeps its buffers between them. The zero value is ready.
// It remembers its first fault, after which cursors give nulls.
type Decoder struct {
	Leaves []Leaf
	Rows   int64
	Label  string // the Encoder's, or empty
	Watch  bool   // makes cursors note the bounds of what they read

	readAt      func(dst []byte, offset int64) error
	groups      []format.RowGroup
	dataEnd     int64
	tail, span  window
	cursors     []*Cursor
	held        int
	windowBytes int64
	zstd        *zstd.Decoder
	err         error
}

// Leaf is a primitive column of a file.
type Leaf struct {
	Top      string // the name of the top-level column that it is, or is part of
	Path     string // its names, joined by dots; the parts of a list or a map go by their place
	TopID    int    // that column's field id, or 0
	Type     format.Type
	Repeated int // how many lists and maps it lies in

	index          int
	defined, entry uint64 // the definition levels of a value, and of an entry of the innermost list
	nanosPerUnit   int64  // 0 unless it is a timestamp
}

// IsTime reports whether the column holds timestamps.
func (l Leaf) IsTime() bool { return l.nanosPerUnit != 0 || l.Type == format.Int96 }

// window is a part of the file.
type window struct {
	offset int64
	data   []byte
}

func (w *window) holds(offset, n int64) bool {
	return offset >= w.offset && offset+n <= w.offset+int64(len(w.data))
}

// Err returns the first fault: an error of readAt, or ErrDamaged.
func (d *Decoder) Err() error { return d.err }

// Cause says what the first fault is, for a file that is not a data file.
func (d *Decoder) Cause() string { return strings.TrimPrefix(d.err.Error(), ErrDamaged.Error()+": ") }

// Damaged records a fault in the file.
func (d *Decoder) Damaged(why string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(why, args...))
	}
}

// Open reads the footer of a file.
func (d *Decoder) Open(size int64, readAt func(dst []byte, offset int64) error) error {
	if cap(d.tail.data) > 2*tailBytes {
		d.held, d.tail = d.held-cap(d.tail.data), window{}
	}
	d.readAt, d.err, d.Leaves, d.Rows, d.groups = readAt, nil, nil, 0, nil
	d.span.data = d.span.data[:0]
	const frame = int64(2*len(Magic) + 4)
	if size < frame || size > math.MaxInt64/4 {
		d.Damaged("it has %d bytes", size)
	}
	if !d.fill(&d.tail, max(0, size-tailBytes), min(size, tailBytes)) {
		return d.err
	}
	end := d.tail.data[len(d.tail.data)-8:]
	length := int64(binary.LittleEndian.Uint32(end))
	d.dataEnd = size - 8 - length
	switch {
	case string(end[4:]) != Magic || d.tail.offset == 0 && string(d.tail.data[:4]) != Magic:
		d.Damaged("it lacks Parquet's marks")
	case length > min(size-frame, footerBytesMax):
		d.Damaged("its footer claims %d bytes, of at most %d", length, min(size-frame, footerBytesMax))
	case d.tail.holds(d.dataEnd, length) || d.fill(&d.tail, d.dataEnd, length):
		d.takeFooter(d.tail.data[d.dataEnd-d.tail.offset:][:length])
	}
	return d.err
}

func (d *Decoder) takeFooter(encoded []byte) {
	var footer format.FileMetaData
	if _, ok := decodeThrift(encoded, &footer); !ok || len(footer.Schema) == 0 {
		d.Damaged("its footer is malformed, or too intricate")
		return
	}
	d.Label = ""
	for _, pair := range footer.KeyValueMetadata {
		if pair.Key == labelKey {
			d.Label = pair.Value
		}
	}
	rest := footer.Schema[1:]
	for left := footer.Schema[0].NumChildren.V; left > 0 && d.err == nil; left-- {
		rest = d.takeField(rest, Leaf{}, 0, -1)
	}
	for _, group := range footer.RowGroups {
		if len(group.Columns) != len(d.Leaves) || group.NumRows < 0 || group.NumRows > math.MaxInt32 {
			d.Damaged("a row group has %d columns and %d rows", len(group.Columns), group.NumRows)
		}
		d.Rows += group.NumRows
	}
	if d.groups = footer.RowGroups; d.Rows != footer.NumRows {
		d.Damaged("its footer counts %d rows, and its groups %d", footer.NumRows, d.Rows)
	}
}

// takeField adds the leaves of the field that starts the elements, and returns the elements after it.
// place is its place in an entry of a list or a map, or -1.
func (d *Decoder) takeField(elements []format.SchemaElement, leaf Leaf, depth, place int) []format.SchemaElement {
	if len(elements) == 0 || depth > depthMax {
		d.Damaged("its schema is cut short, or deeper than %d", depthMax)
		return nil
	}
	element, rest := &elements[0], elements[1:]
	isEntry := element.RepetitionType.V == format.Repeated
	switch {
	case len(leaf.Path)+len(element.Name) > pathBytesMax:
		d.Damaged("a column's name has more than %d bytes", pathBytesMax)
	case depth == 0:
		leaf.Top, leaf.Path, leaf.TopID = element.Name, element.Name, int(element.FieldID)
	case place >= 0:
		leaf.Path += "." + strconv.Itoa(place)
	case !isEntry:
		leaf.Path += "." + element.Name
	}
	if element.RepetitionType.V != format.Required {
		leaf.defined++
	}
	if isEntry {
		leaf.Repeated, leaf.entry = leaf.Repeated+1, leaf.defined
	}
	if element.NumChildren.V == 0 {
		leaf.Type, leaf.index, leaf.nanosPerUnit = element.Type.V, len(d.Leaves), nanosPerUnit(element)
		d.Leaves = append(d.Leaves, leaf)
	}
	if len(d.Leaves) > leavesMax {
		d.Damaged("it has more than %d columns", leavesMax)
	}
	for i := 0; i < int(element.NumChildren.V) && d.err == nil; i++ {
		if place = -1; isEntry {
			place = i
		}
		rest = d.takeField(rest, leaf, depth+1, place)
	}
	return rest
}

func nanosPerUnit(element *format.SchemaElement) int64 {
	timestamp, _ := element.LogicalType.Value.(*format.TimestampType)
	switch {
	case element.Type.V != format.Int64:
	case timestamp != nil && timestamp.Unit.Value != nil:
		return int64(timestamp.Unit.Value.Duration())
	case element.ConvertedType.V == deprecated.TimestampMicros:
		return 1e3
	case element.ConvertedType.V == deprecated.TimestampMillis:
		return 1e6
	}
	return 0
}

// Groups returns how many row groups the file has.
func (d *Decoder) Groups() int { return len(d.groups) }

// Group returns a row group's count of rows, and a cursor for each of these leaves. They end those of the call before.
// The pages of the other leaves are compared with their checksums.
func (d *Decoder) Group(index int, leaves []Leaf) (rows int64, cursors []*Cursor) {
	group := &d.groups[index]
	if d.held > 2*spanBytes { // else each column would keep room for the largest page that it has ever had
		d.held, d.span, d.cursors = cap(d.tail.data), window{}, nil
	}
	d.windowBytes = min(windowBytesMax, 2*spanBytes/int64(len(leaves)+1))
	for len(d.cursors) <= len(leaves) {
		d.cursors = append(d.cursors, &Cursor{decoder: d})
	}
	cursors = d.cursors[:len(leaves)]
	if group.NumRows == 0 {
		return 0, nil
	}
	start, end := d.dataEnd, int64(0)
	wanted := make([]bool, len(d.Leaves))
	for i, leaf := range leaves {
		cursors[i].start(leaf, &group.Columns[leaf.index].MetaData)
		start, end, wanted[leaf.index] = min(start, cursors[i].offset), max(end, cursors[i].end), true
	}
	var rest []Leaf
	for _, leaf := range d.Leaves {
		if !wanted[leaf.index] {
			from, to := d.extent(&group.Columns[leaf.index].MetaData)
			start, end, rest = min(start, from), max(end, to), append(rest, leaf)
		}
	}
	if n := end - start; n > 0 && n <= spanBytes && !d.tail.holds(start, n) {
		d.fill(&d.span, start, n)
	}
	for _, leaf := range rest {
		checker := d.cursors[len(leaves)]
		for checker.start(leaf, &group.Columns[leaf.index].MetaData); checker.offset < checker.end && d.err == nil; {
			checker.readPage()
		}
	}
	return group.NumRows, cursors
}

// extent says where a column chunk lies.
func (d *Decoder) extent(chunk *format.ColumnMetaData) (start, end int64) {
	start = chunk.DataPageOffset
	if at := chunk.DictionaryPageOffset; at > 0 && at < start {
		start = at
	}
	if size := chunk.TotalCompressedSize; start < int64(len(Magic)) || size < 0 || size > d.dataEnd-start {
		d.Damaged("a column lies outside it")
		return 0, 0
	}
	return start, start + chunk.TotalCompressedSize
}

func (d *Decoder) fill(w *window, offset, n int64) bool {
	if w.offset = offset; d.resize(&w.data, n) {
		d.err = d.readAt(w.data, offset)
	}
	return d.err == nil
}

// resize is the only way in which a size from a file takes memory. What the buffer held is lost.
func (d *Decoder) resize(buffer *[]byte, n int64) bool {
	if d.err == nil && n > int64(cap(*buffer)) {
		room := n + min(n/4, 1<<20)
		if int64(d.held-cap(*buffer))+room > heldBytesMax {
			d.Damaged("its pages need more than %d bytes at once", heldBytesMax)
			return false
		}
		d.held += int(room) - cap(*buffer)
		*buffer = make([]byte, room)
	}
	if d.err == nil {
		*buffer = (*buffer)[:n]
	}
	return d.err == nil
}
