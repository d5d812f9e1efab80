//go:build linux

package soak

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/isolate"
)

const volumeBytes = 512 << 20

// volume is where a small ext4 file system is mounted. Its image lies beside that directory, and outlasts a failed run.
type volume string

func mountVolume(t *testing.T, dir string) volume {
	t.Helper()
	image := dir + ".ext4"
	must(t, errors.Join(os.WriteFile(image, nil, 0o600), os.Truncate(image, volumeBytes)))
	for _, cmd := range []*exec.Cmd{
		exec.Command("mkfs.ext4", "-q", "-b", "4096", "-m", "0", image), // Nothing is kept back for root, which the nodes are.
		exec.Command("mount", "-o", "loop", image, dir),
	} {
		_, err := isolate.Output(cmd)
		must(t, err)
	}
	t.Cleanup(func() { must(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return volume(dir)
}

// fill takes every free block, and goes on taking those that the broker frees.
func (v volume) fill(t *testing.T) (free func()) {
	t.Helper()
	file, err := os.Create(filepath.Join(string(v), "unrelated"))
	must(t, err)
	writer := newCrew(t)
	var size int64
	writer.repeat(200*time.Millisecond, func() {
		for piece := int64(16 << 20); piece >= 4096; {
			if err := syscall.Fallocate(int(file.Fd()), 0, size, piece); err == nil {
				size += piece
			} else if piece /= 2; !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EINTR) {
				t.Errorf("filling %s: %v", v, err)
			}
		}
	})
	return func() {
		writer.stop()
		must(t, errors.Join(file.Close(), os.RemoveAll(file.Name())))
	}
}

// empty deletes all that is on the volume, which leaves it as a new disk would be.
func (v volume) empty(t *testing.T) {
	t.Helper()
	entries, err := os.ReadDir(string(v))
	must(t, err)
	for _, entry := range entries {
		if name := entry.Name(); name != "lost+found" && name != "unrelated" {
			must(t, os.RemoveAll(filepath.Join(string(v), name)))
		}
	}
}
