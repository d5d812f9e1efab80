//go:build !race

package sim

import (
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

// quietFS keeps Pebble's background work out of the schedule.
type quietFS struct {
	*simdisk.Disk
	process *process

	mu      sync.Mutex
	instant time.Time
	reads   map[tablePlace]int // at that instant
}

type tablePlace struct {
	name   string
	offset int64
}

// RemoveAll is called just after the store opens Pebble and just before it copies Pebble's files, so this is where
// compactions are left to finish.
func (q *quietFS) RemoveAll(name string) error {
	if q.process.crashed {
		return errEnded // which also spares it a last checkpoint
	}
	synctest.Wait()
	return q.Disk.RemoveAll(name)
}

func (q *quietFS) OpenReadOnly(name string) (disk.File, error) {
	file, err := q.Disk.OpenReadOnly(name)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return table{file, name, q}, nil
}

type table struct {
	disk.File
	name string
	fs   *quietFS
}

// ReadAt lets time pass once a block is read again and again. Pebble retries a compaction of a damaged table until
// the store is closed, searching for the flipped bit each time, and nothing else runs while it does.
func (t table) ReadAt(p []byte, offset int64) (int, error) {
	const readsMax = 32
	q := t.fs
	q.mu.Lock()
	if now := time.Now(); !now.Equal(q.instant) {
		q.instant, q.reads = now, map[tablePlace]int{}
	}
	place := tablePlace{t.name, offset}
	q.reads[place]++
	endless := q.reads[place] > readsMax
	if q.mu.Unlock(); endless {
		time.Sleep(second + ms)
	}
	return t.File.ReadAt(p, offset)
}
