// Package quickzstd writes standard zstd frames (RFC 8878) of records that resemble each other, such as messages.
//
// An encoder's time goes by the count of matches, each of which costs mispredicted branches. So this one looks only for
// the longer matches, and leaves the short ones to the Huffman code of the literals.
//
// Its three inner loops have twins in assembly for amd64, which give the same bytes. The Go is the one to read first.
package quickzstd

import (
	"encoding/binary"
)

const (
	blockLog      = 17
	blockBytesMax = 1 << blockLog // the format's limit; no match reaches into another block

	// frameStart is the magic number, the flag for a size of four bytes, and a window of one block.
	frameStart = "\x28\xb5\x2f\xfd\x80" + string(rune((blockLog-10)<<3))
)

// The kinds of block, which are also those of a block's literals.
const (
	kindRaw        = 0
	kindCompressed = 2
	kindCodeAgain  = 3 // of literals only: in the code of the block before
)

// Encoder takes about 1 MiB. The zero value is ready. It is not safe for concurrent use.
type Encoder struct {
	matcher
	lone     Series // for frames that are in none; it keeps no code beyond a frame
	portable bool   // keeps to Go where there is assembly, for tests
}

// manner says whether a block's codes are to be kept, and its loops run in assembly.
type manner struct{ keep, assembly bool }

// AppendFrame appends a frame of src, which must be shorter than 4 GiB. The frame states its size, has no checksum,
// and depends on nothing but src.
func (e *Encoder) AppendFrame(dst, src []byte) []byte { return e.AppendNext(dst, src, nil) }

// AppendNext is AppendFrame for the next source of a series, which may be nil. The frame's bytes then depend on the
// sources before it, but it is still read without them.
func (e *Encoder) AppendNext(dst, src []byte, series *Series) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, frameStart...), uint32(len(src)))
	if e.lone.drop(); series == nil && len(src) > blockBytesMax {
		series = &e.lone
	} else if series != nil {
		series.untell()
	}
	for ; len(src) > blockBytesMax; src = src[blockBytesMax:] {
		dst = e.appendBlock(dst, src[:blockBytesMax], series, 0)
	}
	return e.appendBlock(dst, src, series, 1)
}

// appendBlock appends a header of three bytes, size:21 kind:2 last:1, and the content.
func (e *Encoder) appendBlock(dst, src []byte, series *Series, last int) []byte {
	how := manner{keep: series != nil && len(src) >= SeriesBytesMin, assembly: hasAssembly && !e.portable}
	if !how.keep {
		series = &e.lone
	}
	start, kind := len(dst)+3, kindCompressed
	literals, sequences := e.split(src, how.assembly)
	dst = series.appendSequences(series.appendLiterals(append(dst, 0, 0, 0), literals, how), sequences, how)
	if len(dst)-start >= len(src) {
		dst, kind = append(dst[:start], src...), kindRaw
		series.untell()
	}
	header := (len(dst)-start)<<3 | kind<<1 | last
	dst[start-3], dst[start-2], dst[start-1] = byte(header), byte(header>>8), byte(header>>16)
	return dst
}
