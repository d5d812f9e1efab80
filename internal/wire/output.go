package wire

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/disk"
)

const (
	// unsentBytesMax is how far a client may fall behind before its requests are left waiting.
	unsentBytesMax = 1 << 20
	// queuedBytesMax is how much Reply collects before it flushes unasked.
	queuedBytesMax = 64 << 10
	// flushRoundsMax bounds the writes that one caller makes on behalf of others.
	flushRoundsMax = 4
)

var errUnreadable = errors.New("a stored message could not be read")

var replyBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 1024)) }}

// output is a connection's write side.
//
// There is no writer goroutine to wake: whoever has replies writes them, without blocking. Only if the
// socket does not take them all is the rest copied to the backlog, and a goroutine started to drain it.
// One party at a time owns the socket, and none holds mu while it writes, so none waits for another's I/O.
type output struct {
	socket *socket // used by the owner; nil if the connection cannot write without blocking
	memory account // pays for the backlog
	unsent atomic.Int64

	mu       sync.Mutex
	changed  sync.Cond // owner or unsent changed, or the connection closed
	owner    owner
	builder  Builder
	queued   *[]byte // whole frames that wait for a Flush; nil if there are none
	flushDue bool    // a Flush found the socket taken, and left its work to the owner
	untimed  alike   // the last of queued
	backlog  [][]byte
	sealed   bool // the socket is no longer ours to write to
}

type owner uint8

const (
	nobody  owner = iota
	caller        // of Flush or Send
	drainer       // the goroutine that drains the backlog
)

// queue copies a frame for the next flush. It reports false if the socket is no longer ours.
func (c *Conn) queue(h Head, fields func(*Builder), body []byte) bool {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	return c.queueLocked(h, fields, body)
}

func (c *Conn) queueLocked(h Head, fields func(*Builder), body []byte) bool {
	o := &c.out
	if !o.openQueueLocked() {
		return false
	}
	o.builder = Begin(*o.queued, h)
	if fields != nil {
		fields(&o.builder)
	}
	*o.queued, o.builder = append(o.builder.End(len(body)), body...), Builder{}
	if len(*o.queued) >= queuedBytesMax {
		c.flushLocked()
	}
	return true
}

func (o *output) openQueueLocked() bool {
	if o.queued == nil && !o.sealed {
		o.queued = replyBuffers.Get().(*[]byte)
	}
	return !o.sealed
}

// sendRaw queues a whole frame and flushes.
func (c *Conn) sendRaw(frame []byte) {
	o := &c.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.openQueueLocked() {
		*o.queued = append(*o.queued, frame...)
		c.flushLocked()
	}
}

// Flush starts the queued replies on their way. It never waits: not for the client, not for memory.
func (c *Conn) Flush() {
	c.out.mu.Lock()
	defer c.out.mu.Unlock()
	c.flushLocked()
}

func (c *Conn) flushLocked() {
	c.timeRunLocked()
	o := &c.out
	switch {
	case o.queued == nil:
	case o.owner == nobody:
		o.owner, o.flushDue = caller, true
		c.yieldLocked()
	case o.owner == caller && len(*o.queued) < queuedBytesMax:
		o.flushDue = true
	default:
		o.deferQueuedLocked()
	}
}

// yieldLocked ends a caller's ownership: it does the flushes that are due, and leaves the rest to a drainer.
func (c *Conn) yieldLocked() {
	o := &c.out
	for round := 0; o.flushDue && len(o.backlog) == 0 && round < flushRoundsMax; round++ {
		buf := o.queued
		o.queued, o.flushDue = nil, false
		o.mu.Unlock()
		n, err := o.socket.write(*buf)
		if err != nil {
			c.abort(err)
		}
		o.mu.Lock()
		if err == nil && n < len(*buf) {
			o.backlog = slices.Insert(o.backlog, 0, o.overdraw((*buf)[n:]))
		}
		recycle(buf)
	}
	if o.flushDue {
		o.deferQueuedLocked()
	}
	o.owner = nobody
	c.startDrainerLocked()
	o.changed.Broadcast()
}

func (o *output) deferQueuedLocked() {
	o.backlog = append(o.backlog, o.overdraw(*o.queued))
	recycle(o.queued)
	o.queued, o.flushDue = nil, false
}

// overdraw copies replies for the backlog even if the budget is spent, since their producer cannot wait.
// The debt stays small: until it is paid, a connection with a backlog takes no more requests.
func (o *output) overdraw(replies []byte) []byte {
	o.memory.tryTake(len(replies), math.MaxInt)
	o.unsent.Add(int64(len(replies)))
	return bytes.Clone(replies)
}

func recycle(buf *[]byte) {
	if cap(*buf) <= 2*queuedBytesMax {
		*buf = (*buf)[:0]
		replyBuffers.Put(buf)
	}
}

// Send writes what g has gathered and empties it. The bodies may lie in mapped files, and are not used
// after Send returns: what one non-blocking write does not take is copied. So Send never waits for the
// client, though it may wait for memory.
func (c *Conn) Send(g *Gather) {
	defer g.reset()
	if c.time(g.answers...); g.bytes == 0 {
		return
	}
	o := &c.out
	o.mu.Lock()
	for o.owner == caller {
		o.changed.Wait()
	}
	direct := o.owner == nobody
	if direct {
		o.owner = caller
	}
	o.mu.Unlock()

	var written int
	var err error
	if direct {
		written, err = o.socket.writev(g.parts)
	}
	var rest []byte
	if err == nil && written < g.bytes {
		rest, err = c.copyRest(g, written)
	}
	if err != nil {
		c.abort(err)
	}

	o.mu.Lock()
	defer o.mu.Unlock()
	if rest != nil {
		at := len(o.backlog)
		if direct {
			at = 0 // it may begin in the middle of a frame
		}
		o.backlog = slices.Insert(o.backlog, at, rest)
		o.unsent.Add(int64(len(rest)))
	}
	if direct {
		c.yieldLocked()
	} else {
		c.startDrainerLocked()
	}
}

// copyRest copies all but the first skip bytes of g into memory that is paid for.
func (c *Conn) copyRest(g *Gather, skip int) ([]byte, error) {
	size := g.bytes - skip
	if !c.out.memory.take(size) {
		return nil, net.ErrClosed
	}
	rest := make([]byte, 0, size)
	err := disk.Guarded(func() {
		for _, part := range g.parts {
			n := min(skip, len(part))
			rest, skip = append(rest, part[n:]...), skip-n
		}
	})
	if err != nil {
		c.out.memory.give(size)
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	return rest, nil
}

func (c *Conn) startDrainerLocked() {
	if c.out.owner == nobody && len(c.out.backlog) > 0 {
		c.out.owner = drainer
		go c.drainBacklog()
	}
}

func (c *Conn) drainBacklog() {
	o := &c.out
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.backlog) > 0 {
		chunks, size := o.backlog, 0
		o.backlog = nil
		o.mu.Unlock()
		for _, chunk := range chunks {
			size += len(chunk)
		}
		if err := c.writeAll(chunks); err != nil {
			c.abort(err)
		}
		o.memory.give(size)
		o.mu.Lock()
		o.unsent.Add(int64(-size))
		o.changed.Broadcast()
	}
	o.owner = nobody
}

// writeAll blocks for as long as the client keeps reading, however slowly.
func (c *Conn) writeAll(chunks net.Buffers) error {
	if c.out.socket == nil {
		return c.writeRecords(chunks)
	}
	stall := c.server.limits.StallTime
	for movedAt := time.Now(); time.Since(movedAt) < stall; {
		if err := c.conn.SetWriteDeadline(time.Now().Add(stall / 8)); err != nil {
			return err
		}
		n, err := chunks.WriteTo(c.conn)
		if err == nil {
			return c.conn.SetWriteDeadline(time.Time{})
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		if n > 0 {
			movedAt = time.Now()
		}
	}
	return fmt.Errorf("%w: it has read none of its replies for %s", errTooSlow, stall)
}

// Congested reports whether more replies should be put off.
func (c *Conn) Congested() bool {
	unsent := c.out.unsent.Load()
	return unsent > unsentBytesMax || (unsent > 0 && c.server.memory.overdrawn())
}

// AwaitRoom waits while the client is too far behind with its reading. Call it before producing a
// large reply. It reports false if the connection is closed.
func (c *Conn) AwaitRoom() bool {
	if o := &c.out; c.Congested() {
		o.mu.Lock()
		for o.unsent.Load() > unsentBytesMax && !c.isClosed() {
			o.changed.Wait()
		}
		o.mu.Unlock()
		o.memory.take(0) // waits out an overdraft
	}
	return !c.isClosed()
}

// awaitSent waits until everything flushed has been written, or given up.
func (c *Conn) awaitSent() {
	o := &c.out
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.owner != nobody {
		o.changed.Wait()
	}
}
