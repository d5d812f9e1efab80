package iceberg

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/laketest"
)

func TestADirectoryMeetsTheContract(t *testing.T) {
	laketest.Contract(t, func(place lake.Place, publish lake.Publish) lake.Table { return Open(place, publish) })
}

func TestDamageDeletesNoData(t *testing.T) {
	t.Parallel()
	laketest.Damage(t, func(place lake.Place, publish lake.Publish) lake.Table { return Open(place, publish) },
		"current-snapshot-id", "snapshots", "manifest-list", "file_path", "status", "data_file", "data/")
}

type fixture struct {
	laketest.Subject
	store *blobtest.Faulty
}

// newFixture has a table "t" at version 1, with the first file.
func newFixture(t *testing.T) *fixture {
	store := blobtest.Wrap(laketest.NewStore())
	f := &fixture{laketest.Subject{T: t, Table: Open(lake.PlaceIn(store, "t"), lake.PublishAlone(store))}, store}
	f.Commit(lake.Change{Layout: laketest.Layout(), Add: f.Store(0)})
	return f
}

func (f *fixture) read(name string) []byte {
	f.Helper()
	data, err := blob.ReadAll(f.Context(), f.store, name, fileBytesMax)
	f.Want(err, nil)
	return data
}

func (f *fixture) write(name string, data []byte) {
	f.Helper()
	f.Want(f.store.Replace(f.Context(), name, data), nil)
}

// edit makes version 2, as another engine might.
func (f *fixture) edit(change func(object)) {
	f.Helper()
	var members object
	decoder := json.NewDecoder(bytes.NewReader(f.read("t/metadata/v1.metadata.json")))
	decoder.UseNumber()
	f.Want(decoder.Decode(&members), nil)
	change(members)
	text, err := json.Marshal(members)
	f.Want(err, nil)
	f.write("t/metadata/v2.metadata.json", text)
}

func (f *fixture) wantText(err error, text string) {
	f.Helper()
	if err == nil || errors.Is(err, lake.ErrConflict) || !strings.Contains(err.Error(), text) {
		f.Errorf("got %v, want an error with %q", err, text)
	}
}

// wantTidyRefused also checks that nothing was written or deleted.
func (f *fixture) wantTidyRefused(text string) {
	f.Helper()
	changes := func() int { return f.store.Requests(blobtest.Put) + f.store.Requests(blobtest.Delete) }
	before := changes()
	_, err := f.Table.Tidy(f.Context(), lake.Upkeep{Now: f.Now.Add(time.Hour)})
	if f.wantText(err, text); changes() != before {
		f.Error("the table was changed")
	}
}

func TestMetadataThatCannotBeUsedIsRefusedUntouched(t *testing.T) {
	for _, c := range []struct {
		member string
		value  any
		want   string
	}{
		{"format-version", 3, `format version is "3"`},
		{"format-version", 1, `format version is "1"`},
		{"location", "file:///lake/elsewhere", "was made in"},
		{"current-schema-id", 7, "lacks"},
		{"current-snapshot-id", 7, "lacks its current snapshot"},
		{"schemas", []object{{"fields": []object{{"name": "a", "type": "map"}}}}, "malformed"},
		{"schemas", []object{{"fields": []object{{"id": 1, "name": "a", "type": "int"}, {"id": 1, "name": "b", "type": "int"}}}}, "shares its name or its id"},
		{"schemas", []object{{"fields": []object{{"id": 1, "name": "a", "type": "int"}, {"id": 2, "name": "a", "type": "int"}}}}, "shares its name or its id"},
		{"schemas", []object{{"fields": []object{{"id": 1, "name": "a", "type": object{"type": "list", "element-id": 1, "element": "int"}}}}}, "shares its name or its id"},
	} {
		f := newFixture(t)
		f.edit(func(members object) { members[c.member] = c.value })
		_, err := f.Table.Load(t.Context())
		f.wantText(err, c.want)
		f.wantTidyRefused(c.want)
	}
}

func TestACommitPassesOnWhatItDoesNotKnow(t *testing.T) {
	f := newFixture(t)
	f.edit(func(members object) {
		members["novel"] = json.Number("9007199254740993")
		members["snapshots"].([]any)[0].(object)["novel"] = "kept"
		members["refs"].(object)[mainBranch].(object)["min-snapshots-to-keep"] = 3
		members["properties"] = object{"gc.enabled": "false"}
	})
	f.Commit(lake.Change{Add: f.Store(1)})
	for _, want := range []string{`"novel":9007199254740993`, `"novel":"kept"`, `"min-snapshots-to-keep":3`} {
		if !bytes.Contains(f.read("t/metadata/v3.metadata.json"), []byte(want)) {
			t.Errorf("%s is lost", want)
		}
	}
	if f.Store(2); f.Tidy(0, 0) != (lake.Tidied{}) {
		t.Error("gc.enabled=false was not heeded")
	}
}

func TestATableIsNotMadeOverAnother(t *testing.T) {
	f := newFixture(t)
	for name, want := range map[string]string{"u/_delta_log/0.json": "Delta", "v/metadata/00000-a.metadata.json": "catalog"} {
		f.write(name, nil)
		f.Table = Open(lake.PlaceIn(f.store, name[:1]), lake.PublishIfAbsent(f.store))
		_, err := f.Try(f.Load(), lake.Change{Layout: laketest.Layout()})
		f.wantText(err, want)
	}
}

func TestADamagedManifestStopsTheSweep(t *testing.T) {
	for _, kind := range []string{"snap-", "-m1"} {
		for _, damage := range []string{"header only", "cut", "noise"} {
			f := newFixture(t)
			f.Want(f.store.List(t.Context(), "t/metadata/manifests", func(info blob.Info) error {
				if data := f.read(info.Name); strings.Contains(path.Base(info.Name), kind) {
					const syncBytes = 16
					header := bytes.Index(data, data[len(data)-syncBytes:]) + syncBytes
					f.write(info.Name, map[string][]byte{"header only": data[:header], "cut": data[:len(data)-1], "noise": blobtest.Bytes(len(data))}[damage])
				}
				return nil
			}), nil)
			f.wantText(f.Table.Files(t.Context(), f.Load(), func(lake.File) error { return nil }), kind)
			f.wantTidyRefused(kind)
		}
	}
}

func TestTheHintIsMendedAndNeverTrusted(t *testing.T) {
	f := newFixture(t)
	f.write("t/"+checksumOf(hintFile), nil)
	f.Commit(lake.Change{Add: f.Store(1)})
	f.WantStored(false, checksumOf(hintFile))
	for _, hint := range []string{"2", "1", "7", ""} {
		if got := string(f.read("t/" + hintFile)); got != "2" {
			t.Fatalf("the hint is %q", got)
		}
		f.write("t/"+hintFile, []byte(hint))
		f.WantFiles(f.Load(), 0, 1)
		f.Tidy(laketest.Forever, 0)
	}
}

func TestACommitUnderANameThatTidyHasFreedDoesNotSucceed(t *testing.T) {
	f := newFixture(t)
	slow := Open(f.Table.Place(), func(ctx context.Context, name string, data []byte) error {
		for range versionsKept + 1 {
			f.Commit(lake.Change{})
		}
		f.Tidy(laketest.Forever, laketest.Forever)
		f.WantStored(false, "metadata/v2.metadata.json")
		return lake.PublishIfAbsent(f.store)(ctx, name, data)
	})
	_, err := slow.Commit(t.Context(), f.Load(), lake.Change{Add: f.Store(1)})
	f.wantText(err, "went on")
	f.WantFiles(f.Load(), 0)
}

func TestASnapshotIsKeptFromWhenItWasReplaced(t *testing.T) {
	f := newFixture(t)
	old := f.Load()
	f.Now = f.Now.AddDate(1, 0, 0)
	f.Commit(lake.Change{Remove: f.Files(old)})
	f.Tidy(60*24*time.Hour, 0)
	f.WantFiles(old, 0)
	f.WantStored(true, laketest.File(0).Name)
}

func TestHistoryThatTheTableOrABranchAsksForIsKept(t *testing.T) {
	const year = 365 * 24 * 3600 * 1000
	for _, c := range []struct {
		table, branch object
		expired       int
	}{
		{nil, nil, 3},
		{object{"history.expire.min-snapshots-to-keep": "3"}, nil, 1},
		{object{"history.expire.min-snapshots-to-keep": "3"}, object{"min-snapshots-to-keep": 2}, 2},
		{object{"history.expire.max-snapshot-age-ms": fmt.Sprint(year)}, nil, 0},
		{object{"history.expire.max-snapshot-age-ms": "1000"}, nil, 3},
		{nil, object{"max-snapshot-age-ms": year}, 0},
	} {
		f := newFixture(t)
		f.edit(func(members object) {
			members["properties"] = c.table
			maps.Copy(members["refs"].(object)[mainBranch].(object), c.branch)
		})
		for n := range 3 {
			f.Commit(lake.Change{Add: f.Store(1 + n)})
		}
		if got := f.Tidy(0, 0).Snapshots; got != c.expired {
			t.Errorf("%+v: %d snapshots expired", c, got)
		}
	}
	f := newFixture(t)
	f.edit(func(members object) { members["properties"] = object{"history.expire.max-snapshot-age-ms": "7d"} })
	f.wantTidyRefused("not a number")
}

func TestACommitsCostDoesNotGrowWithAge(t *testing.T) {
	const round, batch = 72, 64 // the files of one round fill a manifest
	f := newFixture(t)
	var written []int64
	for r := range 2 {
		before, base := f.store.Bytes(blobtest.Put), f.Load()
		for commit := range round {
			var change lake.Change
			for i := range batch {
				change.Add = append(change.Add, laketest.File(1+(r*round+commit)*batch+i))
			}
			var err error
			base, err = f.Try(base, change)
			f.Want(err, nil)
		}
		written = append(written, f.store.Bytes(blobtest.Put)-before)
		f.Tidy(0, 0)
	}
	m := f.Load().Native.(*metadata)
	manifests, err := m.manifests(t.Context(), m.current())
	f.Want(err, nil)
	if files := len(f.Files(f.Load())); files != 1+2*round*batch || len(manifests) > 2*mergeCount || written[1] > written[0]*5/4 {
		t.Errorf("%d files are in %d manifests; the rounds wrote %d bytes", files, len(manifests), written)
	}
}

func TestABadChangeIsRefused(t *testing.T) {
	f := newFixture(t)
	add := func(field lake.Field) func(*lake.Change) {
		return func(c *lake.Change) { c.Layout.Fields = append(c.Layout.Fields, field) }
	}
	for _, c := range []struct {
		want  string
		spoil func(*lake.Change)
	}{
		{"not a file in", func(c *lake.Change) { c.Add[0].Name = "../u/a" }},
		{"not a file in", func(c *lake.Change) { c.Add[0].Name = "file:/a" }},
		{"cannot have", func(c *lake.Change) { c.Add[0].Partition.Start = laketest.Day.Add(time.Hour) }},
		{"cannot have", func(c *lake.Change) { c.Add[0].Partition.HasValue = true }},
		{"outside its partition", func(c *lake.Change) { c.Add[0].Partition.Start = laketest.Day.AddDate(0, 0, 1) }},
		{"does not have it", func(c *lake.Change) { c.Remove = []lake.File{laketest.File(7)} }},
		{"cannot be changed", func(c *lake.Change) { c.Layout.Fields[0].Kind = lake.Int }},
		{"no string column", func(c *lake.Change) { c.Layout.By = "body" }},
		{"is taken", add(lake.Field{ID: laketest.LastID, Name: "new", Kind: lake.Int})},
		{"cannot be required", add(lake.Field{ID: 99, Name: "new", Kind: lake.Int, Required: true})},
		{"wrong parts", add(lake.Field{ID: 99, Name: "new", Kind: lake.Map})},
	} {
		change := lake.Change{Layout: laketest.Layout(), Add: f.Store(1)}
		c.spoil(&change)
		_, err := f.Try(f.Load(), change)
		f.wantText(err, c.want)
	}
	f.WantFiles(f.Load(), 0)
}

func TestBoundsAreLittleEndianOrLeftOut(t *testing.T) {
	for _, c := range []struct {
		kind  lake.Kind
		bound any
		want  string
	}{
		{lake.Boolean, true, "01"}, {lake.Int, int32(-2), "feffffff"}, {lake.Timestamp, int64(258), "0201000000000000"},
		{lake.Float, float32(1), "0000803f"}, {lake.Double, -2.0, "00000000000000c0"}, {lake.String, "é", "c3a9"}, {lake.String, "", ""},
		{lake.Binary, []byte{0xff}, "ff"},
		{lake.Double, math.NaN(), "none"}, {lake.String, "\xff", "none"}, {lake.Long, int32(1), "none"}, {lake.Int, nil, "none"},
		{lake.String, strings.Repeat("a", boundBytesMax+1), "none"},
	} {
		encoded := encodeBound(c.kind, c.bound)
		if (encoded == nil) != (c.want == "none") ||
			encoded != nil && (fmt.Sprintf("%x", encoded) != c.want || !reflect.DeepEqual(decodeBound(c.kind, encoded), c.bound)) {
			t.Errorf("%v is encoded as %x, want %s", c.bound, encoded, c.want)
		}
	}
}
