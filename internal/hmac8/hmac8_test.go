package hmac8

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"math/rand/v2"
	"testing"
)

// compare holds a batch of random messages to the standard library.
func compare(t *testing.T, b *Batch, random *rand.ChaCha8, password []byte, sizes ...int) {
	t.Helper()
	var want [][]byte
	for _, size := range sizes {
		message, mac := b.Add(size), hmac.New(sha1.New, password)
		_, _ = random.Read(message)
		mac.Write(message)
		want = append(want, mac.Sum(nil))
	}
	got := b.Sum(NewKey(password))
	for i := range max(len(got), len(want)) {
		if !bytes.Equal(got[i][:], want[i]) {
			t.Fatalf("a password of %d bytes, and sizes %v: lane %d has %x, want %x", len(password), sizes, i, got[i], want[i])
		}
	}
}

func TestEverySizeAroundTheBlocksAgreesWithTheStandardLibrary(t *testing.T) {
	b, random := new(Batch), rand.NewChaCha8([32]byte{})
	defer func(usual bool) { Fast = usual }(Fast)
	for _, Fast = range []bool{Fast, false} {
		for n := range 3 * blockBytes {
			password := make([]byte, n)
			_, _ = random.Read(password)
			compare(t, b, random, password, []int{n, 1024 + n, n, 0, 7 * n, n + 1, 3*blockBytes - n, 64 * n}[:1+n%Lanes]...)
			compare(t, b, random, password, n, n, n, n, n, n, n, n)
		}
		compare(t, b, random, nil, 1, MessageBytesMax, 2, 3, 4, 5, MessageBytesMax-paddingBytes, MessageBytesMax)
		compare(t, b, random, nil)
	}
}

func TestOnlyEvenWorkPays(t *testing.T) {
	if Pays(nil) || Pays([]int{999, 999, 999, 999}) || Pays([]int{9999, 99, 99, 99, 99, 99, 99, 99}) || Pays([]int{999, 999, 999, 999, 999}) != Fast {
		t.Error("the lanes are to be used exactly if five of them are busy")
	}
}

func FuzzBatch(f *testing.F) {
	f.Add([]byte("hunter2"), []byte{0, 55, 0, 56, 0, 64, 4, 130, 0, 0, 255, 255, 0, 119, 0, 120}, byte(0))
	b := new(Batch)
	f.Fuzz(func(t *testing.T, password, packed []byte, seed byte) {
		var sizes []int
		for ; len(packed) >= 2 && len(sizes) < Lanes; packed = packed[2:] {
			sizes = append(sizes, int(packed[0])<<8|int(packed[1]))
		}
		compare(t, b, rand.NewChaCha8([32]byte{seed}), password, sizes...)
	})
}

func BenchmarkEightSends(b *testing.B) {
	const size = 1150
	b.Run("lanes", func(b *testing.B) {
		for batch, key := new(Batch), NewKey(nil); b.Loop(); batch.Sum(key) {
			for range Lanes {
				batch.Add(size)
			}
		}
	})
	b.Run("standard", func(b *testing.B) {
		for mac, message := hmac.New(sha1.New, nil), make([]byte, size); b.Loop(); {
			for range Lanes {
				mac.Reset()
				mac.Write(message)
				mac.Sum(message[:0])
			}
		}
	})
}
