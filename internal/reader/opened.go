package reader

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/object"
)

// roomKeptMax keeps one large message from pinning memory in the pool.
const roomKeptMax = 1 << 20

// opened is an inflated block. Its memory serves another once the cache and every batch have let go of it,
// so a replay makes no garbage and stays in the processor's cache.
type opened struct {
	messages object.Messages
	room     object.Room
	holders  atomic.Int32
}

var spareRooms = sync.Pool{New: func() any { return new(opened) }}

func (o *opened) hold() *opened {
	o.holders.Add(1)
	return o
}

func (o *opened) release() {
	if o.holders.Add(-1) == 0 && o.room.Bytes() <= roomKeptMax {
		spareRooms.Put(o)
	}
}

// open returns a block that has arrived, inflated. The caller must release it.
func (s *Sealed) open(b *cached) (*opened, error) {
	for !b.opening.TryLock() {
		// Another goroutine is inflating it. Unless sends have a use for this processor, waiting would leave it idle.
		if s.yielding.besideWrites(time.Now()) || !s.openOneAhead() {
			b.opening.Lock()
			break
		}
	}
	return s.openLocked(b)
}

// openLocked unlocks b.opening.
func (s *Sealed) openLocked(b *cached) (*opened, error) {
	defer b.opening.Unlock()
	if o := s.openedOf(b); o != nil {
		return o, nil
	}
	o := spareRooms.Get().(*opened)
	var err error
	s.yielding.run(s.State.Updates, func() { o.messages, err = b.piece.Block.Inflate(&o.room, b.stored) })
	if err != nil {
		return nil, s.Blame(b.layer, b.piece.Object, err)
	}
	s.setOpened(b, o.hold())
	return o, nil
}

// openedOf holds and returns a block's inflated form, if it has one.
func (c *cache) openedOf(b *cached) *opened {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.opened == nil {
		return nil
	}
	return b.opened.hold()
}

func (c *cache) setOpened(b *cached, o *opened) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.makeRoom(o.room.Bytes(), func(other *cached) bool { return other != b }); b.element != nil {
		b.opened, c.figures.Bytes = o.hold(), c.figures.Bytes+o.room.Bytes()
	}
}

// passed follows a read to a block's end. Whoever comes next inflates it again, but need not fetch it.
func (c *cache) passed(b *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropOpened(b)
}

func (c *cache) dropOpened(b *cached) {
	if b.opened != nil {
		c.figures.Bytes -= b.opened.room.Bytes()
		b.opened.release()
		b.opened = nil
	}
}

// unreadAfter returns the block that follows one, if it has arrived and nobody has read it.
func (c *cache) unreadAfter(b *cached) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	if next := c.blocks[b.next]; next != nil && next.element != nil && next.err == nil && next.window > 0 && next.opened == nil {
		return next
	}
	return nil
}
