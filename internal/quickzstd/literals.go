package quickzstd

import "encoding/binary"

const (
	codedLiteralsMin = 128     // fewer hardly pay for the description of their code
	keptLiteralsMin  = 4 << 10 // nor for that of a code with room for all symbols
	streams          = 4
	literalsPerFlush = 5 // of codeBitsMax each
)

type literalCoder struct {
	huffman huffmanCode
	tenure  tenure
}

// appendLiterals always uses the longest form of the header, which has room for any size.
func (c *literalCoder) appendLiterals(dst, literals []byte, how manner) []byte {
	const longForm, headerBytes = 3 << 2, 5
	if len(literals) >= codedLiteralsMin {
		coded, kind := c.appendCoded(append(dst, make([]byte, headerBytes)...), literals, how)
		if size := len(coded) - len(dst) - headerBytes; kind != kindRaw && size < len(literals) {
			header := uint64(size)<<22 | uint64(len(literals))<<4 | longForm | kind
			binary.LittleEndian.PutUint32(coded[len(dst):], uint32(header))
			coded[len(dst)+4] = byte(header >> 32)
			return coded
		}
		c.tenure.told = false
	}
	header := len(literals)<<4 | longForm | kindRaw
	return append(append(dst, byte(header), byte(header>>8), byte(header>>16)), literals...)
}

// appendCoded appends the description of a code, and the literals in it. Their kind is raw if a code would hardly help.
func (c *literalCoder) appendCoded(dst, literals []byte, how manner) (_ []byte, kind uint64) {
	if c.tenure.left > 0 {
		kind, description := uint64(kindCompressed), c.huffman.description
		if c.tenure.told {
			kind, description = kindCodeAgain, nil
		}
		coded := c.appendStreams(append(dst, description...), literals, how.assembly)
		if c.tenure.renew(len(coded)-len(dst), len(literals)) {
			return coded, kind
		}
	}
	c.tenure = tenure{}
	keep := how.keep && len(literals) >= keptLiteralsMin
	if c.huffman.build(literals, keep) >= len(literals)-len(literals)/16 || !c.huffman.describe() {
		return dst, kindRaw
	}
	coded := c.appendStreams(append(dst, c.huffman.description...), literals, how.assembly)
	if keep {
		c.tenure.begin(len(coded)-len(dst), len(literals))
	}
	return coded, kindCompressed
}

// appendStreams appends the sizes of all streams but the last, and then a stream for each quarter of the literals.
func (c *literalCoder) appendStreams(dst, literals []byte, assembly bool) []byte {
	sizesAt, each := len(dst), (len(literals)+streams-1)/streams
	dst = append(dst, make([]byte, 2*(streams-1))...)
	for i := range streams {
		start := len(dst)
		if dst = c.appendStream(dst, literals[i*each:min((i+1)*each, len(literals))], assembly); i < streams-1 {
			binary.LittleEndian.PutUint16(dst[sizesAt+2*i:], uint16(len(dst)-start))
		}
	}
	return dst
}

// appendStream writes literals from last to first, since the stream is read backwards.
func (c *literalCoder) appendStream(dst, literals []byte, assembly bool) []byte {
	room, w := newBitWriter(dst, len(literals)*codeBitsMax/8+1)
	for ; len(literals)%literalsPerFlush != 0; literals = literals[:len(literals)-1] {
		w = c.huffman.write(w, literals[len(literals)-1])
	}
	if w = w.flush(room); assembly {
		writeLiterals(&c.huffman.codes, &w, &room[0], literals)
	} else {
		w = c.huffman.writeAll(w, room, literals)
	}
	return w.add(1, 1).end(room)
}

func (h *huffmanCode) write(w bitWriter, literal byte) bitWriter {
	return w.add(uint32(h.codes[literal].bits), uint32(h.codes[literal].width))
}

// writeAll takes a multiple of literalsPerFlush.
func (h *huffmanCode) writeAll(w bitWriter, room, literals []byte) bitWriter {
	for end := len(literals); end >= literalsPerFlush; end -= literalsPerFlush {
		l := literals[end-literalsPerFlush : end]
		w = h.write(h.write(h.write(h.write(h.write(w, l[4]), l[3]), l[2]), l[1]), l[0]).flush(room)
	}
	return w
}
