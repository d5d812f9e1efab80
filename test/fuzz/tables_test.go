package fuzz

import (
	"bytes"
	"io/fs"
	"os"
	"runtime/metrics"
	"testing"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/delta"
	"github.com/varvemq/varve/internal/lake/iceberg"
	"github.com/varvemq/varve/internal/lake/laketest"
)

// tableBytesMax is what a file of a few KiB may make the reader allocate: a block may inflate to 64 MiB.
const tableBytesMax = 400 << 20

// The tables are kept as files, since new ones would have random names, to which no kept input refers.
// Their Avro is not compressed, so that a changed byte changes a value and does not just spoil a block.

func FuzzIcebergTable(f *testing.F) {
	fuzzTable(f, "testdata/iceberg", func(p lake.Place) lake.Table { return iceberg.Open(p, lake.PublishIfAbsent(p.Store)) })
}

func FuzzDeltaTable(f *testing.F) {
	fuzzTable(f, "testdata/delta", func(p lake.Place) lake.Table { return delta.Open(p, lake.PublishIfAbsent(p.Store)) })
}

// fuzzTable puts the input in place of one of a table's files, in a store in memory. The table must then be refused,
// or be read within bounds; and a commit that succeeds on it must leave a table that loads.
func fuzzTable(f *testing.F, dir string, open func(lake.Place) lake.Table) {
	names, sound := filesIn(f, os.DirFS(dir))
	for i, data := range sound {
		f.Add(uint8(i), data)
	}
	f.Fuzz(func(t *testing.T, which uint8, input []byte) {
		ctx, place, replaced := t.Context(), lake.PlaceIn(laketest.NewStore(), "t"), int(which)%len(names)
		for i, data := range sound {
			if i == replaced {
				data = input
			}
			ok(t, place.Store.Put(ctx, place.Path(names[i]), data))
		}
		before, table := allocatedBytes(), open(place)
		snapshot, err := table.Load(ctx)
		if err == nil {
			err = table.Files(ctx, snapshot, func(lake.File) error { return nil })
		}
		if taken := allocatedBytes() - before; taken > tableBytesMax {
			t.Fatalf("reading it allocates %d MiB", taken>>20)
		}
		if err == nil {
			_, err = table.Commit(ctx, snapshot, lake.Change{Add: []lake.File{laketest.File(9)}, Time: laketest.Day})
		}
		if err == nil {
			_, err = open(place).Load(ctx)
			ok(t, err)
		} else if bytes.Equal(input, sound[replaced]) {
			t.Fatalf("the sound table is refused: %v", err)
		}
	})
}

func filesIn(f *testing.F, tree fs.FS) (names []string, contents [][]byte) {
	ok(f, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(tree, name)
		names, contents = append(names, name), append(contents, data)
		return err
	}))
	return names, contents
}

func allocatedBytes() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
