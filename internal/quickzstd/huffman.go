package quickzstd

import "slices"

const (
	byteValues  = 256
	codeBitsMax = 11 // the format's limit

	// A description is a byte and weights: up to listedMax of four bits each, or fewer than that many bytes of a state code.
	listedMax    = 128
	weightLogMax = 6
)

// code is what stands for a literal.
type code struct{ bits, width uint16 }

// huffmanCode is the format's prefix code. A symbol's weight is 0 if it is unused, and else grows from 1 as its width shrinks.
type huffmanCode struct {
	codes       [byteValues]code
	weights     []uint8 // up to the last symbol that is used
	weightCode  stateCode
	description []byte
}

// build makes the code for some literals, with room for all others if asked, and returns about how many bytes they will take.
func (h *huffmanCode) build(literals []byte, all bool) (bytes int) {
	var room [byteValues]uint32
	ranked := rank(room[:0], literals, all)
	perWidth, widest := countWidths(ranked)
	h.weights = append(h.weights[:0], make([]uint8, byteValues)...)
	var next [codeBitsMax + 1]uint16 // by width; the widest codes are the lowest numbers
	bits, last := 0, uint8(0)
	for width := widest; width > 0; width-- {
		next[width-1] = (next[width] + uint16(perWidth[width])) / 2
		for _, r := range ranked[:perWidth[width]] {
			h.weights[uint8(r)], bits, last = uint8(widest+1-width), bits+width*int(r>>8), max(last, uint8(r))
		}
		ranked = ranked[perWidth[width]:]
	}
	h.weights = h.weights[:int(last)+1]
	for symbol, weight := range h.weights {
		if width := widest + 1 - int(weight); weight > 0 {
			h.codes[symbol] = code{next[width], uint16(width)}
			next[width]++
		}
	}
	return bits / 8
}

// countWidths returns how many of the ranked symbols get a code of each width.
func countWidths(ranked []uint32) (perWidth [codeBitsMax + 1]int, widest int) {
	// Huffman's tree: the two lightest nodes are joined until one is left. Joints come in order of weight, as leaves do.
	var weights [2 * byteValues]uint32
	var parents, depths [2 * byteValues]uint16
	leaves, root := len(ranked), 2*len(ranked)-2
	for i, r := range ranked {
		weights[i] = r >> 8
	}
	for leaf, joint, made := 0, leaves, leaves; made <= root; made++ {
		for range 2 {
			lightest := joint
			if leaf < leaves && (joint == made || weights[leaf] <= weights[joint]) {
				lightest, leaf = leaf, leaf+1
			} else {
				joint++
			}
			parents[lightest], weights[made] = uint16(made), weights[made]+weights[lightest]
		}
	}
	excess := -1 << codeBitsMax // of the codes over the room for them, counted in codes of the greatest width
	for node := root - 1; node >= 0; node-- {
		if depths[node] = depths[parents[node]] + 1; node < leaves {
			width := min(int(depths[node]), codeBitsMax)
			perWidth[width]++
			excess, widest = excess+1<<(codeBitsMax-width), max(widest, width)
		}
	}
	for ; excess > 0; excess-- { // a leaf that was too deep moves in beside the deepest that can make room
		width := codeBitsMax - 1
		for perWidth[width] == 0 {
			width--
		}
		perWidth[codeBitsMax]--
		perWidth[width]--
		perWidth[width+1] += 2
	}
	return perWidth, widest
}

// describe writes down all weights but the last, which follows from them. It is not ok if neither form can hold them.
func (h *huffmanCode) describe() (ok bool) {
	weights := h.weights[:len(h.weights)-1]
	h.description, ok = h.appendCodedWeights(append(h.description[:0], 0), weights)
	if size := len(h.description) - 1; ok && size < min(listedMax, (len(weights)+1)/2) {
		h.description[0] = byte(size)
		return true
	}
	h.description = append(h.description[:0], byte(listedMax-1+len(weights)))
	for i := 0; i < len(weights); i += 2 {
		h.description = append(h.description, weights[i]<<4)
		if i+1 < len(weights) {
			h.description[1+i/2] |= weights[i+1]
		}
	}
	return len(weights) <= listedMax
}

// appendCodedWeights writes with two states in turn. It is not ok if all weights are the same.
func (h *huffmanCode) appendCodedWeights(dst, weights []byte) (_ []byte, ok bool) {
	c := &h.weightCode
	c.reset(make([]uint8, codeBitsMax+1), false)
	for _, weight := range weights {
		c.counts[weight]++
	}
	dst, mode := c.build(dst, weightLogMax)
	if mode == modeOneSymbol {
		return dst, false
	}
	room, w := newBitWriter(dst, len(weights)+2)
	var states [2]uint32
	for i, weight := range slices.Backward(weights) {
		if i >= len(weights)-len(states) {
			states[i%2] = c.first(weight)
		} else {
			w, states[i%2] = c.write(w.flush(room), states[i%2], c.step(weight))
		}
	}
	return w.addLow(states[1], c.log).addLow(states[0], c.log).add(1, 1).end(room), true
}
