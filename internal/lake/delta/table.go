// Package delta keeps a table in the format of Delta Lake.
//
// It writes protocol version 1 for readers and 2 for writers, which every engine knows. The marks are table
// properties: checkpoints and other engines carry those forward, and a restore takes them back along with the files.
package delta

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/varvemq/varve/internal/lake"
)

// Varve's table properties.
const (
	versionProperty = "varve.format"
	hourlyProperty  = "varve.partition.hourly"
	byProperty      = "varve.partition.by"
	markPrefix      = "varve.mark."

	formatVersion = "1"
)

type table struct {
	place   lake.Place
	publish lake.Publish
	known   atomic.Pointer[head] // spares Load the search for a protocol that has not changed
}

// head is a version of the table, without its files.
type head struct {
	version  int64
	protocol *protocol
	metadata *metadata
	schema   *dataType
	fields   []lake.Field // those of the schema that are Varve's
}

// Open returns the table in a place, which need not exist yet.
func Open(place lake.Place, publish lake.Publish) lake.Table {
	return &table{place: place, publish: publish}
}

func (t *table) Place() lake.Place { return t.place }

func (t *table) describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the Delta table %s: %w", t.place.URL, err)
}

func (t *table) Load(ctx context.Context) (lake.Snapshot, error) {
	h, _, err := t.load(ctx)
	if err != nil || h == nil {
		return lake.Snapshot{Version: -1}, t.describe(err)
	}
	return h.snapshot(), nil
}

// load returns the newest head, or nil if there is no table.
func (t *table) load(ctx context.Context) (h *head, from listing, err error) {
	err = t.withListing(ctx, func(l listing) error {
		if h, from = nil, l; l.newest < 0 {
			return nil
		}
		h = &head{version: l.newest}
		return t.fill(ctx, h, l)
	})
	if err != nil || h == nil {
		return nil, from, err
	}
	if err := h.admit(); err != nil {
		return nil, from, err
	}
	t.known.Store(h)
	return h, from, nil
}

// fill reads back through the log until it has the protocol and the metadata.
func (t *table) fill(ctx context.Context, h *head, l listing) error {
	commits, parts, err := l.segment(h.version)
	if err != nil {
		return err
	}
	take := func(a action) error {
		if h.protocol == nil {
			h.protocol = a.Protocol
		}
		if h.metadata == nil {
			h.metadata = a.Metadata
		}
		return nil
	}
	known := t.known.Load()
	complete := func(unread int64) bool {
		if h.protocol == nil && h.metadata != nil && known != nil && known.metadata.ID == h.metadata.ID &&
			unread <= known.version && known.version <= h.version {
			h.protocol = known.protocol
		}
		return h.protocol != nil && h.metadata != nil
	}
	for i, commit := range commits {
		if err := t.readCommit(ctx, commit, take); err != nil || complete(h.version-int64(i)-1) {
			return err
		}
	}
	checkpoint, err := t.fetchCheckpoint(ctx, parts)
	if err != nil {
		return err
	}
	for i, part := range checkpoint {
		if err := readCheckpoint(parts[i].Name, part, []string{"protocol", "metaData"}, take); err != nil {
			return err
		}
	}
	if h.protocol == nil || h.metadata == nil {
		return errors.New("the log is damaged: it lacks the protocol or the metadata")
	}
	return nil
}

func (h *head) snapshot() lake.Snapshot {
	properties := h.metadata.Properties
	s := lake.Snapshot{Created: true, Version: h.version, Marks: map[string]string{}, Native: h,
		Layout: lake.Layout{Fields: h.fields, Hourly: properties[hourlyProperty] == "true", By: properties[byProperty]}}
	for key, value := range properties {
		if mark, ok := strings.CutPrefix(key, markPrefix); ok {
			s.Marks[mark] = value
		}
	}
	return s
}

var errNotOurs = errors.New("the snapshot is not of a Delta table")

func (t *table) Files(ctx context.Context, of lake.Snapshot, visit func(lake.File) error) error {
	if !of.Created {
		return nil
	} else if _, ok := of.Native.(*head); !ok {
		return errNotOurs
	}
	return t.describe(t.replay(ctx, of.Version, func(a action) error {
		if a.Add == nil {
			return nil
		}
		file, err := t.file(ctx, a.Add, of.Layout.Fields)
		if err != nil {
			return err
		}
		return visit(file)
	}))
}
