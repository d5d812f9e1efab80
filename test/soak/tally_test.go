//go:build linux

package soak

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// tally counts what has happened, by name.
type tally struct {
	mu       sync.Mutex
	counts   map[string]*atomic.Int64
	required []string
}

func newTally() *tally { return &tally{counts: map[string]*atomic.Int64{}} }

// counter is for something that may or may not happen.
func (t *tally) counter(name string) *atomic.Int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts[name] == nil {
		t.counts[name] = new(atomic.Int64)
	}
	return t.counts[name]
}

// require is for something without which the run has not shown what it claims.
func (t *tally) require(name string) *atomic.Int64 {
	count := t.counter(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.required, name) {
		t.required = append(t.required, name)
	}
	return count
}

func (t *tally) requireAll(test *testing.T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range t.required {
		if t.counts[name].Load() == 0 {
			test.Errorf("this never happened: %s", name)
		}
	}
}

func (t *tally) print() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%9d  %s\n", t.counts[name].Load(), name)
	}
}
