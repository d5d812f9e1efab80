package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

func (t *table) Commit(ctx context.Context, base lake.Snapshot, change lake.Change) (lake.Snapshot, error) {
	next, err := t.commit(ctx, base, change)
	return next, t.describe(err)
}

func (t *table) commit(ctx context.Context, base lake.Snapshot, change lake.Change) (none lake.Snapshot, err error) {
	if change.Time.IsZero() {
		change.Time = time.Now()
	}
	old, ok := base.Native.(*head)
	if !base.Created {
		old = unborn(change.Time)
	} else if !ok {
		return none, errNotOurs
	}
	h, err := old.after(change)
	if err != nil {
		return none, err
	}
	if err := t.checkBase(ctx, old.version); err != nil {
		return none, err
	}
	data, err := t.encode(ctx, old, h, change)
	if err != nil {
		return none, err
	}
	if err := t.publish(ctx, t.commitName(h.version), data); err != nil {
		return none, err
	}
	if err := t.checkLanded(ctx, h.version); err != nil {
		return none, err
	}
	t.known.Store(h)
	return h.snapshot(), nil
}

// unborn is the head before a table's first commit.
func unborn(now time.Time) *head {
	return &head{version: -1, protocol: &protocol{Reader: 1, Writer: 2}, schema: &dataType{}, metadata: &metadata{
		ID: uuid.NewString(), Format: format{Provider: "parquet"}, Created: new(now.UnixMilli()),
		Properties: map[string]string{versionProperty: formatVersion},
	}}
}

// after returns the head that a change leads to.
func (h *head) after(change lake.Change) (*head, error) {
	m := *h.metadata
	next := &head{version: h.version + 1, protocol: h.protocol, metadata: &m, schema: h.schema, fields: h.fields}
	if m.Properties = maps.Clone(m.Properties); m.Format.Options == nil {
		m.Format.Options = map[string]string{}
	}
	for mark, value := range change.Marks {
		if !utf8.ValidString(mark) || !utf8.ValidString(value) {
			return nil, fmt.Errorf("the mark %q is not UTF-8", mark)
		}
		set(m.Properties, markPrefix+mark, value)
	}
	if len(change.Remove) > 0 && !change.Rewrite && strings.EqualFold(m.Properties["delta.appendOnly"], "true") {
		return nil, errors.New("delta.appendOnly forbids removing rows")
	}
	if change.Layout == nil {
		if h.version < 0 {
			return nil, errors.New("its first commit needs a layout")
		}
		return next, nil
	}
	schema, err := h.schema.extend(change.Layout.Fields, h.version >= 0)
	if err != nil {
		return nil, err
	}
	if m.PartitionColumns, err = partitionBy(*change.Layout, &schema, m.PartitionColumns); err != nil {
		return nil, err
	}
	set(m.Properties, hourlyProperty, strconv.FormatBool(change.Layout.Hourly))
	set(m.Properties, byProperty, change.Layout.By)
	text, err := json.Marshal(schema)
	if err != nil {
		return nil, err
	}
	m.Schema, next.schema = string(text), nil
	return next, next.admit()
}

func set(properties map[string]string, key, value string) {
	if properties[key] = value; value == "" {
		delete(properties, key)
	}
}

// encode writes the commit that leads from one head to the next.
func (t *table) encode(ctx context.Context, old, next *head, change lake.Change) ([]byte, error) {
	var text bytes.Buffer
	lines, now := json.NewEncoder(&text), change.Time.UnixMilli()
	lines.SetEscapeHTML(false)
	write := func(a action) error {
		if err := lines.Encode(a); err != nil || text.Len() <= logFileBytesMax {
			return err
		}
		return fmt.Errorf("the commit is over the limit of %d bytes", logFileBytesMax)
	}
	// The id makes two writers' commits differ, so that neither takes the other's for its own.
	info := commitInfo{Timestamp: now, Operation: "WRITE", Parameters: map[string]string{}, Engine: engineName, ID: uuid.NewString()}
	if change.Rewrite {
		info.Operation = "OPTIMIZE"
	}
	actions := []action{{Info: &info}}
	if old.version < 0 {
		actions = append(actions, action{Protocol: next.protocol})
	}
	if change.Layout != nil || len(change.Marks) > 0 {
		actions = append(actions, action{Metadata: next.metadata})
	}
	removals, err := t.removals(ctx, old.version, change.Remove)
	if err != nil {
		return nil, err
	}
	touched := map[string]bool{}
	for _, a := range removals {
		touched[a.Path] = true
		actions = append(actions, action{Remove: &remove{Path: a.Path, Deleted: now, DataChange: !change.Rewrite,
			Extended: true, Partition: a.Partition, Size: &a.Size, Vector: a.Vector}})
	}
	for _, f := range change.Add {
		a := &add{Path: escape(f.Name), Size: f.Size, Modified: now, DataChange: !change.Rewrite}
		if touched[a.Path] {
			return nil, fmt.Errorf("the commit names %s twice", f.Name)
		}
		touched[a.Path] = true
		a.setPartition(f.Partition, next.metadata)
		if a.Stats, err = encodeStats(f, next.fields); err != nil {
			return nil, err
		}
		actions = append(actions, action{Add: a})
	}
	for _, a := range actions {
		if err := write(a); err != nil {
			return nil, err
		}
	}
	if added := next.metadata.PartitionColumns[len(old.metadata.PartitionColumns):]; len(added) > 0 && old.version >= 0 {
		// Every file must have a value for every partition column, if only null.
		err = t.replay(ctx, old.version, func(a action) error {
			if a.Add == nil || touched[a.Add.Path] {
				return nil
			}
			if a.Add.DataChange = false; a.Add.Partition == nil {
				a.Add.Partition = map[string]*string{}
			}
			for _, column := range added {
				a.Add.Partition[column] = nil
			}
			return write(a)
		})
	}
	return text.Bytes(), err
}

// removals finds files in a version. To remove one that is not there would leave its rows twice in the table.
func (t *table) removals(ctx context.Context, version int64, files []lake.File) (found []*add, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	entries := map[string]int{} // the log may spell one name in several ways
	for _, f := range files {
		entries[f.Name] = 0
	}
	err = t.replay(ctx, version, func(a action) error {
		if a.Add == nil {
			return nil
		}
		name, _ := t.fileName(a.Add.Path)
		if count, wanted := entries[name]; wanted {
			entries[name], found = count+1, append(found, a.Add)
		}
		return nil
	})
	for name, count := range entries {
		if err == nil && count == 0 {
			err = fmt.Errorf("it has no file %s to remove", name)
		}
	}
	return found, err
}

// checkBase refuses a stale base. Publish alone would let through one so old that the name after it is free again.
func (t *table) checkBase(ctx context.Context, base int64) error {
	if l, err := t.list(ctx); err != nil {
		return err
	} else if l.newest != base {
		return lake.ErrConflict
	} else if base >= 0 {
		return nil
	}
	// Each format would sweep away the other's data as orphans.
	return t.place.Store.List(ctx, t.place.Path("metadata"), func(blob.Info) error {
		return errors.New("its directory holds an Iceberg table")
	})
}

// checkLanded doubts a commit behind a checkpoint: its name may have expired while the writer was stalled.
func (t *table) checkLanded(ctx context.Context, version int64) error {
	if version > 0 { // the log expires from its old end
		if _, err := t.place.Store.Stat(ctx, t.commitName(version-1)); !errors.Is(err, blob.ErrNotFound) {
			return err
		}
	}
	l, err := t.list(ctx)
	if err == nil && l.checkpointBy(l.newest) > version {
		err = fmt.Errorf("version %d had expired by the time that it was published", version)
	}
	return err
}
