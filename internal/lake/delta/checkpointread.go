package delta

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	parquetformat "github.com/parquet-go/parquet-go/format"
)

const footerBytesMax, pageBytesMax = 16 << 20, 128 << 20

var everyAction = []string{"protocol", "metaData", "add", "remove", "txn", "domainMetadata"}

// leaf says where a column of a checkpoint goes in the JSON of an action. Engines differ in
// what is optional and in how they name the insides of lists and maps, so only the shape counts.
type leaf struct {
	path    []string // to the value, or to its list or map
	role    role
	defined int // the definition level of a list or map that is there, though it may be empty
}

type role int

const (
	unused role = iota
	scalar
	element
	mapKey
	mapValue
)

// findLeaves appends a leaf for each column under a node.
func findLeaves(found []leaf, node parquet.Node, at leaf) []leaf {
	if node.Leaf() {
		return append(found, at)
	}
	for i, child := range node.Fields() {
		inner := at
		switch {
		case at.role == scalar && child.Repeated():
			if inner.role = element; !child.Leaf() && len(child.Fields()) == 2 {
				inner.role = mapKey
			}
		case at.role == scalar:
			if inner.path = append(slices.Clip(at.path), child.Name()); child.Optional() {
				inner.defined++
			}
			if strings.HasSuffix(child.Name(), "_parsed") { // typed copies of what is also there as text
				inner.role = unused
			}
		case at.role == mapKey && i == 1:
			inner.role = mapValue
		}
		found = findLeaves(found, child, inner)
	}
	return found
}

// readCheckpoint visits the actions of some kinds in one part of a checkpoint.
func readCheckpoint(name string, data []byte, kinds []string, visit func(action) error) error {
	var f *parquet.File
	var leaves []leaf
	damaged := func(err error) error { return fmt.Errorf("the checkpoint %s is damaged: %w", name, err) }
	err := guard(func() (err error) {
		if f, err = openParquet(bytes.NewReader(data), int64(len(data))); err == nil {
			leaves = findLeaves(nil, f.Schema(), leaf{role: scalar})
			err = checkPages(f, data)
		}
		return err
	})
	if err != nil {
		return damaged(err)
	}
	for i, l := range leaves {
		if len(l.path) < 2 || !slices.Contains(kinds, l.path[0]) {
			leaves[i].role = unused
		}
	}
	batch := make([]parquet.Row, 64)
	for _, group := range f.RowGroups() {
		var rows parquet.Rows
		for left := group.NumRows(); left > 0; {
			var actions []action
			err := guard(func() error {
				if rows == nil {
					rows = group.Rows()
				}
				n, err := rows.ReadRows(batch)
				if left -= int64(n); left > 0 && (err != nil || n == 0) || err != nil && !errors.Is(err, io.EOF) {
					return errors.Join(err, io.ErrUnexpectedEOF)
				}
				if actions, err = assemble(batch[:n], leaves); left <= 0 {
					_ = rows.Close() // only gives buffers back
				}
				return err
			})
			if err != nil {
				return damaged(err)
			}
			for _, a := range actions {
				if err := visit(a); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func assemble(rows []parquet.Row, leaves []leaf) (actions []action, err error) {
	for _, row := range rows {
		root := tree{}
		var keys []parquet.Value
		row.Range(func(column int, values []parquet.Value) bool {
			l := leaves[column]
			if l.role == unused || values[0].DefinitionLevel() < l.defined {
				return true
			} else if l.role != scalar && values[0].DefinitionLevel() == l.defined {
				values = nil
			}
			switch l.role {
			case scalar:
				plant(root, l.path, plain(values[0]))
			case element:
				list := make([]any, len(values))
				for i, value := range values {
					list[i] = plain(value)
				}
				plant(root, l.path, list)
			case mapKey:
				keys = values
			case mapValue:
				entries := tree{}
				for i, value := range values {
					entries[keys[i].String()] = plain(value)
				}
				plant(root, l.path, entries)
			}
			return true
		})
		if len(root) == 0 {
			continue
		}
		var a action
		text, err := json.Marshal(root)
		if err := errors.Join(err, json.Unmarshal(text, &a)); err != nil {
			return nil, err
		}
		actions = append(actions, a)
	}
	return actions, nil
}

func plant(root tree, path []string, value any) {
	for _, name := range path[:len(path)-1] {
		branch, ok := root[name].(tree)
		if !ok {
			branch = tree{}
			root[name] = branch
		}
		root = branch
	}
	root[path[len(path)-1]] = value
}

func plain(v parquet.Value) any {
	switch {
	case v.IsNull():
		return nil
	case v.Kind() == parquet.Boolean:
		return v.Boolean()
	case v.Kind() == parquet.Int32:
		return v.Int32()
	case v.Kind() == parquet.Int64:
		return v.Int64()
	}
	return v.String()
}

func openParquet(r io.ReaderAt, size int64) (*parquet.File, error) {
	var end [8]byte
	if _, err := r.ReadAt(end[:], max(size-8, 0)); err != nil {
		return nil, err
	} else if footer := int64(binary.LittleEndian.Uint32(end[:])); footer > min(size, footerBytesMax) {
		return nil, fmt.Errorf("its footer claims %d bytes", footer)
	}
	return parquet.OpenFile(r, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

// checkPages comes before the library reads a page, since that allocates whatever a header claims. It needs guard.
func checkPages(f *parquet.File, data []byte) error {
	for _, group := range f.Metadata().RowGroups {
		for _, column := range group.Columns {
			m := column.MetaData
			for chunk := slices.Clip(data)[cmp.Or(m.DictionaryPageOffset, m.DataPageOffset):][:m.TotalCompressedSize]; len(chunk) > 0 && m.NumValues != 0; {
				var h parquetformat.PageHeader
				in := new(thrift.CompactProtocol).NewReaderFromBytes(chunk)
				if err := thrift.NewDecoder(in).Decode(&h); err != nil {
					return err
				}
				chunk = chunk[in.BytesRead():]
				if h.CompressedPageSize < 0 || int(h.CompressedPageSize) > len(chunk) || h.UncompressedPageSize < 0 || h.UncompressedPageSize > pageBytesMax {
					return fmt.Errorf("a page claims %d bytes, and %d once inflated", h.CompressedPageSize, h.UncompressedPageSize)
				}
				chunk = chunk[h.CompressedPageSize:]
			}
		}
	}
	return nil
}

// guard turns into an error the panic with which the Parquet library meets some damage.
func guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return read()
}
