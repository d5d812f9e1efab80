//go:build linux

package soak

import (
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"testing"
	"time"
)

// crew is goroutines that each repeat a step until they are stopped together.
type crew struct {
	stopping chan struct{}
	running  sync.WaitGroup
	stop     func() // waits for the last steps; also called when the test ends
}

func newCrew(t *testing.T) *crew {
	c := &crew{stopping: make(chan struct{})}
	c.stop = sync.OnceFunc(func() {
		close(c.stopping)
		c.running.Wait()
	})
	t.Cleanup(c.stop)
	return c
}

// repeat rests after each step, which bounds the load however fast the broker is.
func (c *crew) repeat(rest time.Duration, step func()) {
	c.running.Go(func() {
		for {
			step()
			select {
			case <-c.stopping:
				return
			case <-time.After(rest):
			}
		}
	})
}

// seeded gives each purpose numbers of its own, so that they do not depend on how goroutines interleave.
func seeded(purpose string) *rand.Rand {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(purpose))
	return rand.New(rand.NewPCG(*seedFlag, hash.Sum64()))
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
