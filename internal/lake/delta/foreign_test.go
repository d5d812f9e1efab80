package delta

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

func TestAnotherEnginesCommitsAreTakenUpAndHandedOn(t *testing.T) {
	f := newFixture(t)
	f.append("data/a", lake.Partition{Start: day})
	f.append("data/b", lake.Partition{Start: day})
	const merged = "store_date=2024-02-29/partition_tag=a%2F b/part-0.parquet"
	var file bytes.Buffer
	f.check(parquet.Write(&file, make([]struct{ N int32 }, 5)))
	path := filepath.Join(f.place.Store.String(), "orders", merged)
	f.check(os.MkdirAll(filepath.Dir(path), 0o700))
	f.check(os.WriteFile(path, file.Bytes(), 0o600))
	f.foreign(`{"commitInfo":{"timestamp":"noon"}}`, `{"unheardOf":{}}`,
		`{"protocol":{"minReaderVersion":3,"minWriterVersion":7,"readerFeatures":["deletionVectors"],"writerFeatures":["deletionVectors","domainMetadata"]}}`,
		f.altered(func(m *metadata) {
			m.Properties["owner"] = "sales"
			m.Schema = strings.TrimSuffix(m.Schema, "]}") + `,{"name":"note","type":"decimal(9,2)","nullable":true,"metadata":{"comment":"x"}}]}`
		}),
		`{"txn":{"appId":"job","version":7}}`, `{"domainMetadata":{"domain":"job","configuration":"{}","removed":false}}`,
		`{"remove":{"path":"data/a","deletionTimestamp":1}}`,
		`{"add":{"path":"`+escape(merged)+`","size":`+strconv.Itoa(file.Len())+`,"partitionValues":{"store_date":"2024-02-29","partition_tag":"a/ b"}}}`,
		`{"add":{"path":"s3://elsewhere/c","partitionValues":{}}}`,
		`{"add":{"path":"data/b","partitionValues":{},"deletionVector":{"storageType":"u","pathOrInlineDv":"x","offset":0,"cardinality":1}}}`,
		`{"remove":{"path":"data/b","deletionTimestamp":1}}`)

	wider := layout()
	wider.Fields = append(wider.Fields, lake.Field{ID: 12, Name: "extra", Kind: lake.Boolean})
	f.change(lake.Change{Layout: &wider})
	f.expireAll()
	f.wantFiles("data/b", "s3://elsewhere/c", merged)
	f.wantStored("_delta_log/04.checkpoint.parquet", "_delta_log/04.json", pointerName, "data/b", merged)
	files, s := f.files(), f.newest()
	if got := files[merged]; got.Rows != 5 || got.Partition != (lake.Partition{Start: day, Value: "a/ b", HasValue: true}) || !files["data/b"].Masked {
		t.Fatalf("got %+v", files)
	}
	if h := s.Native.(*head); !reflect.DeepEqual(s.Layout, wider) || s.Marks["next"] != "0" || h.metadata.Properties["owner"] != "sales" ||
		!strings.Contains(h.metadata.Schema, `"comment":"x"`) || len(h.protocol.WriterFeatures) != 2 {
		t.Fatalf("got %+v with %+v", s, h.metadata)
	}
	if got := f.get(pointerName); got != `{"version":4,"size":7}` { // with the other writer's progress and settings
		t.Fatalf("the pointer is %s", got)
	}

	f.change(lake.Change{Remove: []lake.File{files["data/b"], files[merged], files["s3://elsewhere/c"]}})
	f.wantFiles()
	f.expireAll()
	f.wantStored("_delta_log/05.checkpoint.parquet", "_delta_log/05.json", pointerName)
}

func TestAFileThatTheLogSpellsTwiceIsRemovedWhole(t *testing.T) {
	f := newFixture(t)
	f.append("data/a", lake.Partition{Start: day})
	f.foreign(`{"add":{"path":"` + f.place.URL + `/data/a","partitionValues":{}}}`)
	f.change(lake.Change{Remove: []lake.File{{Name: "data/a"}}})
	f.wantFiles()
}

func TestACheckpointInPartsCountsOnceItIsWhole(t *testing.T) {
	f := newFixture(t)
	f.append("data/a", lake.Partition{Start: day})
	var actions []action
	f.check(f.replay(t.Context(), 1, func(a action) error { actions = append(actions, a); return nil }))
	for i, part := range []string{"1", "2"} {
		var file bytes.Buffer
		f.check(parquet.Write(&file, [][]action{actions[:1], actions[1:]}[i]))
		f.put("_delta_log/00000000000000000001.checkpoint.000000000"+part+".0000000002.parquet", file.String())
		f.wantFiles("data/a")
	}
	f.expireAll()
	f.wantFiles("data/a")
	if got := f.get(pointerName); got != `{"version":1,"size":3,"parts":2}` || slices.Contains(f.stored(), "_delta_log/00.json") {
		t.Fatalf("the pointer is %s, among %q", got, f.stored())
	}
}

func TestATableThatVarveCouldHarmIsRefusedUntouched(t *testing.T) {
	line := func(text string) func(fixture) string { return func(fixture) string { return text } }
	property := func(key, value string) func(fixture) string {
		return func(f fixture) string { return f.altered(func(m *metadata) { set(m.Properties, key, value) }) }
	}
	schema := func(old, replacement string) func(fixture) string {
		return func(f fixture) string {
			return f.altered(func(m *metadata) { m.Schema = strings.Replace(m.Schema, old, replacement, 1) })
		}
	}
	for words, commit := range map[string]func(fixture) string{
		"reader version 4":   line(`{"protocol":{"minReaderVersion":4,"minWriterVersion":7}}`),
		"writer version 8":   line(`{"protocol":{"minReaderVersion":1,"minWriterVersion":8}}`),
		`"rowTracking"`:      line(`{"protocol":{"minReaderVersion":1,"minWriterVersion":7,"writerFeatures":["rowTracking"]}}`),
		"1.json is damaged":  line(`{"add":{"pa`),
		"1.json is empty":    line(""),
		"did not make it":    property(versionProperty, ""),
		"knows only 1":       property(versionProperty, "2"),
		"maps columns":       property("delta.columnMapping.mode", "name"),
		`constraint "small"`: property("delta.constraints.small", "offset < 5"),
		"statistics as JSON": property("delta.checkpoint.writeStatsAsJson", "false"),
		"delta.invariants":   schema(`"metadata":{`, `"metadata":{"delta.invariants":"x",`),
		"may not be null":    schema(`"nullable":true,"metadata":{}`, `"nullable":false,"metadata":{}`),
		"to the type short":  schema(`"long"`, `"short"`),
		"lacks its element":  schema(`"long"`, `"array"`),
	} {
		f := newFixture(t)
		f.put("data/orphan", "rows")
		f.foreign(commit(f))
		_, err := f.Load(t.Context())
		f.wantError(err, words)
		_, err = f.Tidy(t.Context(), lake.Upkeep{Now: time.Now().Add(time.Hour)})
		f.wantError(err, words)
		f.wantStored("_delta_log/00.json", "_delta_log/01.json", "data/orphan")
	}
}

func TestAnAppendOnlyTableLosesNoRows(t *testing.T) {
	f := newFixture(t)
	f.append("data/a", lake.Partition{Start: day})
	f.foreign(f.altered(func(m *metadata) { m.Properties["delta.appendOnly"] = "true" }))
	change := lake.Change{Remove: []lake.File{{Name: "data/a"}}, Add: []lake.File{{Name: "data/b"}}}
	_, err := f.Commit(t.Context(), f.newest(), change)
	f.wantError(err, "appendOnly")
	change.Rewrite = true
	f.change(change)
	f.wantFiles("data/b")
}

func TestHistoryThatTheTableAsksForIsKept(t *testing.T) {
	for _, c := range []struct {
		property, value string
		want            lake.Tidied
		refusal         string
	}{
		{"delta.deletedFileRetentionDuration", "interval 1 week 4 days", lake.Tidied{Snapshots: 3}, ""},
		{"delta.deletedFileRetentionDuration", "9 DAYS", lake.Tidied{Snapshots: 3, Files: 1}, ""},
		{"delta.logRetentionDuration", "interval 1000000000 weeks", lake.Tidied{Files: 1}, ""},
		{"delta.enableExpiredLogCleanup", "false", lake.Tidied{Files: 1}, ""},
		{"delta.logRetentionDuration", "interval 3", lake.Tidied{}, "should be like"},
	} {
		f := newFixture(t)
		f.append("data/a", lake.Partition{Start: day})
		f.foreign(`{"commitInfo":{"timestamp":1}}`, f.altered(func(m *metadata) { m.Properties[c.property] = c.value }))
		f.change(lake.Change{Remove: []lake.File{{Name: "data/a"}}})
		got, err := f.Tidy(t.Context(), lake.Upkeep{Now: day.AddDate(0, 0, 10), SnapshotsKept: time.Hour})
		if c.refusal != "" {
			f.wantError(err, c.refusal)
		} else {
			f.check(err)
		}
		if got != c.want {
			t.Errorf("%+v: tidied %+v", c, got)
		}
	}
}

func TestHadoopsChecksumGoesWithThePointerThatItIsOf(t *testing.T) {
	f := newFixture(t)
	f.put("_delta_log/._last_checkpoint.crc", "crc")
	f.change(lake.Change{Marks: map[string]string{"next": "1"}})
	f.expireAll()
	f.wantStored("_delta_log/01.checkpoint.parquet", "_delta_log/01.json", pointerName)
}

func TestAStoreThatFailsIsNotTakenForAFileWithoutRows(t *testing.T) {
	for cause, want := range map[error]error{os.ErrDeadlineExceeded: os.ErrDeadlineExceeded, blob.ErrNotFound: nil, blob.ErrShort: nil, blob.ErrName: nil, nil: nil} {
		if rows, err := countRows(func([]byte, int64) error { return cause }, 100); rows != 0 || !errors.Is(err, want) {
			t.Errorf("after %v: %d rows, %v", cause, rows, err)
		}
	}
}
