package quickzstd

import (
	"math/bits"
	"slices"
)

const (
	shortLengths = 128
	samplesMax   = 512 // of a block's sequences, from which its codes are made
)

// alphabet divides lengths into ranges. A length is written as the symbol of its range, and then its low bits.
type alphabet struct {
	short  [shortLengths]uint8 // the symbols of the short lengths; from there on, each range is twice the one before
	widths []uint8             // how many bits follow each symbol
}

var (
	literalsAlphabet = newAlphabet(16, 1, 1, 1, 1, 2, 2, 3, 3, 4, 6)
	matchAlphabet    = newAlphabet(32, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5)
	offsetWidths     = []uint8{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17}
)

// newAlphabet takes how many ranges have a single length, and the widths of the other short ones.
func newAlphabet(single int, widths ...uint8) (a alphabet) {
	a.widths = append(make([]uint8, single), widths...)
	short := a.short[:0]
	for symbol, width := range a.widths {
		short = append(short, slices.Repeat([]uint8{uint8(symbol)}, 1<<width)...)
	}
	a.widths = append(a.widths, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16)
	return a
}

func (a *alphabet) symbol(length uint32) uint8 {
	if length < shortLengths {
		return a.short[length]
	}
	return a.short[shortLengths-1] + uint8(bits.Len32(length/shortLengths))
}

func offsetSymbol(offset uint32) uint8 { return uint8(bits.Len32(offset|1) - 1) }

type sequenceCoder struct {
	literals, match, offset stateCode
	description             []byte
	tenure                  tenure
}

func (c *sequenceCoder) appendSequences(dst []byte, sequences []sequence, how manner) []byte {
	switch n := len(sequences); {
	case n == 0:
		return append(dst, 0)
	case n < 128:
		dst = append(dst, byte(n))
	default: // a third form is for more than a block of such matches can have
		dst = append(dst, byte(128+n>>8), byte(n))
	}
	if c.tenure.left > 0 {
		description := c.description
		if c.tenure.told {
			description = []byte{modeAgain<<6 | modeAgain<<4 | modeAgain<<2}
		}
		coded := c.appendStream(append(dst, description...), sequences, how.assembly)
		if c.tenure.renew(len(coded)-len(dst), len(sequences)) {
			return coded
		}
	}
	c.tenure = tenure{}
	sampled := c.build(sequences)
	coded := c.appendStream(append(dst, c.description...), sequences, how.assembly)
	if how.keep && sampled {
		c.tenure.begin(len(coded)-len(dst), len(sequences))
	}
	return coded
}

// build makes and describes the three codes for some sequences. Those made of a sample can write any others too.
func (c *sequenceCoder) build(sequences []sequence) (sampled bool) {
	stride := 1 + len(sequences)/samplesMax
	c.literals.reset(literalsAlphabet.widths, stride > 1)
	c.match.reset(matchAlphabet.widths, stride > 1)
	c.offset.reset(offsetWidths, stride > 1)
	for i := 0; i < len(sequences); i += stride {
		s := sequences[i]
		c.literals.counts[literalsAlphabet.symbol(s.literals)]++
		c.match.counts[matchAlphabet.symbol(s.match)]++
		c.offset.counts[offsetSymbol(s.offset)]++
	}
	c.description = append(c.description[:0], 0)
	for i, code := range []*stateCode{&c.literals, &c.offset, &c.match} {
		var mode byte
		c.description, mode = code.build(c.description, stateLogMax)
		c.description[0] |= mode << (6 - 2*i)
	}
	return stride > 1
}

// appendStream writes the sequences from last to first, since the stream is read backwards.
func (c *sequenceCoder) appendStream(dst []byte, sequences []sequence, assembly bool) []byte {
	room, w := newBitWriter(dst, 10*len(sequences)+8)
	last, rest := sequences[len(sequences)-1], sequences[:len(sequences)-1]
	o, m, l := offsetSymbol(last.offset), matchAlphabet.symbol(last.match), literalsAlphabet.symbol(last.literals)
	c.offset.state, c.match.state, c.literals.state = c.offset.first(o), c.match.first(m), c.literals.first(l)
	w = w.addLow(last.literals, c.literals.step(l).width).addLow(last.match, c.match.step(m).width).addLow(last.offset, uint32(o)).flush(room)
	if assembly {
		writeSequences(c, &w, &room[0], rest)
	} else {
		w = c.write(w, room, rest)
	}
	return w.addLow(c.match.state, c.match.log).addLow(c.offset.state, c.offset.log).addLow(c.literals.state, c.literals.log).add(1, 1).end(room)
}

func (c *sequenceCoder) write(w bitWriter, room []byte, sequences []sequence) bitWriter {
	literals, match, offset := c.literals.state, c.match.state, c.offset.state
	for i := len(sequences) - 1; i >= 0; i-- {
		s := &sequences[i]
		o, m, l := c.offset.step(offsetSymbol(s.offset)), c.match.step(matchAlphabet.symbol(s.match)), c.literals.step(literalsAlphabet.symbol(s.literals))
		w, offset = c.offset.write(w, offset, o)
		w, match = c.match.write(w, match, m)
		w, literals = c.literals.write(w, literals, l)
		if s.literals|s.match >= shortLengths {
			w = w.flush(room)
		}
		w = w.add(s.literals&l.mask, l.width).add(s.match&m.mask, m.width).add(s.offset&o.mask, o.width).flush(room)
	}
	c.literals.state, c.match.state, c.offset.state = literals, match, offset
	return w
}
