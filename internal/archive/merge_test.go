package archive

import (
	"context"
	"slices"
	"testing"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
)

// listed is a table that is only a list of files.
type listed struct {
	lake.Table
	files []lake.File
}

func (l listed) Files(_ context.Context, _ lake.Snapshot, visit func(lake.File) error) (err error) {
	for i := 0; i < len(l.files) && err == nil; i++ {
		err = visit(l.files[i])
	}
	return err
}

func TestOnlyFilesUnder8MiBAreMerged(t *testing.T) {
	own := []lake.Stats{{Lower: "b", Upper: "b"}}
	subject := table{
		Job: new(Job), memo: new(topicMemo), lake: listed{files: []lake.File{{Size: 8 << 20, Stats: own}, {Size: 8<<20 - 1, Stats: own}}},
		snapshot: lake.Snapshot{Layout: lake.Layout{Fields: []lake.Field{{Name: rows.ColumnBroker}}}},
	}
	subject.Config.BrokerName = "b"
	if got, err := subject.smallFiles(t.Context()); err != nil || len(got) != 1 || len(got[0]) != 1 || got[0][0].Size != 8<<20-1 {
		t.Errorf("got %v, and %v", got, err)
	}
}

func TestAMergeIsFullByBytesOrByRows(t *testing.T) {
	for _, sixteenth := range []lake.File{{Size: 4 << 20}, {Rows: 1 << 17}} {
		files := append(slices.Repeat([]lake.File{sixteenth}, 16), lake.File{Size: 1, Rows: 1})
		if taken := new(mergeLoad).take(files); taken != 16 {
			t.Errorf("it takes %d files like %+v", taken, sixteenth)
		}
	}
}
