package object

import (
	"hash/crc32"
	"slices"
	"sort"
	"unsafe"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/message"
)

// The decoder copies in words, and is faster with room to overrun.
const overrun = 64

// decoder takes its buffers on first use. It is made at start-up, because one made in a synctest bubble works in no other.
var decoder = func() *zstd.Decoder {
	d, err := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(BlockBytesMax), zstd.WithDecoderConcurrency(0))
	if err != nil {
		panic(err) // the options are constants
	}
	return d
}()

// Message is one message of an open block.
type Message struct {
	Offset, Time int64
	Encoded      []byte // its capacity reaches over the next ones, so that a run can be sent as one piece
}

// Messages is an open block, by offset. It is never changed.
type Messages []Message

// From returns the messages at and after an offset.
func (all Messages) From(offset int64) Messages {
	return all[sort.Search(len(all), func(i int) bool { return all[i].Offset >= offset }):]
}

// Room is the memory of an open block, which can serve one block after another. The zero value is ready.
type Room struct {
	raw []byte
	all Messages
}

// Bytes returns how much the room takes.
func (r *Room) Bytes() int64 {
	return int64(cap(r.raw)) + int64(cap(r.all))*int64(unsafe.Sizeof(Message{}))
}

// Check verifies the bytes of a block without inflating them.
func (b *Block) Check(stored []byte) error {
	if b.Count > 0 && crc32.Checksum(stored, castagnoli) != b.CRC {
		return damaged("the block at byte %d fails its checksum", b.Pos)
	}
	return nil
}

// Open verifies and inflates the bytes of a block, and keeps none of them.
func (b *Block) Open(stored []byte) (Messages, error) { return b.OpenIn(new(Room), stored) }

// OpenIn is Open for messages that are needed only until the room is used again.
func (b *Block) OpenIn(room *Room, stored []byte) (Messages, error) {
	if err := b.Check(stored); err != nil {
		return nil, err
	}
	return b.Inflate(room, stored)
}

// Inflate is OpenIn for bytes that have passed Check.
func (b *Block) Inflate(room *Room, stored []byte) (Messages, error) {
	if b.Count == 0 {
		return nil, nil
	}
	room.raw = slices.Grow(room.raw[:0], int(b.RawBytes+overrun))
	room.all = slices.Grow(room.all[:0], int(min(b.Count, b.RawBytes/64)))
	raw, err := decoder.DecodeAll(stored, room.raw)
	if err != nil || int64(len(raw)) != b.RawBytes {
		return nil, damaged("the block at byte %d does not inflate to its %d bytes: %v", b.Pos, b.RawBytes, err)
	}
	all, next := room.all, b.From
	for len(raw) > 0 {
		size, offset, time := message.Skim(raw)
		if size == 0 || offset < next || offset >= b.To {
			return nil, damaged("the block at byte %d has a malformed or misplaced message after offset %d", b.Pos, next-1)
		}
		all, raw, next = append(all, Message{offset, time, raw[:size]}), raw[size:], offset+1
	}
	if int64(len(all)) != b.Count {
		return nil, damaged("the block at byte %d has %d messages, not %d", b.Pos, len(all), b.Count)
	}
	return all, nil
}
