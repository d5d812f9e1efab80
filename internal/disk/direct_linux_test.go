package disk

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
)

func TestReadOnceGivesTheSameBytesAtAnyPlaceAndSize(t *testing.T) {
	data := make([]byte, 2*directBytesMax+123)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	name := filepath.Join(t.TempDir(), "object")
	if err := os.WriteFile(name, data, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := osFS{}.OpenReadOnly(name)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = f.Close() }()
	for _, size := range []int{directBytesMin, 7, directBytesMin + 1, directBytesMax, directBytesMax + 1} {
		for _, off := range []int{0, 1, directAlign - 1, directAlign, len(data) - size, len(data) - size + 1, len(data) + 1} {
			got, want := make([]byte, size), data[min(off, len(data)):min(off+size, len(data))]
			n, err := ReadOnce(f, got, int64(off))
			if !bytes.Equal(got[:n], want) || n == size && err != nil || n < size && !errors.Is(err, io.EOF) {
				t.Errorf("%d bytes at %d: got %d, or other bytes, and %v", size, off, n, err)
			}
		}
	}
}
