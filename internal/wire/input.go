package wire

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// smallBufferBytes is all that an idle connection keeps.
	smallBufferBytes = 4 << 10
	// largeBufferBytes is what a busy one borrows, to take many frames from one read.
	largeBufferBytes = 256 << 10
	// quietTime is how long a borrowed buffer is kept after it was last needed.
	quietTime = 500 * time.Millisecond
)

var largeBuffers = sync.Pool{New: func() any { return new([largeBufferBytes]byte) }}

// input is a connection's read side. Only the read loop touches it.
type input struct {
	buf        []byte // small, or a larger one paid for from memory
	start, end int    // buf[start:end] is read and not yet handled
	memory     account
	frame      Frame
	run        []Frame // see takeRun; it goes with a borrowed buffer
	skipping   int     // bytes of an oversized body that have yet to run through

	filled     bool      // the last read filled buf, so more is probably waiting
	neededAt   time.Time // when small last would not have been enough
	handledAt  time.Time // when the last frame was done with; zero if no read has followed yet
	frameBegan time.Time // when we began to wait for the rest of a frame; zero between frames

	small [smallBufferBytes]byte

	stamp   Ticket // of the last read, if stamped
	stamped bool
	code    int32 // of the last request that was stamped
	kind    uint8
}

func (in *input) unread() []byte { return in.buf[in.start:in.end] }
func (in *input) borrowed() bool { return len(in.buf) > smallBufferBytes }

func (in *input) betweenFrames() bool { return in.start == in.end && in.skipping == 0 }

// moveTo carries the unread bytes over to buf, and gives back the old buffer.
func (in *input) moveTo(buf []byte) {
	old := in.buf
	in.buf, in.start, in.end, in.run = buf, 0, copy(buf, in.unread()), nil
	in.frame.release()
	if len(old) == largeBufferBytes {
		largeBuffers.Put((*[largeBufferBytes]byte)(old))
	}
	if len(old) > smallBufferBytes {
		in.memory.give(len(old))
	}
}

// borrow moves to a buffer of a size that has just been taken from memory.
func (in *input) borrow(size int) {
	if size == largeBufferBytes {
		in.moveTo(largeBuffers.Get().(*[largeBufferBytes]byte)[:])
	} else {
		in.moveTo(make([]byte, size))
	}
	in.neededAt = time.Now()
}

// discard drops what is unread, and gives back any borrowed buffer.
func (in *input) discard() {
	in.start = in.end
	in.moveTo(in.small[:])
}

// readLoop hands requests to the handler until the connection ends or the server stops.
func (c *Conn) readLoop() error {
	in, limits := &c.in, &c.server.limits
	for {
		if err := c.fill(prefixBytes); err != nil {
			return err
		}
		p, err := parsePrefix(in.unread())
		if err != nil {
			return err
		}
		switch {
		case p.headerBytes > HeaderBytesMax:
			err = fmt.Errorf("%w: its header has %d bytes, and the limit is %d", errTooLarge, p.headerBytes, HeaderBytesMax)
		case p.frameBytes() > limits.frameBytes():
			err = fmt.Errorf("%w: %d bytes, and the limit is %d", errTooLarge, p.frameBytes(), limits.frameBytes())
		case p.bodyBytes > limits.BodyBytes:
			err = c.skipOversized(p)
		default:
			err = c.handleFrames(p)
		}
		if err != nil {
			return err
		}
		in.handledAt, in.frameBegan = time.Time{}, time.Time{}
	}
}

func (c *Conn) dispatch(f *Frame) error {
	if f.IsResponse() {
		c.calls.answer(f)
		return nil
	}
	if err := c.awaitRoomOnReadLoop(); err != nil {
		return err
	}
	c.guest.dialect.learn(f)
	c.stamp(f)
	c.handler.Handle(f)
	return nil
}

// take reads and decodes the first size bytes of a frame.
func (c *Conn) take(p prefix, size int) error {
	if err := c.fill(size); err != nil {
		return err
	}
	data := c.in.unread()[:size:size]
	c.in.start += size
	return c.in.frame.decode(p, data)
}

// skipOversized lets a body run through the buffer unkept, so that its sender can be told why it was
// refused and the requests behind it are not lost.
func (c *Conn) skipOversized(p prefix) error {
	in := &c.in
	if err := c.take(p, prefixBytes+p.headerBytes); err != nil {
		return err
	}
	head := Frame{Encoding: in.frame.Encoding, Code: in.frame.Code, Opaque: in.frame.Opaque, Flag: in.frame.Flag}
	if in.frameBegan.IsZero() {
		in.frameBegan = time.Now()
	}
	for in.skipping = p.bodyBytes; in.skipping > 0; {
		if err := c.fill(1); err != nil {
			return err
		}
		n := min(in.skipping, len(in.unread()))
		in.start, in.skipping = in.start+n, in.skipping-n
	}
	if head.IsResponse() {
		c.calls.finish(head.Opaque, nil, fmt.Errorf("its answer has %d bytes, and the limit is %d", p.bodyBytes, c.server.limits.BodyBytes))
		return nil
	}
	if err := c.awaitRoomOnReadLoop(); err != nil {
		return err
	}
	c.stamp(&head)
	c.handler.Oversized(&head, p.bodyBytes)
	return nil
}

func (c *Conn) awaitRoomOnReadLoop() error {
	if c.Congested() {
		c.drained()
		if !c.AwaitRoom() {
			return net.ErrClosed
		}
	}
	return nil
}

// fill returns once need bytes are unread.
func (c *Conn) fill(need int) error {
	in := &c.in
	for len(in.unread()) < need {
		c.drained()
		if c.server.stopping.Load() || !c.fitBuffer(need) {
			return net.ErrClosed
		}
		if err := c.read(need); err != nil {
			return err
		}
	}
	return nil
}

// fitBuffer leaves the unread bytes at the front of a buffer that holds at least need. Room for one frame
// is a right, and is waited for. A roomier buffer is a luxury, which may use half of the budget.
func (c *Conn) fitBuffer(need int) bool {
	in, memory := &c.in, c.server.memory
	switch {
	case need > len(in.buf), in.filled && !in.borrowed():
		roomy := (need + largeBufferBytes - 1) / largeBufferBytes * largeBufferBytes
		if in.memory.tryTake(roomy, memory.limit/2) {
			in.borrow(roomy)
		} else if need > len(in.buf) {
			if !c.takeOnReadLoop(&in.memory, need) {
				return false
			}
			in.borrow(need)
		}
	case !in.borrowed():
	case need <= smallBufferBytes:
		if memory.tight() || time.Since(in.neededAt) >= quietTime {
			in.moveTo(in.small[:])
		}
	case need < len(in.buf)/2 && memory.tight() && in.memory.tryTake(need, memory.limit):
		in.borrow(need)
	}
	if in.start > 0 {
		in.start, in.end = 0, copy(in.buf, in.unread())
	}
	return true
}

// read reads once. It may return early with nothing, to have the buffer or the server looked at again.
func (c *Conn) read(need int) error {
	in, limits, now := &c.in, &c.server.limits, time.Now()
	if in.stamped = false; in.handledAt.IsZero() {
		in.handledAt = now
		in.memory.progress()
	}
	if in.frameBegan.IsZero() && in.end > 0 {
		in.frameBegan = now
	}
	deadline := in.handledAt.Add(limits.IdleTime)
	if !in.frameBegan.IsZero() {
		deadline = in.frameBegan.Add(limits.FrameTime)
	}
	if !now.Before(deadline) {
		if in.frameBegan.IsZero() {
			return os.ErrDeadlineExceeded
		}
		return fmt.Errorf("%w: a frame was still incomplete after %s", errTooSlow, limits.FrameTime)
	}
	if quiet := in.neededAt.Add(quietTime); in.borrowed() && need <= smallBufferBytes && quiet.Before(deadline) {
		deadline = quiet
	}
	room, recalledAt := in.buf[in.end:], c.recalledAt.Load()
	if recalledAt != nil {
		switch limit := recalledAt.Add(recallTime); {
		case !c.guest.Spliced && in.betweenFrames():
			return errRecalled
		case !now.Before(limit):
			return os.ErrDeadlineExceeded
		case limit.Before(deadline):
			deadline = limit
		}
		if !c.guest.Spliced {
			room = room[:min(len(room), max(need-in.end, in.skipping))] // the next frame is not ours to read
		}
	}
	if err := c.conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	if c.server.stopping.Load() {
		return net.ErrClosed // the line above may have undone interruptRead
	}
	if c.recalledAt.Load() != recalledAt {
		return nil // likewise
	}
	n, err := c.conn.Read(room)
	in.end += n
	in.filled = in.end == len(in.buf)
	if n > 0 && in.end >= smallBufferBytes {
		in.neededAt = now
	}
	if n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		return nil
	}
	return err
}
