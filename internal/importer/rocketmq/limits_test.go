package rocketmq

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileOfSettingsIsRefusedByItsSize(t *testing.T) {
	name := filepath.Join(t.TempDir(), "topics.json")
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, 256<<20+1)); err != nil {
		t.Fatal(err)
	}
	if err := decodeFile(name, new(any)); err == nil || !strings.Contains(err.Error(), "at most 256 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestAStoreMayHaveIndexesOf1048576Queues(t *testing.T) {
	t.Parallel()
	s := &Store{Root: t.TempDir(), Ends: make(map[Queue]QueueEnd, 1<<20)}
	for id := range int32(1<<20 - 1) {
		s.Ends[Queue{ID: id}] = QueueEnd{}
	}
	for id, want := range []error{nil, ErrQueues} {
		q, entry := Queue{"orders", int32(id)}, [entryBytes]byte{11: 100} // a record of 100 bytes
		if err := errors.Join(os.MkdirAll(s.queueDir(q), 0o700), os.WriteFile(filepath.Join(s.queueDir(q), strings.Repeat("0", 20)), entry[:], 0o600)); err != nil {
			t.Fatal(err)
		}
		if err := s.readEnd(q); !errors.Is(err, want) || len(s.Ends) != 1<<20 {
			t.Errorf("queue %d gets %v, and there are %d", id, err, len(s.Ends))
		}
	}
}
