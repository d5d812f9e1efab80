package rows

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/lake"
)

func TestRowsComeBackFromTheirPartitions(t *testing.T) {
	safeName := regexp.MustCompile(`^data/2026-03-\d\d(-\d\d)?/[a-z0-9]+\.parquet$`)
	for name, c := range map[string]struct {
		spec     Spec
		property string
		span     time.Duration
		options  Options
		rows     int
	}{
		"daily":       {span: 24 * time.Hour, rows: 3000},
		"by tag":      {spec: Spec{Hourly: true, ByTag: true}, property: "TAGS", span: time.Hour, rows: 200},
		"by property": {spec: Spec{ByProperty: "é"}, property: "é", span: 24 * time.Hour, options: Options{FileBytes: 64 << 10}, rows: 2000},
	} {
		t.Run(name, func(t *testing.T) {
			table, rows := newTable(t, c.spec), variedRows(c.rows)
			written := table.write(c.options, rows)
			table.wantRows(written.Files, rows)
			reader, identities := NewReader(table.place, table.layout), map[Identity]bool{}
			for _, file := range written.Files {
				if !safeName.MatchString(file.Name) || int64(len(table.bytes(file))) != file.Size {
					t.Errorf("file %s of %d bytes", file.Name, file.Size)
				}
				if err := reader.Rows(t.Context(), file, func(r *Row) error {
					identities[r.Identity] = true
					value := r.Property(c.property)
					if want := (lake.Partition{Start: time.UnixMicro(r.StoreTime).UTC().Truncate(c.span), Value: string(value), HasValue: value != nil}); file.Partition != want {
						return fmt.Errorf("a row of %v is in %v", want, file.Partition)
					}
					return nil
				}); err != nil {
					t.Fatal(err)
				}
			}
			if written.Rows != int64(c.rows) || len(identities) != c.rows || !identities[rows[17].Identity] {
				t.Errorf("wrote %d rows and read %d identities, want %d", written.Rows, len(identities), c.rows)
			}
		})
	}
}

// outsideRow is a row as parquet-go's own reader and writer see it, in another order of columns.
type outsideRow struct {
	Body        []byte            `parquet:"body"`
	Properties  map[string]string `parquet:"properties"`
	Offset      int64             `parquet:"queue_offset"`
	Queue       int32             `parquet:"queue_id"`
	Epoch       int64             `parquet:"epoch"`
	Broker      string            `parquet:"broker_name"`
	TopicID     int64             `parquet:"topic_id"`
	Topic       string            `parquet:"topic"`
	MessageID   string            `parquet:"message_id"`
	Keys        []string          `parquet:"keys,list"`
	Tag         string            `parquet:"tag,optional"`
	ShardingKey string            `parquet:"sharding_key,optional"`
	BornTime    int64             `parquet:"born_time,timestamp(microsecond)"`
	StoreTime   int64             `parquet:"store_time,timestamp(microsecond)"`
}

func outside(r *Row) outsideRow {
	o := outsideRow{
		r.Body, map[string]string{}, r.Offset, r.Queue, int64(r.Epoch), r.Broker, r.TopicID, string(r.Topic),
		string(r.MessageID), nil, string(r.Tag), string(r.ShardingKey), r.BornTime, r.StoreTime,
	}
	for _, key := range r.Keys {
		o.Keys = append(o.Keys, string(key))
	}
	for _, p := range r.Properties {
		o.Properties[string(p.Name)] = string(p.Value)
	}
	return o
}

func TestAnotherReaderSeesTheSameRows(t *testing.T) {
	table, rows := newTable(t, Spec{}), variedRows(9000)
	for _, r := range rows {
		r.StoreTime = noon.UnixMicro()
	}
	var seen []outsideRow
	for _, file := range table.write(Options{FileBytes: 2 << 20}, rows).Files {
		seen = append(seen, must(parquet.Read[outsideRow](bytes.NewReader(table.bytes(file)), file.Size))...)
		opened := must(parquet.OpenFile(bytes.NewReader(table.bytes(file)), file.Size))
		if id := opened.Root().Column("properties").Column("key_value").Column("value").ID(); id != 18 || len(opened.RowGroups()) < 2 {
			t.Errorf("the properties' values have id %d, in %d groups", id, len(opened.RowGroups()))
		}
	}
	for i, r := range rows {
		if got, want := fmt.Sprint(seen[i]), fmt.Sprint(outside(r)); got != want {
			t.Fatalf("read %s\nwant %s", got, want)
		}
	}
}

func TestStatisticsBoundTheValues(t *testing.T) {
	table := newTable(t, Spec{})
	long := strings.Repeat("z", 62) + "\U0010FFFF"
	rows := []*Row{rowOf(9, "", "TAGS", long, "__SHARDINGKEY", "a"+strings.Repeat("é", 40)), rowOf(-4, "", "TAGS", "b"), rowOf(5, "")}
	file := table.write(Options{FileBytes: 5000}, rows).Files[0]
	stats := map[int]lake.Stats{}
	for _, s := range file.Stats {
		stats[s.Field] = s
	}
	for _, want := range []lake.Stats{
		{Field: atOffset + 1, Values: 3, Lower: int64(-4), Upper: int64(9)},
		{Field: atQueue + 1, Values: 3, Lower: int32(0), Upper: int32(0)},
		{Field: atTag + 1, Values: 3, Nulls: 1, Lower: "b", Upper: strings.Repeat("z", 61) + "{"},
		{Field: atShardingKey + 1, Values: 3, Nulls: 2, Lower: "a" + strings.Repeat("é", 31), Upper: "a" + strings.Repeat("é", 30) + "ê"},
		{Field: atBody + 1, Values: 3},
		{Field: atBodyError + 1, Values: 3, Nulls: 3},
	} {
		if stats[want.Field] != want {
			t.Errorf("got %v, want %v", stats[want.Field], want)
		}
	}
	opened := must(parquet.OpenFile(bytes.NewReader(table.bytes(file)), file.Size))
	if got := opened.Metadata().RowGroups[0].Columns[atOffset].MetaData.Statistics; got.MinValue[0] != 0xFC || got.MaxValue[0] != 9 {
		t.Errorf("the file's own bounds are %v", got)
	}
}

func TestAFileOfManyWideGroupsStaysReadable(t *testing.T) {
	properties := `"a":{}`
	for i := range 480 {
		properties += fmt.Sprintf(`,"%0128d":{}`, i)
	}
	for range 15 {
		properties = fmt.Sprintf(`"%0128d":{"properties":{%s}}`, 0, properties)
	}
	schema := schemaOf(properties)
	table := newTable(t, Spec{Schema: schema})
	w := must(NewWriter(table.place, table.layout, Options{Schema: schema}))
	var rows []*Row
	for i := range 18 { // one footer for them all would be over its limit
		rows = append(rows, rowOf(i, "{}"))
		must(0, errors.Join(w.Add(t.Context(), rows[i]), w.flush(t.Context(), false)))
	}
	table.wantRows(must(w.Close(t.Context())).Files, rows)
}

func TestAFailedPutFailsTheWriter(t *testing.T) {
	table := newTable(t, Spec{})
	store := blobtest.Wrap(table.place.Store)
	store.SetRule(blobtest.Always(blobtest.Fault{Err: blobtest.ErrInjected}, blobtest.Put))
	w := must(NewWriter(lake.Place{Store: store}, table.layout, Options{FileBytes: 1}))
	failure := w.Add(t.Context(), rowOf(0, "a"))
	store.SetRule(blobtest.Always(blobtest.Fault{}))
	if _, err := w.Close(t.Context()); failure == nil || !errors.Is(err, failure) {
		t.Errorf("Add gave %v, and Close %v", failure, err)
	}
}
