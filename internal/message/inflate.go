package message

import (
	"bytes"
	"errors"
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

// A body that fails to inflate with any other error is damaged.
var (
	ErrCodecUnknown   = errors.New("the codec is unknown")
	ErrInflatesTooFar = errors.New("it inflates to more")
)

// Inflater decompresses bodies, and keeps its decoders and its buffer from one to the next. The zero value is ready.
type Inflater struct {
	stored       bytes.Reader
	plain        []byte
	zlib         io.Reader
	lz4          *lz4.Reader
	zstd         *zstd.Decoder
	zstdBytesMax int
}

var inflaters = sync.Pool{New: func() any { return new(Inflater) }}

// Inflate is Inflater.Inflate with a result that is the caller's to keep.
func Inflate(body []byte, sysFlag int32, bytesMax int) ([]byte, error) {
	f := inflaters.Get().(*Inflater)
	defer inflaters.Put(f)
	plain, err := f.Inflate(body, sysFlag, bytesMax)
	f.plain = nil
	return plain, err
}

// Inflate returns a body that its producer compressed, with the codec that sysFlag names. It is valid until the next call.
func (f *Inflater) Inflate(body []byte, sysFlag int32, bytesMax int) ([]byte, error) {
	f.stored.Reset(body)
	defer f.stored.Reset(nil)
	decoder, err := f.decoder(sysFlag&FlagCodec, bytesMax)
	if err != nil {
		return nil, err
	}
	for f.plain = f.plain[:0]; err == nil && len(f.plain) <= bytesMax; {
		if len(f.plain) == cap(f.plain) {
			f.plain = append(make([]byte, 0, min(2*max(len(f.plain), len(body), 2<<10), bytesMax+1)), f.plain...)
		}
		var n int
		n, err = decoder.Read(f.plain[len(f.plain):cap(f.plain)])
		f.plain = f.plain[:len(f.plain)+n]
	}
	if len(f.plain) > bytesMax {
		return nil, fmt.Errorf("%w than %d bytes", ErrInflatesTooFar, bytesMax)
	} else if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return f.plain, nil
}

func (f *Inflater) decoder(codec int32, bytesMax int) (_ io.Reader, err error) {
	switch codec {
	case CodecUnnamed, CodecZlib:
		if used, ok := f.zlib.(zlib.Resetter); ok {
			err = used.Reset(&f.stored, nil)
		} else {
			f.zlib, err = zlib.NewReader(&f.stored)
		}
		if err != nil {
			f.zlib = nil
		}
		return f.zlib, err
	case CodecLZ4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.lz4.Reset(&f.stored)
		return f.lz4, nil
	case CodecZstd:
		if bytesMax = max(bytesMax, zstdWindowMax); f.zstd == nil || f.zstdBytesMax != bytesMax {
			// With a concurrency of one it starts no goroutine, and needs no Close.
			f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxMemory(uint64(bytesMax)))
			if f.zstdBytesMax = bytesMax; err != nil {
				return nil, err
			}
		}
		return f.zstd, f.zstd.Reset(&f.stored)
	}
	return nil, fmt.Errorf("%w: %d", ErrCodecUnknown, codec>>8)
}
