package delta

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/laketest"
)

func TestContract(t *testing.T) { laketest.Contract(t, Open) }

func TestDamageDeletesNoData(t *testing.T) {
	t.Parallel()
	laketest.Damage(t, Open, "add", "path", "data/", "000")
}

func TestPartitionsOutliveCheckpointsAndChangesOfPartitioning(t *testing.T) {
	f := newFixture(t)
	want := map[string]lake.Partition{"data/null": {Start: day}}
	for i, value := range []string{"", "null", "__HIVE_DEFAULT_PARTITION__", "a/b=c%20 \"中\"\n"} {
		want[fmt.Sprint("data/", i)] = lake.Partition{Start: day, Value: value, HasValue: true}
	}
	for name, p := range want {
		f.append(name, p)
	}
	hourly := lake.Layout{Fields: layout().Fields, Hourly: true}
	f.change(lake.Change{Layout: &hourly})
	want["data/late"] = lake.Partition{Start: day.Add(23 * time.Hour)}
	f.append("data/late", want["data/late"])
	for range 2 {
		got := map[string]lake.Partition{}
		for name, file := range f.files() {
			got[name] = file.Partition
		}
		f.check(f.replay(t.Context(), f.newest().Version, func(a action) error {
			if a.Add == nil {
				return nil
			} else if len(a.Add.Partition) != 3 {
				t.Errorf("%s lacks a partition column: %v", a.Add.Path, a.Add.Partition)
			} else if value := a.Add.Partition["partition_tag"]; value != nil && meansNull(*value) {
				t.Errorf("engines would take the value of %s for null", a.Add.Path)
			}
			return nil
		}))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(f.newest().Layout, hourly) {
			t.Fatalf("got %v in %v", got, f.newest().Layout)
		}
		f.expireAll()
	}
}

func TestStatisticsNeverExcludeARow(t *testing.T) {
	at := day.UnixMicro()
	text, err := encodeStats(lake.File{Rows: 7, Stats: []lake.Stats{
		{Field: 1, Lower: int64(-1), Upper: int64(math.MaxInt64)},
		{Field: 2, Nulls: 2, Lower: "a", Upper: "z\xff"},
		{Field: 3, Lower: at + 999, Upper: at + 1001},
		{Field: 5, Lower: 1.5, Upper: math.Inf(1)},
		{Field: 6, Lower: int32(-1), Upper: int32(math.MaxInt32)},
		{Field: 10, Nulls: 30, Lower: int32(1), Upper: int32(2)},
	}}, layout().Fields)
	const want = `{"numRecords":7,"minValues":{"decoded":{"due":"1969-12-31"},"offset":-1,"store_time":"2024-02-29T00:00:00.000Z","tag":"a"},` +
		`"maxValues":{"offset":9223372036854775807,"store_time":"2024-02-29T00:00:00.002Z"},` +
		`"nullCount":{"decoded":{"due":0,"price":0},"offset":0,"store_time":0,"tag":2}}`
	if err != nil || text != want {
		t.Fatalf("got %s, %v", text, err)
	}
	if _, stats, _ := decodeStats(text, layout().Fields, true); stats[0].Upper != int64(math.MaxInt64) || stats[2].Upper != at+2999 || stats[4].Lower != int32(-1) {
		t.Fatalf("read back %v", stats)
	}
}

func TestChangesThatWouldHarmTheTableAreRefused(t *testing.T) {
	f := newFixture(t)
	with := func(edit func([]lake.Field) []lake.Field) lake.Change {
		return lake.Change{Layout: &lake.Layout{Fields: edit(layout().Fields)}}
	}
	plus := func(extra lake.Field) lake.Change {
		return with(func(fields []lake.Field) []lake.Field { return append(fields, extra) })
	}
	for words, change := range map[string]lake.Change{
		"ignores case":       plus(lake.Field{ID: 20, Name: "Tag", Kind: lake.String}),
		"partition column":   plus(lake.Field{ID: 20, Name: dateColumn, Kind: lake.Date}),
		"older rows lack it": plus(lake.Field{ID: 20, Name: "new", Kind: lake.Int, Required: true}),
		"no valid type":      plus(lake.Field{ID: 20, Name: "new", Kind: lake.List}),
		"cannot be dropped":  with(func(fields []lake.Field) []lake.Field { return fields[1:] }),
		"from long to":       with(func(fields []lake.Field) []lake.Field { fields[0].Kind = lake.Int; return fields }),
		"has the ids":        with(func(fields []lake.Field) []lake.Field { fields[0].ID = 20; return fields }),
		"no file data/x":     {Remove: []lake.File{{Name: "data/x"}}},
		"twice":              {Add: []lake.File{{Name: "data/x"}, {Name: "data/x"}}},
		"not UTF-8":          {Marks: map[string]string{"next": "\xff"}},
	} {
		_, err := f.Commit(t.Context(), f.newest(), change)
		f.wantError(err, words)
	}
	f.wantStored("_delta_log/00.json")

	f.put("iceberg/metadata/v1.metadata.json", "{}")
	_, err := Open(lake.PlaceIn(f.place.Store, "orders/iceberg"), f.publish).Commit(t.Context(), lake.Snapshot{}, lake.Change{Layout: new(layout())})
	f.wantError(err, "an Iceberg table")
}

func TestTidyKeepsWhatARecentVersionNeeds(t *testing.T) {
	f := newFixture(t)
	tidy := func(after time.Duration, want lake.Tidied) {
		t.Helper()
		got, err := f.Tidy(t.Context(), lake.Upkeep{Now: day.Add(after), SnapshotsKept: time.Hour, OrphanAge: time.Hour})
		if err != nil || got != want {
			t.Fatalf("tidied %+v, %v; want %+v", got, err, want)
		}
	}
	f.append("data/a", lake.Partition{Start: day})
	f.put("data/uncommitted", "rows")
	f.put("_quarantine/rows", "rows")
	for range 9 {
		f.change(lake.Change{Marks: map[string]string{"next": "1"}})
	}
	tidy(0, lake.Tidied{})
	if got := f.get(pointerName); got != `{"version":10,"size":3}` {
		t.Fatalf("the pointer is %s", got)
	}
	before := f.newest()
	f.change(lake.Change{Remove: []lake.File{{Name: "data/a"}}, Time: day.Add(time.Hour)})
	f.put(pointerName, `{"version":3,"size":3}`)
	tidy(90*time.Minute, lake.Tidied{Snapshots: 10})
	f.wantStored("_delta_log/10.checkpoint.parquet", "_delta_log/10.json", "_delta_log/11.json", pointerName, "_quarantine/rows", "data/a", "data/uncommitted")
	if f.check(f.Files(t.Context(), before, func(lake.File) error { return nil })); !strings.Contains(f.get(pointerName), ":10,") {
		t.Fatal("the pointer was not mended")
	}
	tidy(2*time.Hour, lake.Tidied{Snapshots: 1, Files: 1})
	f.expireAll()
	f.wantStored("_delta_log/11.checkpoint.parquet", "_delta_log/11.json", pointerName, "_quarantine/rows")
	if s := f.newest(); s.Marks["next"] != "1" || !reflect.DeepEqual(s.Layout, layout()) {
		t.Fatalf("the checkpoint gives %+v", s)
	}
}

func TestAWriterStalledPastTheExpiryOfItsVersionDoesNotSucceed(t *testing.T) {
	f := newFixture(t)
	base := f.newest()
	stalled := Open(f.place, func(ctx context.Context, name string, data []byte) error {
		f.append("data/a", lake.Partition{Start: day})
		f.append("data/b", lake.Partition{Start: day})
		f.expireAll()
		return f.publish(ctx, name, data)
	})
	late := lake.Change{Add: []lake.File{{Name: "data/late"}}}
	_, err := stalled.Commit(t.Context(), base, late)
	f.wantError(err, "had expired")
	f.wantFiles("data/a", "data/b")
	f.expireAll()
	if _, err := f.Commit(t.Context(), base, late); !errors.Is(err, lake.ErrConflict) {
		t.Fatalf("got %v", err)
	}
}

func TestDamageIsNamed(t *testing.T) {
	f := newFixture(t)
	f.append("data/a", lake.Partition{Start: day})
	f.expireAll()
	const name = "_delta_log/00000000000000000001.checkpoint.parquet"
	whole := f.get(name)
	for at := 0; at < len(whole); at += 37 {
		damaged := []byte(whole)
		damaged[at] ^= 0x55
		if err := readCheckpoint(name, damaged, everyAction, func(action) error { return nil }); err != nil {
			f.wantError(err, name)
		}
	}
	f.put(name, whole[:len(whole)/2])
	_, err := Open(f.place, f.publish).Load(t.Context())
	f.wantError(err, name+" is damaged")
	f.check(f.place.Store.Delete(t.Context(), f.place.Path(name)))
	_, err = f.Tidy(t.Context(), lake.Upkeep{Now: time.Now().Add(time.Hour)})
	f.wantError(err, "needs commit 0")
	f.wantStored("_delta_log/01.json", pointerName, "data/a")
}
