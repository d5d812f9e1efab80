package object

import (
	"hash/crc32"

	"github.com/varvemq/varve/internal/cpu"
	"github.com/varvemq/varve/internal/message"
)

// keysMax bounds the memory of an object's key index while it is built.
const keysMax = 1 << 20

// Limits says when a block and an object are full. The message that fills one still goes into it.
type Limits struct {
	BlockMessages int
	BlockBytes    int // uncompressed
	ObjectBytes   int
}

// Writer builds objects in memory, one after another.
type Writer struct {
	// BlockMillis, if not 0, bounds the time between the first and the last message of a block.
	BlockMillis int64
	// Hurry gives blocks that shrink poorly no second, slower try.
	Hurry bool

	limits     Limits
	hashes     func(dst []byte, p message.Properties) []byte
	compressor compressor

	footer Footer
	data   []byte
	keys   []keyEntry
	open   Block // To is 0 while there is none
	raw    []byte
	hashed []byte
}

// NewWriter returns a writer. hashes, if not nil, appends a KeyHash for each of a message's keys.
func NewWriter(limits Limits, hashes func(dst []byte, p message.Properties) []byte) *Writer {
	return &Writer{limits: limits, hashes: hashes, compressor: newCompressor()}
}

// Cover says that the object holds every live message of a queue from one offset up to but not including another.
// Add does that for its message, so this is for the offsets that have none.
func (w *Writer) Cover(q Queue, from, to int64) {
	if from >= to {
		return
	} else if w.open.Queue != q || w.open.To != from {
		w.closeBlock()
	}
	if w.open.To == 0 {
		w.open = Block{Queue: q, From: from}
	}
	w.open.To = to
}

// Add copies a message, which is the first live one of its queue at or after from. It returns the offset after it.
func (w *Writer) Add(q Queue, from int64, encoded []byte) (next int64, err error) {
	var m message.Message
	if _, err := m.Decode(encoded); err != nil {
		return from, err
	} else if m.Offset < from {
		return from, damaged("offset %d comes after offset %d", m.Offset, from-1)
	}
	// A block that ran a little over would end in a tiny zstd block, whose tables take as long to read as a full one's.
	if w.open.Count > 0 && (len(w.raw)+len(encoded) > w.limits.BlockBytes || w.BlockMillis > 0 && m.StoreTime-w.open.FirstTime > w.BlockMillis) {
		w.closeBlock()
	}
	w.Cover(q, from, m.Offset+1)
	w.raw = append(w.raw, encoded...)
	if w.open.Count++; w.open.Count == 1 {
		w.open.FirstTime = m.StoreTime
	}
	w.open.LastTime = max(w.open.LastTime, m.StoreTime)
	w.addKeys(&m, w.open.From)
	if w.open.Count >= int64(w.limits.BlockMessages) || len(w.raw) >= w.limits.BlockBytes {
		w.closeBlock()
	}
	return m.Offset + 1, nil
}

// addKeys indexes a message of the next block, which starts at from.
func (w *Writer) addKeys(m *message.Message, from int64) {
	if w.hashes == nil {
		return
	}
	w.hashed = w.hashes(w.hashed[:0], m.Properties)
	for rest := w.hashed; len(rest) > 0; rest = rest[KeyHashBytes:] {
		w.keys = append(w.keys, keyEntry{KeyHash(rest), uint16(len(w.footer.Blocks)), m.Offset - from})
	}
}

// Suits reports whether a block of another object is as good as one that the writer would make of its messages.
func (w *Writer) Suits(b *Block) bool {
	return 2*b.RawBytes >= int64(w.limits.BlockBytes) && b.Count <= int64(w.limits.BlockMessages) &&
		(w.BlockMillis == 0 || b.LastTime-b.FirstTime <= w.BlockMillis)
}

// Adopt copies a whole block of another object as it is stored, which spares compressing it again.
func (w *Writer) Adopt(b Block, stored []byte, opened Messages) error {
	w.closeBlock()
	var m message.Message
	for i := range opened {
		if _, err := m.Decode(opened[i].Encoded); err != nil {
			return err
		}
		w.addKeys(&m, b.From)
	}
	b.Pos, w.data = int64(len(w.data)), append(w.data, stored...)
	w.footer.add(b)
	return nil
}

func (w *Writer) closeBlock() {
	b := w.open
	if b.To == 0 {
		return
	}
	if b.Pos = int64(len(w.data)); b.Count > 0 {
		cpu.GiveWay(func() { w.data = w.compressor.append(w.data, w.raw, w.Hurry) })
		b.RawBytes, b.Size, b.CRC = int64(len(w.raw)), int64(len(w.data))-b.Pos, crc32.Checksum(w.data[b.Pos:], castagnoli)
	}
	w.footer.add(b)
	w.open, w.raw = Block{}, w.raw[:0]
}

func (f *Footer) add(b Block) {
	if f.Blocks = append(f.Blocks, b); b.Count == 0 {
		return
	}
	if f.LastTime = max(f.LastTime, b.LastTime); b.Pos == 0 || b.FirstTime < f.FirstTime {
		f.FirstTime = b.FirstTime
	}
}

// Empty reports whether the object covers nothing yet.
func (w *Writer) Empty() bool { return len(w.footer.Blocks) == 0 && w.open.To == 0 }

// Full reports whether the object must be finished before any more is added.
func (w *Writer) Full() bool {
	return len(w.data) >= w.limits.ObjectBytes || len(w.footer.Blocks) >= BlocksMax-2 || len(w.keys) >= keysMax
}

// Finish returns the object and begins the next. data is valid until the writer is used again.
func (w *Writer) Finish(class int64) (data []byte, footer *Footer) {
	w.closeBlock()
	f := w.footer
	f.Class, f.BlockBytes = class, int64(len(w.data))
	data = f.appendKeys(w.data, w.keys)
	data = f.appendTo(data)
	w.footer, w.data, w.keys = Footer{}, data[:0], w.keys[:0]
	return data, &f
}
