package laketest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// WithoutChecksums returns a Parquet file whose pages have a checksum of zero, which means none, so that values that a
// fuzzer changes reach their decoders.
func WithoutChecksums(t testing.TB, file []byte) []byte {
	file = bytes.Clone(file)
	opened, err := parquet.OpenFile(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		t.Fatal(err)
	}
	for _, group := range opened.Metadata().RowGroups {
		for _, column := range group.Columns {
			chunk := file[cmp.Or(column.MetaData.DictionaryPageOffset, column.MetaData.DataPageOffset):][:column.MetaData.TotalCompressedSize]
			for len(chunk) > 0 {
				var header format.PageHeader
				rest := bytes.NewReader(chunk)
				if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(rest)).Decode(&header); err != nil {
					t.Fatal(err)
				}
				if sum := binary.AppendVarint(nil, int64(header.CRC)); header.CRC != 0 {
					copy(chunk[bytes.Index(chunk, sum):], append(bytes.Repeat([]byte{0x80}, len(sum)-1), 0)) // a zero of that length
				}
				chunk = chunk[len(chunk)-rest.Len()+int(header.CompressedPageSize):]
			}
		}
	}
	return file
}
