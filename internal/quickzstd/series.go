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

// drop gives up both codes.
func (s *Series) drop() { s.literalCoder.tenure, s.sequenceCoder.tenure = tenure{}, tenure{} }

// untell says that the next block's decoder may not have the codes.
func (s *Series) untell() { s.literalCoder.tenure.told, s.sequenceCoder.tenure.told = false, false }

// tenure decides how long a code is kept. The zero value keeps none.
type tenure struct {
	left         int
	bytes, items int // of its first use
	// told says that this frame has described the code. Building its tables again would take a decoder a tenth of its time.
	told bool
}

func (t *tenure) begin(bytes, items int) { *t = tenure{reusesMax, bytes, items, true} }

// renew reports whether a code has done nearly as well as at first. If not, a new one is needed.
func (t *tenure) renew(bytes, items int) bool {
	t.left, t.told = t.left-1, true
	return int64(bytes)*int64(t.items) <= int64(t.bytes+t.bytes/16)*int64(items)
}
