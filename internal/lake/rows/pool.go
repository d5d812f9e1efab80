package rows

import (
	"sync"
	"time"
)

const (
	poolIdle = 2 * time.Minute
	// Buffers over smallBytes go once smallRunMax Writers in a row have needed under an eighth of them.
	// They would otherwise stay as long as a trickle lasts.
	smallRunMax = 8
	smallBytes  = 1 << 20
)

// Pool hands one Writer's memory to the next, and lets go of it when unused. The zero value is ready.
// A sync.Pool would keep a copy for each processor that a Writer has ended on.
type Pool struct {
	mu            sync.Mutex
	spare         *memory
	used, watched bool
}

func (p *Pool) get() (m *memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m, p.spare = p.spare, nil
	return m
}

func (p *Pool) put(m *memory) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.spare, p.used = m, p.watched; !p.watched {
		p.watched = true
		time.AfterFunc(poolIdle, p.dropIfIdle)
	}
}

func (p *Pool) dropIfIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watched, p.used = p.used, false; p.watched {
		time.AfterFunc(poolIdle, p.dropIfIdle)
	} else {
		p.spare = nil
	}
}

// shed follows each Writer.
func (m *memory) shed(needed int) {
	if m.smallRun++; max(cap(m.groups), cap(m.staging.data)) <= max(8*needed, smallBytes) {
		m.smallRun = 0
	} else if m.smallRun == smallRunMax {
		m.staging, m.groups, m.smallRun = staging{}, nil, 0
	}
}
