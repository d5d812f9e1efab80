package iceberg

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/varvemq/varve/internal/lake"
)

// manifestWriter builds one manifest of data files.
type manifestWriter struct {
	manifest
	split        partitioning
	file         avroFile
	names        []string // of the partition's fields in Avro
	lower, upper [2]any
}

// newManifest starts a manifest of a snapshot. For another engine's partitioning, like must be the
// one manifest from which it is filled: it lends its partition type and its summaries.
func (m *metadata) newManifest(of *snapshot, split partitioning, like *manifestReader) (_ *manifestWriter, err error) {
	w := &manifestWriter{split: split, manifest: manifest{SpecID: split.ID, SnapshotID: of.ID, Sequence: of.Sequence, SequenceMin: of.Sequence}}
	var partitionType object
	if split.ours() {
		types := []any{object{"type": "int", "logicalType": "date"}, "string"}
		if split.hourly {
			types[0] = "int"
		}
		var fields []object
		for i, field := range split.Fields {
			w.names = append(w.names, avroName(field.Name))
			fields = append(fields, optional(field.ID, w.names[i], types[i]))
			w.Partitions = append(w.Partitions, summary{HasNaN: new(false)})
		}
		partitionType = record("r102", fields...)
	} else {
		partitionType, w.Partitions = like.partitionType, like.Partitions
	}
	w.file, err = newAvroFile(entrySchema(partitionType), object{
		"format-version": formatVersion, "content": "data", "schema": m.schema(), "schema-id": m.SchemaID,
		"partition-spec": copyList(split.Fields), "partition-spec-id": split.ID,
	})
	return w, err
}

// avroName spells a name with the characters that Avro allows, as other engines do.
func avroName(name string) string {
	var spelt strings.Builder
	for i, c := range name {
		switch digit := c >= '0' && c <= '9'; {
		case digit && i == 0:
			spelt.WriteString("_" + string(c))
		case digit, c == '_', c >= 'a' && c <= 'z', c >= 'A' && c <= 'Z':
			spelt.WriteRune(c)
		default:
			fmt.Fprintf(&spelt, "_x%X", c)
		}
	}
	return spelt.String()
}

func (w *manifestWriter) add(e *entry, in lake.Partition) error {
	if w.split.ours() {
		e.File.Partition = object{}
		for i, value := range w.split.values(in) {
			e.File.Partition[w.names[i]] = value
			w.widen(i, value)
		}
	}
	switch e.Status {
	case statusAdded:
		w.Added, w.AddedRows = w.Added+1, w.AddedRows+e.File.Rows
	case statusExisting:
		w.Existing, w.ExistingRows, w.SequenceMin = w.Existing+1, w.ExistingRows+e.File.Rows, min(w.SequenceMin, *e.Sequence)
	default:
		w.Deleted, w.DeletedRows = w.Deleted+1, w.DeletedRows+e.File.Rows
	}
	return w.file.Encode(e)
}

// widen makes the summary of a partition field take in a value.
func (w *manifestWriter) widen(i int, value any) {
	var encoded []byte
	var compare func(bound any) int
	switch value := value.(type) {
	case int32:
		encoded, compare = encodeBound(lake.Int, value), func(bound any) int { return cmp.Compare(value, bound.(int32)) }
	case string:
		encoded, compare = append([]byte{}, value...), func(bound any) int { return cmp.Compare(value, bound.(string)) }
	default:
		w.Partitions[i].HasNull = true
		return
	}
	if w.lower[i] == nil || compare(w.lower[i]) < 0 {
		w.lower[i], w.Partitions[i].Lower = value, &encoded
	}
	if w.upper[i] == nil || compare(w.upper[i]) > 0 {
		w.upper[i], w.Partitions[i].Upper = value, &encoded
	}
}
