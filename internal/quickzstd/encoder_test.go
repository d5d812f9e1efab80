package quickzstd

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/loadgen"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var portable = &Encoder{portable: true}

var decoder = must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20)))

func roundTrip(t testing.TB, e *Encoder, src []byte) (frame []byte) {
	t.Helper()
	const before = "before"
	frame, kept := bytes.CutPrefix(e.AppendFrame([]byte(before), src), []byte(before))
	if back, err := decoder.DecodeAll(frame, nil); err != nil || !kept || !bytes.Equal(back, src) {
		t.Fatalf("%d bytes came back as %d others, with the error %v", len(src), len(back), err)
	}
	if !bytes.Equal(frame, portable.AppendFrame(nil, src)) {
		t.Fatalf("Go and assembly differ over %d bytes", len(src))
	}
	if most := len(src) + 13 + 3*(len(src)/blockBytesMax); len(frame) > most {
		t.Fatalf("%d bytes became %d", len(src), len(frame))
	}
	return frame
}

func noise(random *rand.Rand, size, symbols int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(random.IntN(symbols))
	}
	return data
}

// patchwork has literals and repeats, each of lengths and distances from a range of its own, which may be one number.
func patchwork(random *rand.Rand, size int) (data []byte) {
	lengths := func() func() int {
		least, spread := random.IntN(1<<random.IntN(8)), 1+random.IntN(18)
		return func() int { return least + random.IntN(1<<random.IntN(spread)) }
	}
	literals, match, distance, symbols := lengths(), lengths(), lengths(), 1+random.IntN(1<<random.IntN(9))
	for data = []byte{0}; len(data) < size; {
		data = append(data, noise(random, min(literals(), size), symbols)...)
		back := min(1+distance(), len(data))
		for range min(match(), size) + 1 {
			data = append(data, data[len(data)-back])
		}
	}
	return data[:size]
}

func TestAnyInputComesBackAndAlwaysGivesTheSameFrame(t *testing.T) {
	used := new(Encoder)
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 0))
		src := patchwork(random, random.IntN(2<<(seed%19)))
		if frame := roundTrip(t, used, src); seed%7 == 0 && !bytes.Equal(frame, new(Encoder).AppendFrame(nil, src)) {
			t.Fatalf("seed %d: the frame depends on what was encoded before", seed)
		}
	}
}

func TestEveryRangeOfLengthsAndTheEdgesOfBlocks(t *testing.T) {
	e, random := new(Encoder), noise(rand.New(rand.NewPCG(1, 0)), 2*blockBytesMax+16, 256)
	var lengths []int
	for length := range 300 {
		lengths = append(lengths, length)
	}
	for power := 512; power <= 2*blockBytesMax; power *= 2 {
		for _, off := range []int{-9, -8, -1, 0, 1, 3, 4, 9} {
			lengths = append(lengths, power+off)
		}
	}
	for _, n := range lengths {
		roundTrip(t, e, random[:n])
		roundTrip(t, e, make([]byte, n))
		roundTrip(t, e, slices.Concat(random[:n], make([]byte, 5000)))
		roundTrip(t, e, slices.Concat(random[:64], make([]byte, n), random[:64]))
	}
}

func TestABlockOfTheMostMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	words := noise(random, 64*wordBytes, 256)
	var src []byte
	for len(src) < blockBytesMax {
		src = append(src, words[random.IntN(64)*wordBytes:][:wordBytes]...)
	}
	roundTrip(t, new(Encoder), src)
}

func FuzzAppendFrame(f *testing.F) {
	for seed := range uint64(8) {
		f.Add(patchwork(rand.New(rand.NewPCG(seed, 0)), 500), uint16(seed*100))
	}
	e := new(Encoder)
	f.Fuzz(func(t *testing.T, src []byte, echoes uint16) {
		long := slices.Clone(src)
		for i := 0; i < int(echoes) && len(src) > 0 && len(long) < 3*blockBytesMax; i++ { // to reach large blocks
			long = append(append(long, byte(i), byte(i>>8)), src[i*i%len(src):]...)
		}
		roundTrip(t, e, long)
		seriesTrip(t, e, long[:len(long)/2], long[len(long)/2:])
	})
}

// pages are of JSON events, and each fits a block.
var pages = sync.OnceValue(func() (all [][]byte) {
	events := loadgen.NewEvents(1)
	for serial := int64(0); len(all) < 16; {
		var page []byte
		for ; len(page) < 120<<10; serial++ {
			page = events.Append(page, serial)
		}
		all = append(all, page)
	}
	return all
})

var library = must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false)))

func TestFramesAreLittleLargerThanTheLibrarys(t *testing.T) {
	e, ours, theirs := new(Encoder), 0, 0
	for _, page := range pages() {
		ours, theirs = ours+len(roundTrip(t, e, page)), theirs+len(library.EncodeAll(page, nil))
	}
	if ours > theirs*115/100 {
		t.Errorf("they take %d bytes, and the library's %d", ours, theirs)
	}
}

func BenchmarkPages(b *testing.B) {
	all, e, series := pages(), new(Encoder), new(Series)
	for name, encode := range map[string]func(dst, src []byte) []byte{
		"quick":    new(Encoder).AppendFrame,
		"portable": portable.AppendFrame,
		"series":   func(dst, src []byte) []byte { return e.AppendNext(dst, src, series) },
		"library":  func(dst, src []byte) []byte { return library.EncodeAll(src, dst) },
	} {
		b.Run(name, func(b *testing.B) {
			var frame []byte
			b.SetBytes(int64(len(all[0])))
			for i := 0; b.Loop(); i++ {
				frame = encode(frame[:0], all[i%len(all)])
			}
		})
	}
}

// Each kind of block leaves the decoder with other codes, or with those that it had.
func TestBlocksOfEveryKindMayFollowOneAnother(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	events := slices.Concat(pages()[:2]...)[:blockBytesMax]
	kinds := [][]byte{
		events, noise(random, blockBytesMax, 256), noise(random, blockBytesMax, 40), make([]byte, blockBytesMax),
		bytes.Repeat(noise(random, blockBytesMax/2, 256), 2), patchwork(random, blockBytesMax),
	}
	e := new(Encoder)
	for _, a := range kinds {
		for _, b := range kinds {
			for _, c := range [][]byte{events, a, a[:1000]} {
				src := slices.Concat(a, b, c)
				roundTrip(t, e, src)
				seriesTrip(t, e, events, src, src)
			}
		}
	}
}

func TestALaterBlockDoesNotDescribeItsCodesAgain(t *testing.T) {
	frame := roundTrip(t, new(Encoder), slices.Concat(pages()[:2]...))
	first := frame[len(frameStart)+4:]
	second := first[3+binary.LittleEndian.Uint32(first)&0xffffff>>3:][3:]
	literalBytes := binary.LittleEndian.Uint64(second) >> 22 & (1<<18 - 1)
	if kind, modes := second[0]&3, second[5+literalBytes+2]; kind != kindCodeAgain || modes != 0xfc {
		t.Errorf("its literals are of kind %d, and its sequences have the modes %#x", kind, modes)
	}
}

func TestOnlyCommonRepeatsAreShortened(t *testing.T) {
	for every, want := range map[int]int{2: 50, 10: 0} {
		sequences, shortened := make([]sequence, 100), 0
		for i := range sequences {
			sequences[i] = sequence{literals: 1, offset: uint32(10 + i - (i+1)/every)}
		}
		shortenRepeats(sequences)
		for _, s := range sequences {
			if s.offset == offsetAgain {
				shortened++
			}
		}
		if shortened != want {
			t.Errorf("with a repeat in every %d, %d are shortened", every, shortened)
		}
	}
}
