package quickzstd

const (
	// SeriesBytesMin is the size from which a source gains by a Series.
	SeriesBytesMin = 32 << 10

	reusesMax = 15 // so that a code follows a change for the better too
)

// Series keeps the codes of a frame for those after it, since making them takes an eighth of the time.
// It is for sources that are alike, such as the pages of a column. It takes about 8 KiB. The zero value is ready.
type Series struct {
	literalCoder
	sequenceCoder
}

// tenure decides how long a code is kept. The zero value keeps none.
type tenure struct {
	left         int
	bytes, items int // of its first use
}

func (t *tenure) begin(bytes, items int) { *t = tenure{reusesMax, bytes, items} }

// renew reports whether a code has done nearly as well as at first. If not, a new one is needed.
func (t *tenure) renew(bytes, items int) bool {
	t.left--
	return int64(bytes)*int64(t.items) <= int64(t.bytes+t.bytes/16)*int64(items)
}
