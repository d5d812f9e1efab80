package delta

import (
	"context"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

// endless is a store whose listings go on until they are refused, or far beyond the limit.
type endless struct {
	blob.Store
	accepted int
}

func (s *endless) List(_ context.Context, dir string, visit func(blob.Info) error) error {
	for commit := (blob.Info{Name: dir + "/00000000000000000000.json"}); s.accepted < 2_000_000; s.accepted++ {
		if err := visit(commit); err != nil {
			return err
		}
	}
	return nil
}

func TestALogMayHaveAMillionFiles(t *testing.T) {
	t.Parallel()
	store := new(endless)
	_, err := (&table{place: lake.Place{Store: store, Dir: "t"}}).list(t.Context())
	if store.accepted != 1_000_000 || err == nil || !strings.Contains(err.Error(), "more than 1000000 files") {
		t.Errorf("after %d files: %v", store.accepted, err)
	}
}

func TestACommitOver128MiBIsNotWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes 128 MiB")
	}
	f := newFixture(t)
	_, err := f.Commit(t.Context(), f.newest(), lake.Change{Marks: map[string]string{"long": strings.Repeat("x", 128<<20)}})
	f.wantError(err, "over the limit of 134217728 bytes")
	f.wantStored("_delta_log/00.json")
}
