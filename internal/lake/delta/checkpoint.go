package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"github.com/parquet-go/parquet-go"

	"github.com/varvemq/varve/internal/blob"
)

const (
	checkpointGroupRows = 10_000
	pointerName         = logDir + "/_last_checkpoint"
)

var errCheckpointSize = fmt.Errorf("a checkpoint would be over the limit of %d bytes", logFileBytesMax)

// checkpointOptions has Snappy, the one codec that every engine's log reader has.
// It leaves out the bounds of text, which would quote long values whole in headers and in the footer.
func checkpointOptions() []parquet.WriterOption {
	options := []parquet.WriterOption{
		parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(1), parquet.DefaultEncoding(&parquet.Plain),
		parquet.MaxRowsPerRowGroup(checkpointGroupRows),
	}
	schema := parquet.SchemaOf(action{})
	for _, column := range schema.Columns() {
		if leaf, _ := schema.Lookup(column...); leaf.Node.Type().Kind() == parquet.ByteArray {
			options = append(options, parquet.SkipPageBounds(column...), parquet.SkipPageStatistics(column...))
		}
	}
	return options
}

// writeCheckpoint sums up the log as far as a version. It leaves out removals from before a time in milliseconds.
func (t *table) writeCheckpoint(ctx context.Context, version, removedSince int64) error {
	var file bytes.Buffer
	w := parquet.NewGenericWriter[action](&file, checkpointOptions()...)
	err := t.replay(ctx, version, func(a action) error {
		switch {
		case file.Len() > logFileBytesMax:
			return errCheckpointSize
		case a.Remove != nil && a.Remove.Deleted < removedSince, a.Domain != nil && a.Domain.Removed:
			return nil
		case a.Add != nil:
			a.Add.DataChange = false
		case a.Remove != nil:
			a.Remove.DataChange = false
		}
		_, err := w.Write([]action{a})
		return err
	})
	if err := errors.Join(err, w.Close()); err != nil {
		return err
	} else if file.Len() > logFileBytesMax {
		return errCheckpointSize
	}
	name := t.place.Path(fmt.Sprintf("%s/%020d.checkpoint.parquet", logDir, version))
	// One that is past the reader's limits would stand in the way of commits that can be read.
	if err := readCheckpoint(name, file.Bytes(), everyAction, func(action) error { return ctx.Err() }); err != nil {
		return err
	}
	// A rival may have been quicker, and a reader be half way through its bytes.
	if info, err := t.place.Store.Stat(ctx, name); err == nil && info.Size > 0 || err != nil && !errors.Is(err, blob.ErrNotFound) {
		return err
	}
	return t.place.Store.Put(ctx, name, file.Bytes())
}

// pointer tells other engines where to start listing the log.
type pointer struct {
	Version int64 `json:"version"`
	Actions int64 `json:"size"`
	Parts   int   `json:"parts,omitempty"`
}

// pointAt makes sure that the pointer is not behind a checkpoint, which it reads through first:
// the log before it is about to be deleted.
func (t *table) pointAt(ctx context.Context, version int64, parts []blob.Info) error {
	var p pointer
	if info, err := t.place.Store.Stat(ctx, t.place.Path(pointerName)); err == nil {
		if text, err := t.readLogFile(ctx, info); err == nil && json.Unmarshal(text, &p) == nil && p.Version == version && p.Actions > 0 {
			return nil
		}
	}
	checkpoint, err := t.fetchCheckpoint(ctx, parts)
	if err != nil {
		return err
	}
	p = pointer{Version: version}
	for i, part := range checkpoint {
		if err := readCheckpoint(parts[i].Name, part, everyAction, func(action) error { p.Actions++; return nil }); err != nil {
			return err
		}
	}
	if partName.MatchString(logName.FindStringSubmatch(path.Base(parts[0].Name))[2]) {
		p.Parts = len(parts)
	}
	text, err := json.Marshal(p)
	if err != nil {
		return err
	}
	// On a local disk Hadoop keeps a checksum beside what it writes, and would refuse the new pointer by the old one's.
	if err := t.place.Store.Delete(ctx, t.place.Path(logDir+"/._last_checkpoint.crc")); err != nil {
		return err
	}
	return t.place.Store.Replace(ctx, t.place.Path(pointerName), text)
}

func (t *table) fetchCheckpoint(ctx context.Context, parts []blob.Info) (data [][]byte, err error) {
	var size int64
	for _, part := range parts {
		if size += part.Size; size > logFileBytesMax {
			return nil, fmt.Errorf("the checkpoint %s is over the limit of %d bytes", part.Name, logFileBytesMax)
		}
		read, err := t.readLogFile(ctx, part)
		if err != nil {
			return nil, err
		}
		data = append(data, read)
	}
	return data, nil
}
