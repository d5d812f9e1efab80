package reconcile

import (
	"fmt"
	"testing"
)

func TestARepairHasRoomForAbout40000FilesOr130MillionRows(t *testing.T) {
	if defaultLimits.planFiles != 10_000 { // TestALargeRepairTakesSeveralCommits reaches a lower one
		t.Errorf("it adds %d files", defaultLimits.planFiles)
	}
	for rowsEach, want := range map[int64]int{1: 40_000, 1_000_000: 130} {
		c := &comparison{limits: defaultLimits, plan: &plan{goal: Repair}, files: map[string]*dataFile{}}
		for i := range want + want/10 {
			last := &sighting{file: &dataFile{name: fmt.Sprint(i)}, ordinal: rowsEach - 1}
			if err := c.remedy(t.Context(), nil, []ruling{{fault: Duplicated, row: last, keeper: new(sighting), rows: 1}}); err != nil {
				t.Fatal(err)
			}
		}
		if got := len(c.files); got < want || got > want+want/20 {
			t.Errorf("it drops rows from %d files of %d rows", got, rowsEach)
		}
	}
}
