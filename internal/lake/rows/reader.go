package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go/format"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/columnar"
)

// ErrDamaged means that a file's bytes cannot be read as a data file of its table.
var ErrDamaged = columnar.ErrDamaged

// ErrElsewhere means that another engine has put a file outside the table's directory.
var ErrElsewhere = errors.New("the data file lies outside the table's directory")

// ErrOtherSchema means that a file's bodies were decoded by another schema than the one that is required.
var ErrOtherSchema = errors.New("the data file was written with another schema")

const rowsPerCheck = 1024 // of the context

// Reader reads a table's data files, whichever engine wrote them. It is not safe for concurrent use.
// A visit may have had some of a file's rows before the file turns out to be damaged.
type Reader struct {
	place   lake.Place
	layout  lake.Layout
	decoder columnar.Decoder
	assembler
	auditor   *auditor // nil unless asked for
	onlyLabel string
}

// NewReader returns a Reader of a table's files.
func NewReader(place lake.Place, layout lake.Layout) *Reader {
	r := &Reader{place: place, layout: layout}
	r.faults = &r.decoder
	return r
}

// RequireSchema makes Rows fail with ErrOtherSchema, before any visit, for a file whose decoded bodies a Writer with
// this schema, which may be nil, might not make again, or in which another engine has a column of its own.
// Merging such a file could lose values.
func (r *Reader) RequireSchema(schema *Schema) {
	r.onlyLabel = cmp.Or(schema.Fingerprint(), labelNoSchema)
}

// Rows visits the rows of a file. A row is valid until visit returns.
// The pages of columns that a Row does not have, such as decoded bodies, are compared with their checksums.
func (r *Reader) Rows(ctx context.Context, file lake.File, visit func(*Row) error) error {
	if strings.Contains(file.Name, ":/") || path.IsAbs(file.Name) || slices.Contains(strings.Split(file.Name, "/"), "..") {
		return fmt.Errorf("%s: %w", file.Name, ErrElsewhere)
	}
	d := &r.decoder
	leaves, places := r.open(ctx, file)
	if d.Err() == nil && r.onlyLabel != "" && d.Label != r.onlyLabel && d.Label != labelNoSchema &&
		slices.ContainsFunc(d.Leaves, func(l columnar.Leaf) bool { return l.Top == ColumnDecoded || d.Label == "" && !isOwnColumn(l.Top) }) {
		return fmt.Errorf("%s: %w", file.Name, ErrOtherSchema)
	}
	var audit *auditor
	if r.auditor != nil {
		audit, leaves = r.auditor, append(leaves, r.auditor.open(d)...)
	}
	r.partitionTag = nil
	if r.layout.By == ColumnTag && file.Partition.HasValue {
		r.partitionTag = []byte(file.Partition.Value)
	}
	for group := 0; group < d.Groups() && d.Err() == nil; group++ {
		rows, cursors := d.Group(group, leaves)
		if rows == 0 {
			continue
		}
		r.cursors = [baseColumns][]*columnar.Cursor{}
		for i, at := range places {
			r.cursors[at] = append(r.cursors[at], cursors[i])
		}
		for i := range rows {
			if i%rowsPerCheck == 0 && ctx.Err() != nil {
				return ctx.Err()
			}
			if r.assemble(); audit != nil {
				audit.check(&r.row, cursors[len(places):])
			}
			if d.Err() != nil {
				break
			}
			if err := visit(&r.row); err != nil {
				return err
			}
		}
		for _, cursor := range cursors {
			cursor.End()
		}
		if audit != nil {
			audit.checkStats(file, leaves, cursors)
		}
	}
	if d.Err() != nil {
		return fmt.Errorf("%s: %w", file.Name, d.Err())
	}
	if audit != nil && audit.fault != "" {
		return fmt.Errorf("%s: %w: %s", file.Name, ErrMisleading, audit.fault)
	}
	return nil
}

// UnauditedRows is Rows as if Audit had not been called, which is quicker, and takes less memory than another Reader.
func (r *Reader) UnauditedRows(ctx context.Context, file lake.File, visit func(*Row) error) error {
	defer func(a *auditor) { r.auditor = a }(r.auditor)
	r.auditor = nil
	return r.Rows(ctx, file, visit)
}

func isOwnColumn(name string) bool {
	return name == ColumnDecodeError || strings.HasPrefix(name, propertyPrefix) ||
		slices.ContainsFunc(baseFields(), func(f lake.Field) bool { return strings.EqualFold(f.Name, name) })
}

// open returns the leaves to read, and for each the place of its base column. A fault is left in the decoder.
func (r *Reader) open(ctx context.Context, file lake.File) (leaves []columnar.Leaf, places []int) {
	d, name := &r.decoder, r.place.Path(file.Name)
	if d.Open(file.Size, func(dst []byte, offset int64) error {
		err := r.place.Store.ReadAt(ctx, name, dst, offset)
		if errors.Is(err, blob.ErrShort) {
			return fmt.Errorf("%w: it is shorter than the %d bytes that the table says", ErrDamaged, file.Size)
		}
		return err
	}) != nil {
		return nil, nil
	}
	if d.Rows != file.Rows && file.Rows >= 0 {
		d.Damaged("it has %d rows, and the table says %d", d.Rows, file.Rows)
	}
	for at, field := range baseFields() {
		for _, leaf := range r.leavesOf(field) {
			leaves, places = append(leaves, leaf), append(places, at)
		}
	}
	return leaves, places
}

// leavesOf finds a base column in the open file.
func (r *Reader) leavesOf(field lake.Field) (leaves []columnar.Leaf) {
	id := 0
	if at := slices.IndexFunc(r.layout.Fields, func(f lake.Field) bool { return f.Name == field.Name }); at >= 0 {
		id = r.layout.Fields[at].ID
	}
	for _, leaf := range r.decoder.Leaves {
		if !strings.EqualFold(leaf.Top, field.Name) {
			continue
		}
		if leaves = append(leaves, leaf); !fits(leaf, field) {
			r.decoder.Damaged("its column %s is not %s", field.Name, kindNames[field.Kind])
		} else if leaf.TopID != 0 && id != 0 && leaf.TopID != id { // engines that go by ids would read other values
			r.decoder.Damaged("its column %s has the id %d, and the table's has %d", field.Name, leaf.TopID, id)
		}
	}
	if len(leaves) != max(1, len(field.Fields)) && (len(leaves) > 0 || field.Required) {
		r.decoder.Damaged("it has no column %s that is %s", field.Name, kindNames[field.Kind])
	}
	return leaves
}

func fits(leaf columnar.Leaf, field lake.Field) bool {
	if leaf.Repeated != min(1, len(field.Fields)) {
		return false
	}
	switch field.Kind {
	case lake.Int:
		return leaf.Type == format.Int32
	case lake.Long:
		return leaf.Type == format.Int64 && !leaf.IsTime()
	case lake.Timestamp:
		return leaf.IsTime()
	default:
		return leaf.Type == format.ByteArray
	}
}
