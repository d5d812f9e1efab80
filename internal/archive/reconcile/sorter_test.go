package reconcile

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestTheSorterMergesItsRuns(t *testing.T) {
	var full error
	s := &sorter{dir: t.TempDir(), runBytes: 1000, hasRoom: func() error { return full }}
	defer s.close()
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(500) {
		var key [keyBytes]byte
		binary.BigEndian.PutUint16(key[:], uint16(n))
		if err := s.add(key, []byte(strconv.Itoa(n))); err != nil {
			t.Fatal(err)
		}
	}
	next := 0
	err := s.each(func(_ [keyBytes]byte, value []byte) error {
		if string(value) != strconv.Itoa(next) {
			t.Fatalf("got %s, want %d", value, next)
		}
		next++
		return nil
	})
	if left, _ := os.ReadDir(s.dir); err != nil || next != 500 || len(s.runs) < 20 || len(left) > 0 {
		t.Errorf("%d records from %d runs, leaving %v: %v", next, len(s.runs), left, err)
	}
	full = errors.New("no room")
	if err := errors.Join(s.add([keyBytes]byte{}, make([]byte, 900)), s.add([keyBytes]byte{}, make([]byte, 900))); !errors.Is(err, full) {
		t.Errorf("got %v on a full disk", err)
	}
}

// Each record here is a run, and stands for one of runBytesMax.
func TestAReplayOfOver32GiBIsRefusedBeforeAnyIsSent(t *testing.T) {
	const runs = 32 << 30 / runBytesMax
	s := &sorter{dir: t.TempDir(), runBytes: headBytes, hasRoom: func() error { return nil }}
	defer s.close()
	for range runs + 1 { // the last waits in memory
		if err := s.add([keyBytes]byte{}, nil); err != nil {
			t.Fatal(err)
		}
	}
	s.runBytes = runBytesMax
	err := s.each(func([keyBytes]byte, []byte) error { return errors.New("a record is visited") })
	if len(s.runs) != runs || err == nil || !strings.Contains(err.Error(), "over 32 GiB") {
		t.Errorf("after %d runs: %v", len(s.runs), err)
	}
}
