package message

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// The values of a message's FlagCodec bits.
const (
	CodecUnnamed = 0x000 // zlib, from clients that know no other
	CodecLZ4     = 0x100
	CodecZstd    = 0x200
	CodecZlib    = 0x300
)

// zstdWindowMax is the largest window that the format recommends, and that levels up to 19 use.
const zstdWindowMax = 8 << 20

// zlibReaders spares each body the 40 KiB of a new reader. Clients use zlib unless told otherwise.
var zlibReaders sync.Pool

// Inflate returns a body that its producer compressed, with the codec that sysFlag names.
func Inflate(body []byte, sysFlag int32, bytesMax int) (inflated []byte, err error) {
	var plain io.Reader
	switch stored, codec := bytes.NewReader(body), sysFlag&FlagCodec; codec {
	case CodecUnnamed, CodecZlib:
		if used := zlibReaders.Get(); used != nil {
			plain, err = used.(io.Reader), used.(zlib.Resetter).Reset(stored, nil)
		} else {
			plain, err = zlib.NewReader(stored)
		}
		if err != nil {
			return nil, err
		}
		defer zlibReaders.Put(plain)
	case CodecLZ4:
		plain = lz4.NewReader(stored)
	case CodecZstd:
		decoder, err := zstd.NewReader(stored, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxMemory(uint64(max(bytesMax, zstdWindowMax))))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		plain = decoder
	default:
		return nil, fmt.Errorf("codec %d is unknown", codec>>8)
	}
	inflated, err = io.ReadAll(io.LimitReader(plain, int64(bytesMax)+1))
	if len(inflated) > bytesMax {
		return nil, fmt.Errorf("it inflates to more than %d bytes", bytesMax)
	}
	return inflated, err
}
