package state

import (
	"encoding/binary"
	"math"
)

// varints reads unsigned varints and remembers a bad one, so that decoders check once.
type varints struct {
	rest []byte
	bad  bool
}

func (v *varints) upTo(limit uint64) uint64 {
	value, size := binary.Uvarint(v.rest)
	if size <= 0 || value > limit {
		v.bad, v.rest = true, nil
		return 0
	}
	v.rest = v.rest[size:]
	return value
}

func (v *varints) int64() int64 { return int64(v.upTo(math.MaxInt64)) }

func (v *varints) bytes() []byte {
	size := v.int64()
	if size > int64(len(v.rest)) {
		v.bad, v.rest = true, nil
		return nil
	}
	data := v.rest[:size:size]
	v.rest = v.rest[size:]
	return data
}

func appendVarints(dst []byte, values ...int64) []byte {
	for _, value := range values {
		dst = binary.AppendUvarint(dst, uint64(value))
	}
	return dst
}
