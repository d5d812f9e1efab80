package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/avro/ocf"
)

// The statuses of an entry.
const (
	statusExisting = iota
	statusAdded
	statusDeleted
)

// entry is a file in a manifest. Null numbers are those of the manifest.
type entry struct {
	Status       int      `avro:"status"`
	SnapshotID   *int64   `avro:"snapshot_id"`
	Sequence     *int64   `avro:"sequence_number"`
	FileSequence *int64   `avro:"file_sequence_number"`
	File         dataFile `avro:"data_file"`
}

type dataFile struct {
	Content    int            `avro:"content"`
	URL        string         `avro:"file_path"`
	Format     string         `avro:"file_format"`
	Partition  object         `avro:"partition"`
	Rows       int64          `avro:"record_count"`
	Size       int64          `avro:"file_size_in_bytes"`
	Sizes      []pair[int64]  `avro:"column_sizes"`
	Values     []pair[int64]  `avro:"value_counts"`
	Nulls      []pair[int64]  `avro:"null_value_counts"`
	NaNs       []pair[int64]  `avro:"nan_value_counts"`
	Lower      []pair[[]byte] `avro:"lower_bounds"`
	Upper      []pair[[]byte] `avro:"upper_bounds"`
	Key        []byte         `avro:"key_metadata"`
	Splits     []int64        `avro:"split_offsets"`
	SortOrder  *int32         `avro:"sort_order_id"`
	Referenced string         `avro:"referenced_data_file"` // of deletes, which Varve only reads
}

func entrySchema(partition object) object {
	return record("manifest_entry",
		required(0, "status", "int"), optional(1, "snapshot_id", "long"),
		optional(3, "sequence_number", "long"), optional(4, "file_sequence_number", "long"),
		required(2, "data_file", record("r2",
			required(134, "content", "int"), required(100, "file_path", "string"), required(101, "file_format", "string"),
			required(102, "partition", partition), required(103, "record_count", "long"), required(104, "file_size_in_bytes", "long"),
			optional(108, "column_sizes", byColumn(117, "long")), optional(109, "value_counts", byColumn(119, "long")),
			optional(110, "null_value_counts", byColumn(121, "long")), optional(137, "nan_value_counts", byColumn(138, "long")),
			optional(125, "lower_bounds", byColumn(126, "bytes")), optional(128, "upper_bounds", byColumn(129, "bytes")),
			optional(131, "key_metadata", "bytes"), optional(132, "split_offsets", listOf(133, "long")),
			optional(140, "sort_order_id", "int"))))
}

// manifestReader reads the entries of one manifest, once.
type manifestReader struct {
	manifest
	split         partitioning
	name          string
	records       *ocf.Reader
	partitionType object   // as the manifest's writer gave it
	names         []string // of that type's fields
}

func (m *metadata) openManifest(ctx context.Context, f manifest) (_ *manifestReader, err error) {
	name, err := m.storeName(f.URL)
	if err != nil {
		return nil, err
	}
	if m.spec(f.SpecID) == nil || f.Size < 0 || f.Size > fileBytesMax {
		return nil, fmt.Errorf("%s has an unknown partitioning, or %d bytes where the limit is %d", name, f.Size, fileBytesMax)
	}
	r := &manifestReader{manifest: f, split: m.partitioning(m.spec(f.SpecID)), name: name}
	data := make([]byte, f.Size)
	if err := m.place.Store.ReadAt(ctx, name, data, 0); err != nil {
		return nil, err
	}
	if r.records, err = openAvro(data); err != nil {
		return nil, damaged(name, err)
	}
	defer func() {
		if err != nil {
			_ = r.records.Close()
		}
	}()
	var written any
	if err := json.Unmarshal([]byte(r.records.Schema().String()), &written); err != nil {
		return nil, damaged(name, err)
	}
	r.partitionType = fieldType(fieldType(written, "data_file"), "partition")
	fields, _ := r.partitionType["fields"].([]any)
	for _, field := range fields {
		members, _ := field.(object)
		r.names = append(r.names, fmt.Sprint(members["name"]))
	}
	if r.partitionType == nil || len(r.names) != len(r.split.Fields) {
		return nil, damaged(name, errors.New("its partitions are not those of the table"))
	}
	return r, nil
}

// each visits the files that are part of the snapshot, with every number filled in.
func (r *manifestReader) each(visit func(*entry) error) error {
	live := 0
	err := eachRecord(r.records, r.name, func(e *entry) error {
		if e.Status == statusDeleted {
			return nil
		} else if e.File.URL == "" {
			return damaged(r.name, errors.New("it has a file with no path"))
		}
		if e.SnapshotID == nil {
			e.SnapshotID = &r.SnapshotID
		}
		if e.Sequence == nil {
			e.Sequence = &r.Sequence
		}
		if e.FileSequence == nil && e.Status == statusAdded {
			e.FileSequence = &r.Sequence
		}
		live++
		return visit(e)
	})
	if err == nil && live != r.live() {
		return damaged(r.name, fmt.Errorf("it has %d files, and should have %d", live, r.live()))
	}
	return err
}

// values puts the partition of an entry in the order of the spec.
func (r *manifestReader) values(e *entry) []any {
	values := make([]any, len(r.names))
	for i, name := range r.names {
		values[i] = e.File.Partition[name]
	}
	return values
}

// eachFile visits the live entries of some manifests.
func (m *metadata) eachFile(ctx context.Context, all []manifest, visit func(*manifestReader, *entry) error) error {
	for _, f := range all {
		r, err := m.openManifest(ctx, f)
		if err == nil {
			err = r.each(func(e *entry) error { return visit(r, e) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}
