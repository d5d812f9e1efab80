package object

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestOnlyABlockThatShrinksPoorlyGetsASecondTry(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var records, words []byte
	for i := range 2000 {
		records = fmt.Appendf(records, `{"order":%d,"state":"waiting for the payment to be confirmed","total":%d}`, i, random.IntN(1000))
	}
	for range 20_000 { // its repeats are too short for quickzstd
		word := rand.New(rand.NewPCG(random.Uint64N(40), 0)).Uint64()
		words = append(words, byte(word), byte(word>>8), byte(word>>16), byte(word>>24), byte(word>>32), byte(word>>40), byte(random.IntN(256)))
	}
	c := newCompressor()
	for _, test := range []struct {
		name         string
		raw          []byte
		hurry, quick bool
	}{{"records", records, false, true}, {"words", words, false, false}, {"words in a hurry", words, true, true}} {
		frame, kept := bytes.CutPrefix(c.append([]byte("before"), test.raw, test.hurry), []byte("before"))
		back, err := decoder.DecodeAll(frame, make([]byte, 0, len(test.raw)))
		if !kept || err != nil || !bytes.Equal(back, test.raw) {
			t.Errorf("%s do not come back: %v", test.name, err)
		}
		quick := c.quick.AppendFrame(nil, test.raw)
		if bytes.Equal(frame, quick) != test.quick || len(frame) > len(quick) {
			t.Errorf("%s take %d bytes, and %d with quickzstd", test.name, len(frame), len(quick))
		}
	}
}
