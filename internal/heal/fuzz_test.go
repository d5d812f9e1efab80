package heal

import (
	"bytes"
	"hash/crc32"
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
)

func FuzzBatch(f *testing.F) {
	seed := batch{anchored: true, committed: 7, start: 9, entries: []commitlog.Entry{{Index: 1, Term: 2, Payload: []byte("a")}, {Index: 2, Type: 1}}}.encode()
	f.Add(seed[:len(seed)-crc32.Size])
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = decodeBatch(data, 0)
		summed := le.AppendUint32(bytes.Clone(data), crc32.Checksum(data, castagnoli)) // so that the decoder itself is reached
		if b, err := decodeBatch(summed, 0); err == nil && data[1] <= 1 && !bytes.Equal(b.encode(), summed) {
			t.Fatalf("%+v is not what was read", b)
		}
	})
}
