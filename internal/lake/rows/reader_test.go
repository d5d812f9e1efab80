package rows

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/lake"
)

func ignore(*Row) error { return nil }

// oneFile is a store in which every name has these bytes.
type oneFile struct {
	blob.Store
	data []byte
}

func (f *oneFile) ReadAt(_ context.Context, _ string, dst []byte, offset int64) error {
	if copy(dst, f.data[min(offset, int64(len(f.data))):]) < len(dst) {
		return blob.ErrShort
	}
	return nil
}

// auditor returns a function that reads a file of these bytes, and sums its rows.
func (t *table) auditor() func(data []byte, stats ...lake.Stats) (Digest, error) {
	store := &oneFile{}
	reader := NewReader(lake.Place{Store: store}, t.layout)
	reader.Audit(t.schema)
	return func(data []byte, stats ...lake.Stats) (sum Digest, err error) {
		store.data = data
		visits := 0
		err = reader.Rows(context.Background(), lake.File{Name: "f", Size: int64(len(data)), Rows: -1, Stats: stats}, func(r *Row) error {
			if sum, visits = sum.Plus(r.Digest()), visits+1; visits > 1e5 {
				return ErrDamaged
			}
			return nil
		})
		return sum, err
	}
}

func sumOf(rows []*Row) (sum Digest) {
	for _, r := range rows {
		sum = sum.Plus(r.Digest())
	}
	return sum
}

// rewritten is a file of rows from parquet-go's own writer.
func rewritten(rows []*Row, options ...parquet.WriterOption) []byte {
	var file bytes.Buffer
	w := parquet.NewGenericWriter[outsideRow](&file, append(options, parquet.PageBufferSize(2000), parquet.MaxRowsPerRowGroup(400))...)
	for _, r := range rows {
		must(w.Write([]outsideRow{outside(r)}))
	}
	must(0, w.Close())
	return file.Bytes()
}

var otherEncodings = [][]parquet.WriterOption{
	{parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.RLEDictionary)},
	{parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.DeltaByteArray), parquet.DefaultEncodingFor(parquet.Int64, &parquet.DeltaBinaryPacked)},
	{parquet.DefaultEncodingFor(parquet.Int32, &parquet.DeltaBinaryPacked), parquet.DefaultEncodingFor(parquet.Int64, &parquet.ByteStreamSplit)},
}

func TestFilesOfOtherWritersAreRead(t *testing.T) {
	read, rows := newTable(t, Spec{}).auditor(), variedRows(700)
	for _, codec := range []compress.Codec{&parquet.Uncompressed, &parquet.Snappy, &parquet.Gzip, &parquet.Zstd, &parquet.Lz4Raw} {
		for i, options := range otherEncodings {
			if sum, err := read(rewritten(rows, append(slices.Clip(options), parquet.Compression(codec))...)); err != nil || sum != sumOf(rows) {
				t.Errorf("%v with encodings %d: other rows, or %v", codec, i, err)
			}
		}
	}
}

func TestALargeGroupIsReadInParts(t *testing.T) {
	table := newTable(t, Spec{})
	rows := []*Row{rowOf(0, string(blobtest.Bytes(3<<20))), rowOf(1, "small"), rowOf(2, string(blobtest.Bytes(15<<20)))}
	files := table.write(Options{}, rows).Files
	table.wantRows(files, rows)
}

func TestFaultsOfTheStoreAreNotDamage(t *testing.T) {
	table := newTable(t, Spec{})
	file := table.write(Options{}, variedRows(3)).Files[0]
	for _, c := range []struct {
		file lake.File
		want error
	}{
		{lake.File{Name: "data/none", Size: 100}, blob.ErrNotFound},
		{lake.File{Name: "../other/f", Size: 100}, ErrElsewhere},
		{lake.File{Name: "s3://bucket/f", Size: 100}, ErrElsewhere},
		{lake.File{Name: file.Name, Size: file.Size + 1, Rows: 3}, ErrDamaged},
		{lake.File{Name: file.Name, Size: file.Size, Rows: 4}, ErrDamaged},
		{lake.File{Name: file.Name, Size: -1}, ErrDamaged},
	} {
		err := NewReader(table.place, table.layout).Rows(t.Context(), c.file, ignore)
		if !errors.Is(err, c.want) || errors.Is(err, ErrDamaged) != errors.Is(c.want, ErrDamaged) {
			t.Errorf("%v: got %v, want %v", c.file, err, c.want)
		}
	}
}

func footerStart(file []byte) int {
	return len(file) - 8 - int(binary.LittleEndian.Uint32(file[len(file)-8:]))
}

func withFooter(file, footer []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(slices.Concat(file[:footerStart(file)], footer), uint32(len(footer))), "PAR1"...)
}

func editFooter(file []byte, edit func(*format.FileMetaData)) []byte {
	var footer format.FileMetaData
	must(0, thrift.Unmarshal(new(thrift.CompactProtocol), file[footerStart(file):len(file)-8], &footer))
	edit(&footer)
	return withFooter(file, must(thrift.Marshal(new(thrift.CompactProtocol), &footer)))
}

func TestEveryDamagedByteIsNoticedOrHarmless(t *testing.T) {
	table, rows := newTable(t, Spec{}), variedRows(4)
	file, read := table.bytes(table.write(Options{}, rows).Files[0]), table.auditor()
	for i := range file {
		damaged := bytes.Clone(file)
		damaged[i] ^= 1 << (i % 8)
		// A column under another name is taken as absent, so the digest must tell.
		if sum, err := read(damaged); err == nil && sum != sumOf(rows) && i < footerStart(file) {
			t.Errorf("damage at byte %d gave other rows", i)
		} else if err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrMisleading) {
			t.Errorf("damage at byte %d: %v", i, err)
		}
	}
}

func TestForgedCountsTakeNoMemory(t *testing.T) {
	table := newTable(t, Spec{})
	file, read := table.bytes(table.write(Options{}, variedRows(4)).Files[0]), table.auditor()
	page := func(header format.PageHeader, data string) []byte {
		header.CompressedPageSize = int32(len(data))
		encoded := append(must(thrift.Marshal(new(thrift.CompactProtocol), &header)), data...)
		return editFooter(slices.Concat(file[:footerStart(file)], encoded, file[footerStart(file):]), func(f *format.FileMetaData) {
			chunk := &f.RowGroups[0].Columns[atEpoch].MetaData
			chunk.DataPageOffset, chunk.TotalCompressedSize, chunk.Codec = int64(footerStart(file)), int64(len(encoded)), format.Uncompressed
		})
	}
	values := func(encoding format.Encoding, data string) []byte {
		return page(format.PageHeader{UncompressedPageSize: int32(len(data)), DataPageHeader: thrift.New(format.DataPageHeader{NumValues: 4, Encoding: encoding})}, data)
	}
	for name, forged := range map[string][]byte{
		"nesting":    withFooter(file, bytes.Repeat([]byte{0x1C}, 1e6)),
		"many parts": withFooter(file, append([]byte("\x49\xfc\xc0\x84\x3d"), make([]byte, 1e6+1)...)),
		"footer":     append(bytes.Clone(file), "\xff\xff\xff\x7fPAR1"...),
		"rows":       editFooter(file, func(f *format.FileMetaData) { f.NumRows, f.RowGroups[0].NumRows = 1<<30, 1<<30 }),
		"fewer rows": editFooter(file, func(f *format.FileMetaData) { f.NumRows, f.RowGroups[0].NumRows = 3, 3 }),
		"children":   editFooter(file, func(f *format.FileMetaData) { f.Schema[1].NumChildren.Set(1 << 30) }),
		"chunk":      editFooter(file, func(f *format.FileMetaData) { f.RowGroups[0].Columns[0].MetaData.TotalCompressedSize = 1 << 62 }),
		"ids":        editFooter(file, func(f *format.FileMetaData) { f.Schema[1].FieldID = 3 }),
		"page":       page(format.PageHeader{UncompressedPageSize: 1 << 30, DataPageHeader: thrift.New(format.DataPageHeader{NumValues: 4})}, "x"),
		"dictionary": page(format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: 1 << 30})}, ""),
		"run":        values(format.RLEDictionary, "\x08\xfe\xff\xff\xff\x0f\x01"),
		"deltas":     values(format.DeltaBinaryPacked, "\x80\x01\x04\xff\xff\xff\xff\x07\x00"),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := read(forged)
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrDamaged) || taken > 8<<20 {
			t.Errorf("%s: took %d bytes and gave %v", name, taken, err)
		}
	}
}

func TestAnAuditFindsWhatWouldMisleadAQuery(t *testing.T) {
	schema := schemaOf(`"a":{"type":"integer"},"b":{"type":"integer"}`)
	table := newTable(t, Spec{ByProperty: "line", Schema: schema})
	written := table.write(Options{Schema: schema}, []*Row{rowOf(1, `{"a":1,"b":2}`, "line", "x"), rowOf(2, "odd", "line", "x")}).Files[0]
	file, read := table.bytes(written), table.auditor()
	const line, a, b, reason = 16, 17, 18, 19 // among the leaves
	swap := func(i, j int) func(*format.FileMetaData) {
		return func(f *format.FileMetaData) { c := f.RowGroups[0].Columns; c[i], c[j] = c[j], c[i] }
	}
	unlabelled := func(file []byte) []byte {
		return editFooter(file, func(f *format.FileMetaData) { f.KeyValueMetadata = nil })
	}
	decodedA := table.layout.Fields[baseColumns+1].Fields[0].ID
	for i, c := range []struct {
		file  []byte
		stats []lake.Stats
		want  error
	}{
		{file, written.Stats, nil},
		{unlabelled(file), nil, nil},
		{editFooter(file, swap(a, b)), nil, ErrMisleading},
		{unlabelled(editFooter(file, swap(a, b))), nil, ErrMisleading},
		{editFooter(file, swap(line, reason)), nil, ErrMisleading},
		{editFooter(file, func(f *format.FileMetaData) { f.RowGroups[0].Columns[atOffset].MetaData.Statistics.MaxValue[0] = 1 }), nil, ErrMisleading},
		{file, []lake.Stats{{Field: decodedA, Lower: int64(2)}}, ErrMisleading},
		{file, []lake.Stats{{Field: atTopic + 1, Upper: "order"}}, ErrMisleading},
		{file, []lake.Stats{{Field: decodedA, Values: 2, Nulls: 2}}, ErrMisleading},
		{file, []lake.Stats{{Field: decodedA, Values: 2}}, ErrMisleading},
	} {
		if _, err := read(c.file, c.stats...); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
}
