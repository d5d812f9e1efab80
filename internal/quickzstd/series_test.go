package quickzstd

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

// seriesTrip is roundTrip for the sources of one series. It returns the size of each frame.
func seriesTrip(t testing.TB, e *Encoder, sources ...[]byte) (sizes []int) {
	t.Helper()
	var series, twin Series
	for i, src := range sources {
		frame := e.AppendNext(nil, src, &series)
		if back, err := decoder.DecodeAll(frame, nil); err != nil || !bytes.Equal(back, src) {
			t.Fatalf("source %d: %d bytes came back as %d others, with the error %v", i, len(src), len(back), err)
		} else if !bytes.Equal(frame, portable.AppendNext(nil, src, &twin)) {
			t.Fatalf("source %d: Go and assembly differ", i)
		}
		sizes = append(sizes, len(frame))
	}
	return sizes
}

func TestASeriesCostsFewBytesHoweverItsSourcesChange(t *testing.T) {
	e, random, events := new(Encoder), rand.New(rand.NewPCG(1, 0)), pages()
	shifted := slices.Clone(events[0])
	for i := range shifted {
		shifted[i] += 128
	}
	sources := slices.Concat(events, events[:3], [][]byte{shifted, events[1], nil, noise(random, 50_000, 256), events[2], events[3][:500]})
	for i, size := range seriesTrip(t, e, sources...) {
		if alone := len(e.AppendFrame(nil, sources[i])); size > alone*105/100 {
			t.Errorf("source %d takes %d bytes, and alone %d", i, size, alone)
		}
	}
}

func TestASeriesKeepsItsCodes(t *testing.T) {
	e, series, events := new(Encoder), new(Series), pages()
	for _, page := range events[:4] {
		e.AppendNext(nil, page, series)
	}
	if literals, sequences := series.literalCoder.tenure.left, series.sequenceCoder.tenure.left; literals != reusesMax-3 || sequences != reusesMax-3 {
		t.Errorf("the codes have %d and %d uses left", literals, sequences)
	}
}

func TestAKeptCodeWritesWhatItHasNeverSeen(t *testing.T) {
	e, events := new(Encoder), pages()
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		strange := slices.Concat(events[1][:100_000], patchwork(random, 200), make([]byte, 1<<(seed%15)), noise(random, 200, 256))
		seriesTrip(t, e, events[0], strange, patchwork(random, 40_000), patchwork(random, 40_000))
	}
}

// Each symbol is as common as the two before it together, which makes Huffman's tree as deep as it can be.
func TestLiteralsOfEverySkewAndAlphabet(t *testing.T) {
	e, random := new(Encoder), rand.New(rand.NewPCG(1, 0))
	for _, rare := range []int{0, 1, 2, 100, 109, 110, 111, 128, 236} {
		for _, common := range []int{1, 2, 11, 12, 13, 19} {
			var literals []byte
			for symbol := range rare {
				literals = append(literals, byte(symbol))
			}
			for i, count, next := 0, 1, 2; i < common; i, count, next = i+1, next, count+next {
				literals = append(literals, bytes.Repeat([]byte{byte(rare + i)}, count+128*((i+1)/common))...)
			}
			random.Shuffle(len(literals), func(i, j int) { literals[i], literals[j] = literals[j], literals[i] })
			// As a block with no sequences, since matches would even the counts out.
			block := append(e.lone.appendLiterals(nil, literals, manner{assembly: hasAssembly}), 0)
			header := len(block)<<3 | kindCompressed<<1 | 1
			frame := append([]byte(frameStart), byte(len(literals)), byte(len(literals)>>8), 0, 0, byte(header), byte(header>>8), byte(header>>16))
			if back, err := decoder.DecodeAll(append(frame, block...), nil); err != nil || !bytes.Equal(back, literals) {
				t.Fatalf("%d rare and %d common symbols came back otherwise, with the error %v", rare, common, err)
			} else if common == 19 && len(block) > len(literals)/2 {
				t.Errorf("%d literals, with %d rare symbols, take %d bytes", len(literals), rare, len(block))
			}
		}
	}
}

func TestFramesTakeNoAllocations(t *testing.T) {
	e, series, page := new(Encoder), new(Series), pages()[0]
	var frame []byte
	if got := testing.AllocsPerRun(3, func() { frame = e.AppendNext(e.AppendFrame(frame[:0], page), page, series) }); got > 0 {
		t.Errorf("two frames took %v allocations", got)
	}
}
