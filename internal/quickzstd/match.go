package quickzstd

import (
	"encoding/binary"
	"math/bits"
)

const (
	wordBytes = 8 // also the shortest match
	tableLog  = 13
	placeMask = blockBytesMax - 1
	nearBytes = 32
	spreader  = 0x9E3779B185EBCA87
	// The search goes on by its pace over 1<<paceLog: at first by two places, and by more as each miss adds to it.
	paceLog, paceLeast = 5, 2 << paceLog

	// The format writes a match's length less 3, and its distance plus 3. An offset of 1 repeats the last distance.
	matchBias, offsetBias, offsetAgain = 3, 3, 1
	// Repeats are common if one sequence in so many is one.
	repeatsRarest = 4
)

// padded lets a few words be read at any place in a block, and spares the check of bounds.
type padded [blockBytesMax + 2*nearBytes]byte

func (p *padded) near(at uint32) *[nearBytes]byte { return (*[nearBytes]byte)(p[at&placeMask:]) }
func (p *padded) word(at uint32) uint64           { return binary.LittleEndian.Uint64(p[at&placeMask:]) }

// match says that the bytes from start to end are also a distance earlier.
type match struct{ start, end, distance uint32 }

// sequence is a count of literals and then a match, in the numbers that the format writes.
type sequence struct{ literals, match, offset uint32 }

type matcher struct {
	// table has, by a word's hash, its last place, under more bits of the hash. So a miss reads nothing else.
	table           [1 << tableLog]uint32
	block, literals padded
	matches         [blockBytesMax / wordBytes]match
	sequences       [blockBytesMax / wordBytes]sequence
}

// split returns a block as literals and sequences, which are valid until the next call.
func (m *matcher) split(src []byte, assembly bool) ([]byte, []sequence) {
	clear(m.table[:])
	size := uint32(copy(m.block[:], src))
	var count, matched, gathered uint32
	if assembly {
		count, matched, gathered = findAndGather(m, size)
	} else { // in two loops, so that each has its variables in registers
		count = m.find(size)
		matched, gathered = m.gather(m.matches[:count])
	}
	shortenRepeats(m.sequences[:count])
	return append(m.literals[:gathered], src[matched:]...), m.sequences[:count]
}

// shortenRepeats writes offsetAgain where it can, if a sample shows that to be common. A rare one saves a byte, and
// costs the decoder a mispredicted branch.
func shortenRepeats(sequences []sequence) {
	repeats := func(i int) bool { // without literals, offsetAgain would mean another distance
		return sequences[i].offset == sequences[i-1].offset && sequences[i].literals > 0
	}
	lead, stride := 0, 1+len(sequences)/samplesMax
	for i := 1; i < len(sequences); i += stride {
		if lead--; repeats(i) {
			lead += repeatsRarest
		}
	}
	for i := len(sequences) - 1; i > 0 && lead >= 0; i-- {
		if repeats(i) {
			sequences[i].offset = offsetAgain
		}
	}
}

// note enters a place in the table. If its word may have been seen, it returns how far back; if not, more than at.
func (m *matcher) note(at uint32) (distance uint32) {
	hash := m.block.word(at) * spreader
	entry, slot := uint32(hash>>(32-tableLog))&^placeMask|at, &m.table[hash>>(64-tableLog)]
	distance, *slot = entry-*slot, entry
	return distance
}

// find takes the first match that it meets, and returns how many it has found. It looks at every other place, and at
// ever fewer while nothing matches.
func (m *matcher) find(size uint32) (count uint32) {
	for at, pace := uint32(1), uint32(paceLeast); at+wordBytes <= size; {
		distance := m.note(at)
		if distance > at {
			at, pace = at+pace>>paceLog, pace+1
			continue
		}
		end := at
		for ; end < size; end += wordBytes {
			if differing := m.block.word(end) ^ m.block.word(end-distance); differing != 0 {
				end += uint32(bits.TrailingZeros64(differing)) / 8
				break
			}
		}
		if end-at < wordBytes { // only the hashes were alike
			at, pace = at+pace>>paceLog, pace+1
			continue
		}
		m.note(at - 1) // the next search may come here out of step
		m.matches[count] = match{at, min(end, size), distance}
		count++
		at, pace = end+2, paceLeast
	}
	return count
}

// gather lengthens each match backwards, over what find has skipped, and copies what lies between them.
// It returns where the last match ends, and how much it has copied.
func (m *matcher) gather(matches []match) (matched, gathered uint32) {
	sequences := m.sequences[:len(matches)]
	for i, found := range matches {
		source := found.start - found.distance
		alike := uint32(bits.LeadingZeros64(m.block.word(found.start-wordBytes)^m.block.word(source-wordBytes))) / 8
		start := found.start - min(alike, found.start-matched, source/wordBytes*wordBytes)
		literals := start - matched
		for done := uint32(0); ; {
			to, from := m.literals.near(gathered+done), m.block.near(matched+done)
			copy(to[:16], from[:16]) // each is two instructions, where one longer copy would be a call
			copy(to[16:], from[16:])
			if done += nearBytes; done >= literals {
				break
			}
		}
		sequences[i] = sequence{literals, found.end - start - matchBias, found.distance + offsetBias}
		matched, gathered = found.end, gathered+literals
	}
	return matched, gathered
}
