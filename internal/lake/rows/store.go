package rows

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/columnar"
)

// Small files are stored several at once, since a store takes as long to make one durable as a large one.
const (
	putsMax     = 16
	putBytesMax = 4 << 20
)

// store makes files of the groups of these partitions. If they are all that have groups,
// the largest file is made in place, over the others.
func (w *Writer) store(ctx context.Context, partitions []*partition, all bool) (err error) {
	var batch [][]byte
	batchBytes := 0
	partitions = bySize(partitions)
	for i, p := range partitions {
		last := i == len(partitions)-1
		data := w.groups[:len(columnar.Magic)]
		if !last || !all {
			data = append(make([]byte, 0, p.bytes+len(p.groups)*p.groups[0].Footprint+1<<10), data...)
		}
		for _, extent := range p.extents {
			if last && all && len(data) == extent[0] { // it is where it belongs
				data = data[:extent[1]]
			} else {
				data = append(data, w.groups[extent[0]:extent[1]]...)
			}
		}
		if data, err = w.shredder.AppendFooter(data, p.groups); err != nil {
			return err
		}
		w.written.Files = append(w.written.Files, w.describe(p, len(data)))
		w.described -= len(p.groups) * p.groups[0].Footprint
		p.groups, p.extents, p.bytes = nil, nil, 0
		if batch, batchBytes = append(batch, data), batchBytes+len(data); last || len(batch) == putsMax || batchBytes >= putBytesMax {
			if err := w.put(ctx, w.written.Files[len(w.written.Files)-len(batch):], batch); err != nil {
				return err
			}
			batch, batchBytes = nil, 0
		}
	}
	return nil
}

func (w *Writer) describe(p *partition, size int) lake.File {
	start, directory := time.UnixMicro(p.start).UTC(), time.DateOnly
	if w.span == time.Hour.Microseconds() {
		directory += "-15"
	}
	file := lake.File{
		Name: path.Join(lake.DataDir, start.Format(directory), strings.ToLower(rand.Text())+".parquet"), Size: int64(size),
		Partition: lake.Partition{Start: start, Value: p.value, HasValue: p.value != ""},
		Stats:     w.shredder.Stats(p.groups),
	}
	for _, group := range p.groups {
		file.Rows += group.Rows
	}
	return file
}

func (w *Writer) put(ctx context.Context, files []lake.File, contents [][]byte) error {
	var puts sync.WaitGroup
	errs := make([]error, len(files))
	for i, file := range files {
		puts.Go(func() {
			if err := w.place.Store.Put(ctx, w.place.Path(file.Name), contents[i]); err != nil {
				errs[i] = fmt.Errorf("storing %s: %w", file.Name, err)
			}
		})
	}
	puts.Wait()
	return cmp.Or(errs...)
}
