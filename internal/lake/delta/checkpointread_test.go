package delta

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func written[Row any](t *testing.T, rows []Row, options ...parquet.WriterOption) []byte {
	var file bytes.Buffer
	if err := parquet.Write(&file, rows, options...); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func actionsIn(file []byte) (all []action, err error) {
	err = readCheckpoint("c", file, everyAction, func(a action) error { all = append(all, a); return nil })
	return all, err
}

func TestEveryMemberOfEveryActionIsReadAsItWasWritten(t *testing.T) {
	t.Parallel()
	vector := &deletionVector{Storage: "u", Where: "x", Offset: new(int32(0)), Size: 3, Cardinality: 1 << 40}
	values := map[string]*string{"a": new("1"), "empty": new(""), "null": nil}
	want := []action{
		{Protocol: &protocol{Reader: 1, Writer: 2}},
		{Protocol: &protocol{Reader: 3, Writer: 7, ReaderFeatures: []string{}, WriterFeatures: []string{"a", "b"}}},
		{Metadata: &metadata{ID: "id", Name: new("n"), Description: new(""), Format: format{"parquet", map[string]string{}}, Schema: "{}",
			PartitionColumns: []string{"day"}, Properties: map[string]string{"k": "v", "": ""}, Created: new(int64(-1))}},
		{Add: &add{Path: "a", Partition: values, Size: 1, Modified: 2, DataChange: true, Stats: "{}", Tags: values, Vector: vector}},
		{Add: &add{Path: "b", Partition: map[string]*string{}}},
		{Remove: &remove{Path: "c", Deleted: 4, DataChange: true, Extended: true, Partition: values, Size: new(int64(0)), Vector: vector}},
		{Remove: &remove{Path: "d"}},
		{Txn: &txn{App: "job", Version: 7, Updated: new(int64(8))}},
		{Domain: &domain{Name: "job", Configuration: "{}", Removed: true}},
	}
	for name, options := range map[string][]parquet.WriterOption{
		"ours":         {parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain)},
		"newer pages":  {parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(2)},
		"dictionaries": {parquet.Compression(&parquet.Gzip), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.RLEDictionary)},
		"small groups": {parquet.MaxRowsPerRowGroup(2)},
	} {
		got, err := actionsIn(written(t, want, options...))
		if err != nil || len(got) != len(want) {
			t.Fatalf("%s: %d actions: %v", name, len(got), err)
		}
		for i := range want {
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Errorf("%s: action %d is changed", name, i)
			}
		}
	}
}

// lone is a row with one action, of any shape.
type lone[Protocol any] struct {
	Protocol Protocol `parquet:"protocol"`
}

type reader[Version any] struct {
	Version Version `parquet:"minReaderVersion"`
}

func TestACheckpointOfAnotherShapeIsRefused(t *testing.T) {
	t.Parallel()
	packed := []parquet.WriterOption{parquet.Compression(&parquet.Zstd)}
	for _, c := range []struct {
		want string
		file []byte
	}{
		{"protocol.minReaderVersion has the wrong type", written(t, make([]lone[reader[string]], 1))},
		{"protocol.minReaderVersion has the wrong type", written(t, make([]lone[reader[[]int32]], 1))},
		{"2147483648 is too large", written(t, []lone[reader[int64]]{{reader[int64]{1 << 31}}})},
		{"claims 100000 rows", written(t, make([]lone[reader[int32]], 100_000), packed...)},
	} {
		if _, err := actionsIn(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, and want %q", err, c.want)
		}
	}
}

func TestAnActionInACheckpointHasAtMost64MiB(t *testing.T) {
	t.Parallel()
	const most = 64<<20/64 - 2 // empty entries, beside the two versions
	for _, entries := range []int{most, most + 1} {
		_, err := actionsIn(written(t, []action{{Protocol: &protocol{WriterFeatures: make([]string, entries)}}}))
		if refused := err != nil && strings.Contains(err.Error(), "more than 67108864 bytes"); refused != (entries > most) || !refused && err != nil {
			t.Errorf("%d entries: %v", entries, err)
		}
	}
}

func TestACheckpointThatCouldNotBeReadIsNotWritten(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.foreign(`{"protocol":{"minReaderVersion":1,"minWriterVersion":2,"writerFeatures":[""` + strings.Repeat(`,""`, 1<<20) + `]}}`)
	f.wantError(f.writeCheckpoint(t.Context(), 1, 0), "an action has more than")
	f.wantStored("_delta_log/00.json", "_delta_log/01.json")
}
