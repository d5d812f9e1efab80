package delta

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"github.com/varvemq/varve/internal/lake/laketest"
)

func written[Row any](t testing.TB, rows []Row, options ...parquet.WriterOption) []byte {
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

func variedActions() []action {
	vector := &deletionVector{Storage: "u", Where: "x", Offset: new(int32(0)), Size: 3, Cardinality: 1 << 40}
	values := map[string]*string{"a": new("1"), "empty": new(""), "null": nil}
	return []action{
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
}

func TestEveryMemberOfEveryActionIsReadAsItWasWritten(t *testing.T) {
	t.Parallel()
	want := variedActions()
	for name, options := range map[string][]parquet.WriterOption{
		"ours":         checkpointOptions(),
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
		{"protocol.minReaderVersion has the wrong type", written(t, []lone[reader[[]int32]]{{reader[[]int32]{[]int32{1}}}})},
		{"2147483648 is too large", written(t, []lone[reader[int64]]{{reader[int64]{1 << 31}}})},
		{"claims 100000 rows", written(t, make([]lone[reader[int32]], 100_000), packed...)},
	} {
		if _, err := actionsIn(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, and want %q", err, c.want)
		}
	}
}

func TestAColumnOfAnotherTypeIsPassedOverWhileItIsNull(t *testing.T) {
	t.Parallel()
	type row struct {
		Protocol *reader[int32] `parquet:"protocol"`
		Txn      *int32         `parquet:"txn"`
		Domain   *struct {
			Configuration map[string]string `parquet:"configuration"`
		} `parquet:"domainMetadata"`
	}
	got, err := actionsIn(written(t, []row{{Protocol: &reader[int32]{1}}}))
	if err != nil || !reflect.DeepEqual(got, []action{{Protocol: &protocol{Reader: 1}}}) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

// Each is of a table with the partitions a, b and null, written twice and then compacted.
func TestTheCheckpointsOfDeltaRSAreRead(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"0.10.2", "1.6.6"} {
		file, err := os.ReadFile("testdata/deltalake-" + version + ".parquet")
		if err != nil {
			t.Fatal(err)
		}
		actions, err := actionsIn(file)
		var got []string
		for _, a := range actions {
			switch {
			case a.Protocol != nil:
				got = append(got, fmt.Sprint("reader ", a.Protocol.Reader))
			case a.Metadata != nil:
				got = append(got, fmt.Sprint("by ", a.Metadata.PartitionColumns))
			case a.Add != nil && a.Add.Size > 0:
				got = append(got, *a.Add.Partition["day"]+" "+*cmp.Or(a.Add.Partition["tag"], new("null")))
			}
		}
		slices.Sort(got)
		if want := []string{"2024-01-01 a", "2024-01-01 b", "2024-01-01 null", "by [day tag]", "reader 1"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", version, got, err)
		}
	}
}

func TestAnActionInACheckpointHasAtMost64MiB(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 128 MiB")
	}
	t.Parallel()
	for _, over := range []int{0, 1} {
		for _, a := range []action{
			{Protocol: &protocol{WriterFeatures: make([]string, 64<<20/64-2+over)}},
			{Domain: &domain{Configuration: strings.Repeat("x", 64<<20-3*64+over)}},
		} {
			_, err := actionsIn(written(t, []action{a}, checkpointOptions()...))
			if over == 0 && err != nil || over > 0 && !strings.Contains(fmt.Sprint(err), "more than 67108864 bytes") {
				t.Errorf("%d past the limit: %v", over, err)
			}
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

func TestAFooterThatDecodesToOver48MiBIsRefused(t *testing.T) {
	t.Parallel()
	for groups, want := range map[int]bool{600: false, 1000: true} {
		file := written(t, slices.Repeat([]action{{Txn: &txn{App: "job"}}}, groups), append(checkpointOptions(), parquet.MaxRowsPerRowGroup(1))...)
		if _, err := actionsIn(file); (err != nil) != want || want && !strings.Contains(err.Error(), "too intricate") {
			t.Errorf("with %d row groups: %v", groups, err)
		}
	}
}

// FuzzCheckpoint starts from pages without checksums, ours and another engine's. What is read must be fit to write again.
func FuzzCheckpoint(f *testing.F) {
	for _, version := range []int{1, 2} {
		f.Add(laketest.WithoutChecksums(f, written(f, variedActions(), parquet.DataPageVersion(version))))
	}
	for _, name := range []string{"testdata/deltalake-0.10.2.parquet", "testdata/deltalake-1.6.6.parquet"} {
		file, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(laketest.WithoutChecksums(f, file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if read, err := actionsIn(file); err == nil && len(read) > 0 {
			if again, err := actionsIn(written(t, read, checkpointOptions()...)); err != nil || len(again) != len(read) {
				t.Errorf("%d actions are read again as %d: %v", len(read), len(again), err)
			}
		}
	})
}
