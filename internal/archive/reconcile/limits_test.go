package reconcile_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
)

func TestWhileATableIsVerifiedOtherWorkWaitsAndItGrowsUnmerged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := start(t, config.Delta)
		r.archive(8, time.Second)
		filesAfterUpkeep := func() int {
			r.ok(r.Archive().Tend(t.Context(), topic))
			return len(r.table.List())
		}
		var begun atomic.Int32
		var work sync.WaitGroup
		goOn, failures := make(chan struct{}), make(chan error, 3)
		progress := func(reconcile.Progress) { begun.Add(1); <-goOn }
		for _, goal := range []reconcile.Goal{reconcile.Verify, reconcile.Repair} {
			work.Go(func() { _, err := r.Reconcile(t.Context(), topic, goal, progress); failures <- err })
			synctest.Wait()
		}
		work.Go(func() {
			all := reconcile.Replay{Topic: topic, Into: topic, UntilTime: math.MaxInt64, UntilOffset: math.MaxInt64, DryRun: true, Host: host}
			_, err := r.Replay(t.Context(), all, progress)
			failures <- err
		})
		synctest.Wait()
		r.archive(1, time.Second)
		if files := filesAfterUpkeep(); begun.Load() != 1 || len(failures) > 0 || files != 9 {
			t.Errorf("%d have begun and %d have ended, and the table has %d files", begun.Load(), len(failures), files)
		}
		close(goOn)
		for work.Wait(); len(failures) > 0; {
			r.ok(<-failures)
		}
		if files := filesAfterUpkeep(); files != 1 {
			t.Errorf("afterwards it is merged into %d files", files)
		}
	})
}

// listAbsent adds files to the table that are not in its directory.
func (r *rig) listAbsent(from, to int) {
	like, files := r.table.List()[0], []lake.File(nil)
	for i := from; i < to; i++ {
		files = append(files, lake.File{Name: fmt.Sprintf("%s/absent-%d.parquet", lake.DataDir, i), Size: 100, Rows: 1, Partition: like.Partition, Stats: like.Stats})
	}
	r.table.Swap(files)
}

func TestAReportListsAThousandOfEachAndCountsTheRest(t *testing.T) {
	t.Parallel()
	r := start(t, config.Delta)
	r.ok(r.send(2 * 1001))
	r.ok(r.Archive().Flush(t.Context(), topic))
	r.table.Edit(r.table.List()[0], func(all []*rows.Row) []*rows.Row {
		return slices.DeleteFunc(all, func(row *rows.Row) bool { return row.Queue == 0 && row.Offset%2 == 0 })
	})
	r.listAbsent(0, 1001)
	if report := r.finds(reconcile.Faults{Missing: 1001, Files: 1001}); len(report.Findings) != 1000 || len(report.BadFiles) != 1000 {
		t.Errorf("it lists %d ranges and %d files", len(report.Findings), len(report.BadFiles))
	}
}

func TestTooManyBadFilesLeaveNoVerdict(t *testing.T) {
	t.Parallel()
	r := start(t, config.Delta)
	if limit := r.BadFilesUpTo(10); limit != 100_000 {
		t.Errorf("the limit is %d", limit)
	}
	r.archive(1, time.Second)
	r.listAbsent(0, 10)
	r.finds(reconcile.Faults{Files: 10})
	r.listAbsent(10, 11)
	r.refuses(reconcile.Repair, "more than 10 of the table's files are bad")
	if err := r.Status()[0].VerifyErr; len(r.table.List()) != 12 || !strings.Contains(fmt.Sprint(err), "are bad") {
		t.Errorf("the table is left with %d files, and the status says %v", len(r.table.List()), err)
	}
}
