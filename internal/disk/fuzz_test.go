package disk_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

// Whatever lands on a slot file, it gives a record that was written or says that it is damaged.
func FuzzSlotFile(f *testing.F) {
	f.Add([]byte("VSLT"), uint16(0))
	f.Add([]byte{0xFF, 0xFF}, uint16(4096+10))
	f.Fuzz(func(t *testing.T, noise []byte, at uint16) {
		d, older, newer := simdisk.New(1), []byte("the older record"), []byte("the newer record")
		slots, err := disk.CreateSlotFile(d, "/f", older)
		if err != nil || slots.Write(newer) != nil {
			t.Fatal(err)
		}
		image, _ := disk.ReadFile(d, "/f")
		start := int(at) % len(image)
		end := start + copy(image[start:], noise)
		if err := disk.WriteFileAtomic(d, "/f", image); err != nil {
			t.Fatal(err)
		}
		got, err := disk.ReadSlotFile(d, "/f")
		if both := start < 4096 && end > 4096; !bytes.Equal(got, older) && !bytes.Equal(got, newer) && (!both || !errors.Is(err, disk.ErrCorrupt)) {
			t.Fatalf("it gives %q, %v", got, err)
		}
	})
}
