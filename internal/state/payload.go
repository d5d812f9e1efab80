package state

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/varvemq/varve/internal/message"
)

// The payload of one log entry, with little-endian integers:
//
//	frame... record... recordBytes:4 recordsCRC:4 version:1
//	frame = messageCRC:4 message
//
// The n-th message record describes the n-th frame. Records have their own checksum, and apply reads
// nothing else, so damage inside a message costs that message and leaves every offset as it was.
const (
	payloadVersion = 1
	trailerBytes   = 9
	frameCRCBytes  = 4

	// FrameOverhead is what a frame has besides its message.
	FrameOverhead = frameCRCBytes
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Builder assembles the payload of one entry. The zero value is empty.
type Builder struct {
	frames  []byte
	records []byte
}

// Add appends a record of any kind but KindMessage.
func (b *Builder) Add(r *Record) { b.records = r.append(b.records) }

// AddMessage appends m to a queue. Its offset, address and store time are decided. keys is from AppendKeyHashes.
func (b *Builder) AddMessage(q QueueKey, m *message.Message, tagHash uint32, keys []byte) {
	start := len(b.frames)
	b.frames = m.Append(append(b.frames, 0, 0, 0, 0))
	frame := b.frames[start:]
	binary.LittleEndian.PutUint32(frame, crc32.Checksum(frame[frameCRCBytes:], castagnoli))
	b.Add(&Record{
		Kind: KindMessage, Queue: q, Offset: m.Offset, Address: m.Address,
		Time: m.StoreTime, Size: uint32(len(frame)), TagHash: tagHash, Data: keys,
	})
}

// Len returns the bytes added so far.
func (b *Builder) Len() int { return len(b.frames) + len(b.records) }

// Cap returns the memory that Reset keeps.
func (b *Builder) Cap() int { return cap(b.frames) + cap(b.records) }

// Finish returns the payload, which is valid until Reset.
func (b *Builder) Finish() []byte {
	b.frames = append(b.frames, b.records...)
	b.frames = binary.LittleEndian.AppendUint32(b.frames, uint32(len(b.records)))
	b.frames = binary.LittleEndian.AppendUint32(b.frames, crc32.Checksum(b.records, castagnoli))
	b.frames = append(b.frames, payloadVersion)
	return b.frames
}

// Reset empties the builder and keeps its memory.
func (b *Builder) Reset() { b.frames, b.records = b.frames[:0], b.records[:0] }

// OpenFrame returns the message in a frame, and whether it matches its checksum.
func OpenFrame(frame []byte) (encoded []byte, intact bool) {
	if len(frame) < frameCRCBytes {
		return nil, false
	}
	encoded = frame[frameCRCBytes:]
	return encoded, binary.LittleEndian.Uint32(frame) == crc32.Checksum(encoded, castagnoli)
}

// Records walks the records of one payload.
type Records struct {
	Record
	// FrameStart is where a message record's frame begins in the payload.
	FrameStart int

	rest       []byte
	frameEnd   int
	frameBytes int
	err        error
}

// ReadRecords checks the records' checksum and starts a walk. Raft's own empty entries have no records.
func ReadRecords(payload []byte) Records {
	if len(payload) == 0 {
		return Records{}
	}
	end := len(payload) - trailerBytes
	if end < 0 {
		return Records{err: fmt.Errorf("%w: it has only %d bytes", ErrBadEntry, len(payload))}
	}
	if version := payload[len(payload)-1]; version != payloadVersion {
		return Records{err: fmt.Errorf("%w: entry payload version %d", ErrVersion, version)}
	}
	start := end - int(binary.LittleEndian.Uint32(payload[end:]))
	if start < 0 || crc32.Checksum(payload[start:end], castagnoli) != binary.LittleEndian.Uint32(payload[end+4:]) {
		return Records{err: fmt.Errorf("%w: its records fail their checksum", ErrBadEntry)}
	}
	return Records{rest: payload[start:end], frameBytes: start}
}

// Next moves to the next record. When it returns false, see Err.
func (r *Records) Next() bool {
	if r.err != nil || len(r.rest) == 0 {
		return false
	}
	if r.rest, r.err = r.decode(r.rest); r.err != nil {
		return false
	}
	r.FrameStart = r.frameEnd
	if r.frameEnd += int(r.Size); r.frameEnd > r.frameBytes {
		r.err = fmt.Errorf("%w: a message lies outside it", ErrBadEntry)
	}
	return r.err == nil
}

// Err returns what ended the walk early, if anything did.
func (r *Records) Err() error { return r.err }
