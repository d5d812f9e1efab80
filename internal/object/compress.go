package object

import (
	"bytes"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/quickzstd"
)

// A block is well shrunk if at most one in this many of its bytes is left.
const wellShrunk = 3

// compressor makes the zstd frames of blocks.
type compressor struct {
	thorough *zstd.Encoder
	quick    *quickzstd.Encoder
	scratch  []byte
}

func newCompressor() compressor {
	// Blocks have a checksum of their own, which is checked before the decoder sees them.
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithEncoderCRC(false), zstd.WithWindowSize(1<<20))
	if err != nil {
		panic(err) // the options are constants
	}
	return compressor{thorough: encoder, quick: new(quickzstd.Encoder)}
}

// append appends a frame of raw. Records that quickzstd shrinks well keep its frame, which takes a third of the library's
// time to make and inflates faster. Where much is left, the library's shorter matches may save many bytes.
func (c *compressor) append(dst, raw []byte, hurry bool) []byte {
	with := c.quick.AppendFrame(dst, raw)
	frame := with[len(dst):]
	if !hurry && len(frame) > len(raw)/wellShrunk {
		if c.scratch = c.thorough.EncodeAll(raw, c.scratch[:0]); len(c.scratch) < len(frame) {
			return append(with[:len(dst)], c.scratch...)
		}
	}
	// A block may become the only copy of its messages, so our own frame is kept only if the library's decoder gives them back.
	c.scratch = slices.Grow(c.scratch[:0], len(raw)+overrun)
	if back, err := decoder.DecodeAll(frame, c.scratch); err == nil && bytes.Equal(back, raw) {
		return with
	}
	return c.thorough.EncodeAll(raw, with[:len(dst)])
}
