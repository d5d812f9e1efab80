package quickzstd

import "math/bits"

const (
	symbolsMax  = 64
	stateLogMin = 5
	stateLogMax = 8 // the format's limit for offsets, and one below that for lengths
)

// How a block describes a code.
const (
	modeOneSymbol = 1
	modeShares    = 2
	modeAgain     = 3
)

// stateCode is the format's finite state entropy code. Each symbol has a share of the 1<<log states, which are numbered
// from 1<<log. To write a symbol, a state sheds its low bits until it is below twice the share, and what is left picks
// the next state among the symbol's own.
type stateCode struct {
	counts []uint32
	log    uint32
	state  uint32
	steps  [symbolsMax]step
	starts [symbolsMax]uint8        // of each symbol's part of states
	states [1 << stateLogMax]uint16 // by symbol, and then in order
}

// step is what it takes to write a symbol.
type step struct {
	toShed      uint32 // added to a state, it has the count of bits to shed in its upper half
	toPlace     uint32 // from what is left of a state to a place in states
	width, mask uint32 // of the bits that follow the symbol
}

func (c *stateCode) step(symbol uint8) *step { return &c.steps[symbol%symbolsMax] }

func (c *stateCode) write(w bitWriter, state uint32, s *step) (bitWriter, uint32) {
	shed := (state + s.toShed) >> 16
	left := state >> (shed & 31)
	return w.add(state-left<<(shed&31), shed), uint32(c.states[uint8(left+s.toPlace)])
}

// first returns the lowest state of a symbol. A decoder cannot leave that one without bits, and so finds a stream's end.
func (c *stateCode) first(symbol uint8) uint32 { return uint32(c.states[c.starts[symbol]]) }

// reset begins a code of symbols that are followed by so many bits. One that is made of a sample must have them all.
func (c *stateCode) reset(widths []uint8, all bool) {
	c.counts = c.counts[:0]
	for symbol, width := range widths {
		c.steps[symbol].width, c.steps[symbol].mask = uint32(width), 1<<width-1
		if c.counts = append(c.counts, 0); all {
			c.counts[symbol]++
		}
	}
}

// build makes the code for the counts, and appends its description.
func (c *stateCode) build(dst []byte, logMax int) (_ []byte, mode byte) {
	var total, used uint32
	var shares []uint32
	for symbol, count := range c.counts {
		if count > 0 {
			total, used, shares = total+count, used+1, c.counts[:symbol+1]
		}
	}
	if c.log = uint32(min(max(bits.Len32(total)-1, bits.Len32(used)+1, stateLogMin), logMax)); used == 1 {
		c.log = 0
	}
	apportion(shares, total, 1<<c.log)
	if c.spread(shares); used == 1 {
		return append(dst, byte(len(shares)-1)), modeOneSymbol
	}
	return appendShares(dst, shares, c.log), modeShares
}

// apportion scales counts so that they add up to states, and none that was above 0 becomes 0.
func apportion(counts []uint32, total, states uint32) {
	var given uint32
	for symbol, count := range counts {
		if count > 0 {
			counts[symbol] = max(1, (count*states+total/2)/total)
			given += counts[symbol]
		}
	}
	for given != states { // the largest share feels a change least
		largest := &counts[0]
		for symbol := range counts {
			if counts[symbol] > *largest {
				largest = &counts[symbol]
			}
		}
		if given < states {
			*largest, given = *largest+states-given, states
		} else {
			taken := min(given-states, max(1, *largest/8))
			*largest, given = *largest-taken, given-taken
		}
	}
}

// spread deals the states out to the symbols as a decoder will.
func (c *stateCode) spread(shares []uint32) {
	var owners [1 << stateLogMax]uint8
	var place, state uint32
	size := uint32(1) << c.log
	for symbol, share := range shares {
		if share == 0 {
			continue
		}
		width := c.log + 1 - uint32(bits.Len32(share)) // or one less, for a state below share<<width
		c.steps[symbol].toShed, c.steps[symbol].toPlace = width<<16-share<<width, place-share
		c.starts[symbol], place = uint8(place), place+share
		for range share {
			owners[state], state = uint8(symbol), (state+size/2+size/8+3)&(size-1)
		}
	}
	places := c.starts
	for state, symbol := range owners[:size] {
		c.states[places[symbol]] = uint16(size) + uint16(state)
		places[symbol]++
	}
}

// appendShares writes each share plus one, in just the bits that the states still to be given out call for.
// A share of 0 is followed by how many more of those follow, two bits at a time.
func appendShares(dst []byte, shares []uint32, log uint32) []byte {
	room, w := newBitWriter(dst, 2*symbolsMax)
	w = w.add(log-stateLogMin, 4)
	for left := uint32(1)<<log + 1; len(shares) > 0; {
		share, width := shares[0], uint32(bits.Len32(left))
		switch value, spare := share+1, 1<<width-1-left; {
		case value < spare:
			w = w.add(value, width-1)
		case value < 1<<(width-1):
			w = w.add(value, width)
		default:
			w = w.add(value+spare, width)
		}
		w, left, shares = w.flush(room), left-share, shares[1:]
		for zeros := 3; share == 0 && zeros == 3; shares = shares[zeros:] {
			for zeros = 0; zeros < 3 && shares[zeros] == 0; {
				zeros++
			}
			w = w.add(uint32(zeros), 2)
		}
	}
	return w.end(room)
}
