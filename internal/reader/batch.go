package reader

import (
	"bytes"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/state"
)

// blocksKeptMax bounds the inflated blocks that a batch keeps alive, which no cache accounts for. A search by key,
// or a narrow filter, may take one small message from each of a thousand.
const blocksKeptMax = 16

// Batch collects messages without copying them. The zero value is ready, and reads append to it.
type Batch struct {
	// Messages are in RocketMQ's wire layout. They may alias mapped files or memory that is used again, so touch them only under
	// disk.Guarded or in a system call, and not after Release.
	Messages [][]byte
	Bytes    int

	pins    []commitlog.Pin
	blocks  []*opened
	entries []state.IndexEntry
}

// Release lets go of the messages and empties the batch, which may be used again.
func (b *Batch) Release() {
	b.unpinFrom(0)
	b.dropBlocksFrom(0)
	clear(b.Messages)
	b.Messages, b.Bytes = b.Messages[:0], 0
}

func (b *Batch) unpinFrom(first int) {
	for i := first; i < len(b.pins); i++ {
		b.pins[i].Release()
	}
	clear(b.pins[first:])
	b.pins = b.pins[:first]
}

// keep makes the last few messages, which lie in a block, last until Release.
func (b *Batch) keep(o *opened, taken int) {
	switch {
	case len(b.blocks) > 0 && b.blocks[len(b.blocks)-1] == o:
	case len(b.blocks) < blocksKeptMax:
		b.blocks = append(b.blocks, o.hold())
	default:
		for i := len(b.Messages) - taken; i < len(b.Messages); i++ {
			b.Messages[i] = bytes.Clone(b.Messages[i])
		}
	}
}

func (b *Batch) dropBlocksFrom(first int) {
	for _, o := range b.blocks[first:] {
		o.release()
	}
	clear(b.blocks[first:])
	b.blocks = b.blocks[:first]
}

func (b *Batch) add(encoded []byte) {
	b.Messages, b.Bytes = append(b.Messages, encoded), b.Bytes+len(encoded)
}

func (b *Batch) window(size int) []state.IndexEntry {
	if len(b.entries) < size {
		b.entries = make([]state.IndexEntry, size)
	}
	return b.entries[:size]
}
