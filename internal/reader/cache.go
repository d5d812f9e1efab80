package reader

import (
	"container/list"
	"errors"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/state"
)

const (
	// A block that a reader waits for, or a failure to get it, is kept at least this long, so that the reader sees it.
	graceTime = 100 * time.Millisecond
	// What a block takes besides its stored bytes.
	bytesPerBlock = 512
)

// cache holds blocks as they are stored, least recently used first, and those being read inflated as well.
type cache struct {
	mu      sync.Mutex
	blocks  map[blockKey]*cached
	last    map[layerQueue]*cached // spares most reads a look at the catalog
	order   list.List
	limit   int64
	life    time.Duration
	figures CacheFigures
}

// CacheFigures describes the read-ahead cache. A look-up hits if its block is there or on its way.
type CacheFigures struct{ Blocks, Bytes, Accesses, Hits int64 }

// blockKey has the piece's end, because one block can be two pieces.
type blockKey struct {
	layer    state.Layer
	object   state.ObjectID
	pos, end int64
}

type layerQueue struct {
	layer state.Layer
	queue state.QueueKey
}

type cached struct {
	layer state.Layer
	piece state.Piece
	done  chan struct{}
	// These are set before done is closed.
	stored []byte
	err    error

	opening sync.Mutex

	// Guarded by cache.mu.
	element  *list.Element // nil while it is fetched, and once it is evicted
	usedAt   time.Time
	window   int // how far to read ahead at its first use; then 0
	demanded bool
	opened   *opened
	// What reading ahead has found: the next block, and how many follow in the cache.
	next  blockKey
	ahead int
}

func keyOf(l state.Layer, p *state.Piece) blockKey { return blockKey{l, p.Object, p.Block.Pos, p.To} }

func (b *cached) bytes() int64 { return b.piece.Block.Size + bytesPerBlock }

func (b *cached) follows(previous *cached) bool {
	return b.piece.Object == previous.piece.Object && b.piece.Block.Pos == previous.piece.Block.Pos+previous.piece.Block.Size
}

func (c *cache) init(limit int64, life time.Duration) {
	c.blocks, c.last, c.limit, c.life = map[blockKey]*cached{}, map[layerQueue]*cached{}, limit, life
}

// recent returns the queue's last block or the next, if that is sound and holds the offset. What an offset holds never changes.
func (c *cache) recent(l state.Layer, q state.QueueKey, offset int64) *cached {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.last[layerQueue{l, q}]
	if b != nil && offset >= b.piece.To {
		b = c.blocks[b.next]
	}
	if b == nil || b.element == nil || b.err != nil || offset < b.piece.From || offset >= b.piece.To {
		return nil
	}
	c.last[layerQueue{l, q}] = b
	c.figures.Accesses, c.figures.Hits = c.figures.Accesses+1, c.figures.Hits+1
	return b
}

// need returns a piece's block. If it was added, the caller must fetch it.
func (c *cache) need(l state.Layer, p state.Piece) (b *cached, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b = c.blocks[keyOf(l, &p)]
	if b != nil && b.element != nil && b.err != nil && time.Since(b.usedAt) >= graceTime {
		c.evict(b)
		b = nil
	}
	if c.figures.Accesses++; b == nil {
		b, added = c.add(l, p, 1), true
	} else {
		c.figures.Hits++
	}
	b.demanded, c.last[layerQueue{l, p.Queue()}] = true, b
	return b, added
}

// wish adds the blocks that follow one, as far as there is room. The caller must fetch them.
func (c *cache) wish(after *cached, pieces []state.Piece, window int) (added []*cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, run := after.layer, []*cached{after}
	for i := range pieces {
		if b := c.blocks[keyOf(l, &pieces[i])]; b != nil {
			run = append(run, b)
			continue
		}
		// Reading ahead may push out only what has been read, or the readers would evict one another's windows.
		size := (&cached{piece: pieces[i]}).bytes()
		if c.makeRoom(size, func(b *cached) bool { return b.window == 0 }); c.figures.Bytes+size > c.limit {
			break
		}
		added = append(added, c.add(l, pieces[i], window))
		run = append(run, added[len(added)-1])
	}
	for i, b := range run[:len(run)-1] {
		b.next, b.ahead = keyOf(l, &pieces[i]), len(run)-1-i
	}
	return added
}

func (c *cache) add(l state.Layer, p state.Piece, window int) *cached {
	b := &cached{layer: l, piece: p, done: make(chan struct{}), window: window}
	c.makeRoom(b.bytes(), func(*cached) bool { return true })
	c.blocks[keyOf(l, &p)] = b
	c.figures.Blocks, c.figures.Bytes = c.figures.Blocks+1, c.figures.Bytes+b.bytes()
	return b
}

func (c *cache) makeRoom(size int64, spare func(*cached) bool) {
	for e := c.order.Front(); e != nil && c.figures.Bytes+size > c.limit; {
		b := e.Value.(*cached)
		if e = e.Next(); spare(b) && (!b.demanded || time.Since(b.usedAt) >= graceTime) {
			c.evict(b)
		}
	}
}

func (c *cache) evict(b *cached) {
	c.order.Remove(b.element)
	c.dropOpened(b)
	delete(c.blocks, keyOf(b.layer, &b.piece))
	if key := (layerQueue{b.layer, b.piece.Queue()}); c.last[key] == b {
		delete(c.last, key)
	}
	b.element, c.figures.Blocks, c.figures.Bytes = nil, c.figures.Blocks-1, c.figures.Bytes-b.bytes()
}

// finish ends a fetch. A failure that nobody waits for is not kept, nor is a block that has moved.
func (c *cache) finish(b *cached) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.element, b.usedAt = c.order.PushBack(b), time.Now()
	if close(b.done); b.err != nil && !b.demanded || errors.Is(b.err, ErrNotFound) {
		c.evict(b)
	}
}

// startsUse notes that a block is read. The first time it returns its window, and how much of that is in the cache.
func (c *cache) startsUse(b *cached) (window, ahead int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.element != nil && b.err == nil {
		b.usedAt, b.demanded = time.Now(), false
		c.order.MoveToBack(b.element)
	}
	// The queues being read share the cache, or their windows would push one another out unread.
	share := 3 * c.limit / 4 / int64(max(len(c.last), 1)) / (b.bytes() + b.piece.Block.RawBytes)
	window, b.window = int(min(int64(b.window), max(share, 1))), 0
	return window, b.ahead
}

// Tidy drops the blocks that have been idle for their life.
func (c *cache) Tidy() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e := c.order.Front(); e != nil && time.Since(e.Value.(*cached).usedAt) >= max(c.life, graceTime); e = c.order.Front() {
		b := e.Value.(*cached)
		// What was read ahead is not idle while its reader is on the way to it.
		if last := c.last[layerQueue{b.layer, b.piece.Queue()}]; b.window > 0 && last != nil && last != b &&
			last.piece.To <= b.piece.From && time.Since(last.usedAt) < c.life {
			b.usedAt = time.Now()
			c.order.MoveToBack(e)
		} else {
			c.evict(b)
		}
	}
}

// CacheFigures returns the cache's size and counts.
func (c *cache) CacheFigures() CacheFigures {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.figures
}
