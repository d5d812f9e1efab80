package rows

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/message"
)

// InflatedBytesMax is the size to which a compressed body may grow. It is no setting, because digests depend on it.
const InflatedBytesMax = 16 << 20

// Reasons are part of a row's digest, so they quote no library.
const leftCompressed = "left compressed with codec %d:"

// inflate returns the plain body, or else the stored one and the reason.
func inflate(f *message.Inflater, stored []byte, codec int32) (body, reason []byte) {
	switch plain, err := f.Inflate(stored, codec, InflatedBytesMax); {
	case err == nil:
		return plain, nil
	case errors.Is(err, message.ErrInflatesTooFar):
		return stored, fmt.Appendf(nil, leftCompressed+" it inflates to more than %d bytes", codec>>8, InflatedBytesMax)
	case errors.Is(err, message.ErrCodecUnknown):
		return stored, fmt.Appendf(nil, leftCompressed+" the codec is unknown", codec>>8)
	}
	return stored, fmt.Appendf(nil, leftCompressed+" it is damaged", codec>>8)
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
