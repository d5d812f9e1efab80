package reconcile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/archive/tampertest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/lake"
)

var metadataDirs = map[config.TableFormat]string{config.Iceberg: "metadata", config.Delta: "_delta_log"}

func (r *rig) refuses(goal reconcile.Goal, cause string) {
	r.t.Helper()
	if report, err := r.Reconcile(r.t.Context(), topic, goal, func(reconcile.Progress) {}); err == nil || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("want %q, got %v and %+v", cause, err, report)
	}
}

// date gives a file the rig's time.
func (r *rig) date(path string) {
	now := time.UnixMilli(r.millis.Load())
	r.ok(os.Chtimes(path, now, now))
}

func TestNoTableIsMadeAmongFilesThatItWouldSweep(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format)
		stranger := filepath.Join(r.table.Dir, lake.DataDir, "2020", "ledger.csv")
		r.ok(os.MkdirAll(filepath.Dir(stranger), 0o700))
		r.ok(os.WriteFile(stranger, nil, 0o600))
		r.ok(r.send(1))
		if err := r.Archive().Flush(t.Context(), topic); err == nil || !strings.Contains(err.Error(), "move them away") {
			t.Fatalf("got %v", err)
		}
		r.ok(os.Remove(stranger))
		r.archive(1, 0)

		r.ok(os.RemoveAll(filepath.Join(r.table.Dir, metadataDirs[format])))
		r.refuses(reconcile.Repair, "put its metadata back")
	})
}

func TestFilesThatOlderMetadataLacksAreNotSwept(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format)
		r.archive(1, 0)
		metadata, older := filepath.Join(r.table.Dir, metadataDirs[format]), filepath.Join(t.TempDir(), "older")
		r.ok(os.CopyFS(older, os.DirFS(metadata)))
		r.archive(1, day)
		onlyCopy := r.table.List()[1]
		r.date(r.table.Path(onlyCopy))
		r.expire()
		r.ok(os.RemoveAll(metadata))
		r.ok(os.Rename(older, metadata))
		r.ok(r.Archive().Tend(t.Context(), topic))

		orphan := r.table.Path(r.table.Write(r.table.Read(onlyCopy)[0])[0])
		r.advance(time.Second)
		r.date(orphan)
		r.advance(2 * day)
		r.ok(r.Archive().Tend(t.Context(), topic))
		if _, err := os.Stat(orphan); err == nil {
			t.Error("a later orphan is left")
		}
		r.table.Swap([]lake.File{onlyCopy})
		r.finds(faults{})
	})
}

func TestAMistakenFormatCostsNoDigest(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.archive(1, 0)
	r.expire()
	right, wrong := r.config.Archive, r.config.Archive
	wrong.Format = config.Delta
	r.restart(wrong)
	r.refuses(reconcile.Verify, "use its format")
	r.restart(right)
	if report := r.finds(faults{}); report.Digests != 30 {
		t.Errorf("got %+v", report)
	}
}

func TestTheRowsOfATableThatIsReturnedToAreNotForeign(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.archive(1, 0)
	r.expire()
	first, second := r.config.Archive, r.config.Archive
	second.URL = "file://" + t.TempDir()
	r.restart(second)
	r.archive(1, 0)
	r.restart(first)
	r.archive(1, 0)
	r.finds(faults{Missing: 30}) // those that went to the second
	r.run(reconcile.Repair)
	if report := r.finds(faults{}); report.Rows != 90 || report.Unchecked != 30 {
		t.Errorf("got %+v", report)
	}
}

func TestAMergeLeavesAFileWithAnotherEnginesColumn(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.archive(3, 0)
	theirs := r.table.List()[2]
	r.table.Spoil(theirs, func(data []byte) []byte {
		return []byte(strings.NewReplacer("varve.schema", "spark.schema", "sharding_key", "their_column").Replace(string(data)))
	})
	r.advance(2 * day)
	r.ok(r.Archive().Tend(t.Context(), topic))
	if files := r.table.List(); len(files) != 2 || files[1].Name != theirs.Name {
		t.Errorf("got %v", files)
	}
}
