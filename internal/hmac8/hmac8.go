// Package hmac8 makes the HMAC-SHA1 of eight messages at once, one in each lane of the processor's vectors. The rounds
// of one hash wait for each other, so this takes half the time of even the processor's own SHA-1 instructions.
package hmac8

import (
	"crypto/hmac"
	"crypto/sha1" // the protocol's choice, and sound inside an HMAC
	"encoding/binary"
	"slices"
)

const (
	// Lanes is how many messages a Batch takes.
	Lanes = 8
	// MessageBytesMax bounds each of them.
	MessageBytesMax = 64 << 10

	blockBytes   = sha1.BlockSize
	paddingBytes = 9 // at least: a mark, and the length
	// laneBytes has room for the padding, and puts the lanes' first bytes into different sets of the cache.
	laneBytes = MessageBytesMax + 9*blockBytes
)

// state has each word of SHA-1's state for every lane.
type state [sha1.Size / 4][Lanes]uint32

// Key is a prepared password.
type Key struct {
	password     []byte
	inner, outer state // after the block that the password makes
}

// Batch is the room in which messages are hashed. It is large, so keep it for reuse.
type Batch struct {
	lanes [Lanes * laneBytes]byte
	sizes [Lanes]int
	count int
	sums  [Lanes][sha1.Size]byte
}

// NewKey prepares a password.
func NewKey(password []byte) *Key {
	k := &Key{password: slices.Clone(password)}
	if !Fast {
		return k
	}
	if len(password) > blockBytes {
		sum := sha1.Sum(password)
		password = sum[:]
	}
	k.inner, k.outer = afterPad(password, 0x36), afterPad(password, 0x5C)
	return k
}

func afterPad(password []byte, pad byte) (s state) {
	var block [blockBytes]byte
	copy(block[:], password)
	for i := range block {
		block[i] ^= pad
	}
	for i, word := range [...]uint32{0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0} {
		for lane := range Lanes {
			s[i][lane] = word
		}
	}
	compress(&s, &block[0], 0, 1)
	return s
}

// Add returns the place for a message of this size, to be filled before Sum. It panics beyond Lanes or MessageBytesMax.
func (b *Batch) Add(size int) []byte {
	b.sizes[b.count] = size
	b.count++
	return b.lane(b.count - 1)[:MessageBytesMax:MessageBytesMax][:size:size]
}

func (b *Batch) lane(i int) []byte { return b.lanes[i*laneBytes:][:laneBytes] }

// Pays reports whether messages of these sizes keep enough lanes busy to beat hashing them one by one.
func Pays(sizes []int) bool {
	const busyLanesMin = 5
	total, most := 0, 1
	for _, size := range sizes {
		total, most = total+blocksOf(size), max(most, blocksOf(size))
	}
	return Fast && total >= busyLanesMin*most
}

func blocksOf(size int) int { return (size + paddingBytes + blockBytes - 1) / blockBytes }

// Sum empties the batch, and returns the HMAC of each message. They are valid until the next Sum.
func (b *Batch) Sum(k *Key) [][sha1.Size]byte {
	sums := b.sums[:b.count]
	if Fast {
		b.hash(k.inner)
		for i := range sums {
			b.sizes[i] = copy(b.lane(i), sums[i][:])
		}
		b.hash(k.outer)
	} else {
		for i := range sums {
			mac := hmac.New(sha1.New, k.password)
			mac.Write(b.lane(i)[:b.sizes[i]])
			mac.Sum(sums[i][:0])
		}
	}
	b.count = 0
	return sums
}

// hash finishes each lane's SHA-1 from a state that has taken one block. A lane that has ended runs on over whatever
// its room holds, so its sum is read as soon as it ends.
func (b *Batch) hash(s state) {
	var ends [Lanes]int
	for i, size := range b.sizes[:b.count] {
		ends[i] = blocksOf(size)
		padding := b.lane(i)[size : ends[i]*blockBytes]
		clear(padding)
		padding[0] = 0x80
		binary.BigEndian.PutUint64(padding[len(padding)-8:], uint64(blockBytes+size)*8)
	}
	for done := 0; ; {
		next := 0
		for _, end := range ends {
			if end > done && (next == 0 || end < next) {
				next = end
			}
		}
		if next == 0 {
			return
		}
		compress(&s, &b.lanes[done*blockBytes], laneBytes, next-done)
		done = next
		for i, end := range ends {
			for word := 0; end == done && word < len(s); word++ {
				binary.BigEndian.PutUint32(b.sums[i][4*word:], s[word][i])
			}
		}
	}
}
