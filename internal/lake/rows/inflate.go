package rows

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/varvemq/varve/internal/message"
)

// InflatedBytesMax is the size to which a compressed body may grow. It is no setting, because digests depend on it.
const InflatedBytesMax = 16 << 20

// Reasons are part of a row's digest, so they quote no library.
const leftCompressed = "left compressed with codec %d:"

var errCodec = errors.New("the codec is unknown")

// inflater decompresses bodies, and keeps its decoders and its buffer from one to the next.
type inflater struct {
	stored bytes.Reader
	plain  []byte
	zlib   io.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

// inflate returns the plain body, or else the stored one and the reason.
func (f *inflater) inflate(stored []byte, codec int32) (body, reason []byte) {
	f.stored.Reset(stored)
	f.plain = f.plain[:0]
	decoder, err := f.decoder(codec)
	for err == nil && len(f.plain) <= InflatedBytesMax {
		if len(f.plain) == cap(f.plain) {
			f.plain = append(make([]byte, 0, min(2*len(f.plain)+16<<10, InflatedBytesMax+1)), f.plain...)
		}
		var n int
		n, err = decoder.Read(f.plain[len(f.plain):cap(f.plain)])
		f.plain = f.plain[:len(f.plain)+n]
	}
	switch {
	case len(f.plain) > InflatedBytesMax:
		return stored, fmt.Appendf(nil, leftCompressed+" it inflates to more than %d bytes", codec>>8, InflatedBytesMax)
	case errors.Is(err, errCodec):
		return stored, fmt.Appendf(nil, leftCompressed+" the codec is unknown", codec>>8)
	case decoder == nil || !errors.Is(err, io.EOF):
		return stored, fmt.Appendf(nil, leftCompressed+" it is damaged", codec>>8)
	}
	return f.plain, nil
}

func (f *inflater) decoder(codec int32) (_ io.Reader, err error) {
	switch codec {
	case message.CodecUnnamed, message.CodecZlib:
		if used, ok := f.zlib.(zlib.Resetter); ok {
			err = used.Reset(&f.stored, nil)
		} else {
			f.zlib, err = zlib.NewReader(&f.stored)
		}
		if err != nil {
			f.zlib = nil
		}
		return f.zlib, err
	case message.CodecLZ4:
		if f.lz4 == nil {
			f.lz4 = lz4.NewReader(nil)
		}
		f.lz4.Reset(&f.stored)
		return f.lz4, nil
	case message.CodecZstd:
		if f.zstd == nil {
			// With a concurrency of one it starts no goroutine, and needs no Close.
			f.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
				zstd.WithDecoderMaxMemory(InflatedBytesMax))
			if err != nil {
				return nil, err
			}
		}
		return f.zstd, f.zstd.Reset(&f.stored)
	}
	return nil, errCodec
}

// SysFlag returns the bits with which Body must be sent again: none, unless it is still compressed.
func (r *Row) SysFlag() int32 {
	if r.BodyError == nil {
		return 0
	}
	var codec int32
	if _, err := fmt.Sscanf(string(r.BodyError), leftCompressed, &codec); err != nil {
		return 0
	}
	return message.FlagCompressed | codec<<8&message.FlagCodec
}
