package quickzstd

import (
	"encoding/binary"
	"slices"
)

// bitWriter is passed by value so that it stays in registers. It takes 56 bits between flushes.
type bitWriter struct {
	pending uint64
	count   uint32
	at      uint
}

func newBitWriter(dst []byte, bytesMax int) (room []byte, w bitWriter) {
	return slices.Grow(dst, bytesMax+8)[:len(dst)+bytesMax+8], bitWriter{at: uint(len(dst))}
}

func (w bitWriter) add(v, width uint32) bitWriter {
	return bitWriter{w.pending | uint64(v)<<(w.count&63), w.count + width, w.at}
}

func (w bitWriter) addLow(v, width uint32) bitWriter { return w.add(v&(1<<width-1), width) }

func (w bitWriter) flush(room []byte) bitWriter {
	binary.LittleEndian.PutUint64(room[w.at:w.at+8], w.pending)
	return bitWriter{w.pending >> (w.count & 56), w.count % 8, w.at + uint(w.count/8)}
}

func (w bitWriter) end(room []byte) []byte {
	w = w.flush(room)
	return room[:w.at+uint(w.count+7)/8]
}
