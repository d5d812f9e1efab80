package audit

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/disk/simdisk"
)

func TestRefusalsAreRecordedAHundredAtOnceAndThenFiveASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := Open(simdisk.New(1), "/store", "n0", 1<<20, slog.New(slog.DiscardHandler))
		defer l.Close()
		for _, want := range []int{100, 105, 110} {
			for range 200 {
				l.Record(Event{Outcome: Refused})
				time.Sleep(time.Microsecond)
			}
			if got := len(must(l.Read(Query{Max: EventsMax})).Events); got != want {
				t.Errorf("%d are recorded, want %d", got, want)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestEachKindHasHalfOfTheSpaceInEightFiles(t *testing.T) {
	root := t.TempDir()
	l := open(t, root) // of 128 KiB
	for range 100 {
		l.Record(Event{Outcome: Done, Detail: strings.Repeat("d", 800)})
	}
	names, size := must(filepath.Glob(root+"/audit/*")), int64(0)
	for _, name := range names {
		size += must(os.Stat(name)).Size()
	}
	if len(names) != 8 || size > 64<<10 || size < 48<<10 {
		t.Errorf("the changes have %d bytes in %d files", size, len(names))
	}
}
