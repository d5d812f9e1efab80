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
