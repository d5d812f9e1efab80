package delta

import (
	"context"
	"errors"
	"net/url"
	"path"
	"strings"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/columnar"
)

// escape makes a URI of a file's name.
func escape(name string) string { return (&url.URL{Path: name}).EscapedPath() }

func unescape(uri string) string {
	if plain, err := url.PathUnescape(uri); err == nil {
		return plain
	}
	return uri
}

// fileName turns a path of the log into a lake.File's name, and says whether the file is in the table's directory.
func (t *table) fileName(uri string) (name string, inside bool) {
	name = unescape(uri)
	if first, _, _ := strings.Cut(uri, "/"); first == "" || strings.HasSuffix(first, ":") {
		return t.place.Relative(name)
	}
	if name = path.Clean(name); name == ".." || strings.HasPrefix(name, "../") {
		return t.place.URL + "/" + name, false
	}
	return name, true
}

func (t *table) file(ctx context.Context, a *add, fields []lake.Field) (_ lake.File, err error) {
	name, inside := t.fileName(a.Path)
	f := lake.File{Name: name, Size: a.Size, Partition: a.partition(), Masked: a.Vector != nil && a.Vector.Cardinality > 0}
	var counted bool
	if f.Rows, f.Stats, counted = decodeStats(a.Stats, fields, !strings.HasPrefix(name, lake.DataDir+"/")); !counted && inside {
		f.Rows, err = countRows(func(dst []byte, at int64) error { return t.place.Store.ReadAt(ctx, t.place.Path(name), dst, at) }, a.Size)
	}
	return f, err
}

// countRows asks a file whose writer kept no statistics. Damage counts as no rows: whoever reads the file reports it.
// A store that fails is no damage, and a count of 0 would make a sound file look damaged.
func countRows(read func(dst []byte, at int64) error, size int64) (int64, error) {
	var file columnar.Decoder
	switch err := file.Open(size, read); {
	case errors.Is(err, columnar.ErrDamaged), errors.Is(err, blob.ErrShort), errors.Is(err, blob.ErrNotFound), errors.Is(err, blob.ErrName):
		return 0, nil
	case err != nil:
		return 0, err
	}
	return file.Rows, nil
}
