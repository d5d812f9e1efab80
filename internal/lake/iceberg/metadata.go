package iceberg

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/varvemq/varve/internal/lake"
)

const (
	formatVersion = 2
	mainBranch    = "main"
	// noPartitionID is the last partition field id of a table that has had no such field.
	noPartitionID = 999
)

// metadata is one version of a table. It is never changed once it is made.
type metadata struct {
	FormatVersion       int                      `json:"format-version"`
	UUID                string                   `json:"table-uuid"`
	Location            string                   `json:"location"`
	LastSequence        int64                    `json:"last-sequence-number"`
	UpdatedMillis       int64                    `json:"last-updated-ms"`
	LastColumnID        int                      `json:"last-column-id"`
	Schemas             []verbatim[schema]       `json:"schemas"`
	SchemaID            int                      `json:"current-schema-id"`
	Specs               []verbatim[spec]         `json:"partition-specs"`
	SpecID              int                      `json:"default-spec-id"`
	LastPartitionID     int                      `json:"last-partition-id"`
	Properties          map[string]string        `json:"properties"`
	SnapshotID          *int64                   `json:"current-snapshot-id"`
	Snapshots           []verbatim[snapshot]     `json:"snapshots"`
	Refs                map[string]verbatim[ref] `json:"refs"`
	SnapshotLog         []snapshotLogEntry       `json:"snapshot-log"`
	MetadataLog         []metadataLogEntry       `json:"metadata-log"`
	Statistics          []verbatim[statistics]   `json:"statistics"`
	PartitionStatistics []verbatim[statistics]   `json:"partition-statistics"`

	others  object // the members that are not above, which a commit passes on
	place   lake.Place
	version int64
	file    string // in the table's directory, if the keeper is one
	staged  bool   // the table does not exist until the first swap
}

type object = map[string]any

type snapshot struct {
	ID           int64             `json:"snapshot-id"`
	Parent       *int64            `json:"parent-snapshot-id,omitempty"`
	Sequence     int64             `json:"sequence-number"`
	Millis       int64             `json:"timestamp-ms"`
	ManifestList string            `json:"manifest-list"`
	Summary      map[string]string `json:"summary"`
	SchemaID     int               `json:"schema-id"`
}

// ref is a branch or a tag. Its retention is other engines' business, but must outlive our commits.
type ref struct {
	SnapshotID     int64  `json:"snapshot-id"`
	Type           string `json:"type"`
	SnapshotsMin   *int   `json:"min-snapshots-to-keep,omitempty"`
	SnapshotAgeMax *int64 `json:"max-snapshot-age-ms,omitempty"`
	AgeMax         *int64 `json:"max-ref-age-ms,omitempty"`
}

type snapshotLogEntry struct {
	Millis     int64 `json:"timestamp-ms"`
	SnapshotID int64 `json:"snapshot-id"`
}

type metadataLogEntry struct {
	Millis int64  `json:"timestamp-ms"`
	File   string `json:"metadata-file"`
}

type statistics struct {
	SnapshotID int64 `json:"snapshot-id"`
}

// verbatim is a value that is written back as it was read, with the members that T does not know.
type verbatim[T any] struct {
	value T
	text  []byte
}

func (v *verbatim[T]) UnmarshalJSON(text []byte) error {
	v.text = slices.Clone(text)
	return json.Unmarshal(text, &v.value)
}

func (v verbatim[T]) MarshalJSON() ([]byte, error) {
	if v.text != nil {
		return v.text, nil
	}
	return json.Marshal(v.value)
}

func find[T any](list []verbatim[T], is func(*T) bool) *T {
	for i := range list {
		if is(&list[i].value) {
			return &list[i].value
		}
	}
	return nil
}

// blank is a table before its first commit.
func blank(place lake.Place) *metadata {
	return &metadata{
		FormatVersion: formatVersion, UUID: uuid.NewString(), Location: place.URL, SchemaID: -1, SpecID: -1, LastPartitionID: noPartitionID,
		others: object{"sort-orders": []object{unsorted()}, "default-sort-order-id": 0}, place: place, staged: true,
	}
}

func unsorted() object { return object{"order-id": 0, "fields": []object{}} }

func parseMetadata(text []byte) (*metadata, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	if version := string(members["format-version"]); version != fmt.Sprint(formatVersion) {
		return nil, fmt.Errorf("its format version is %.20q, and Varve reads and writes only %d", version, formatVersion)
	}
	m := &metadata{others: object{}}
	if err := json.Unmarshal(text, m); err != nil {
		return nil, err
	}
	for name := range new(metadata).members() {
		delete(members, name)
	}
	for name, value := range members {
		m.others[name] = value
	}
	if m.SnapshotID != nil && *m.SnapshotID == -1 {
		m.SnapshotID = nil
	}
	switch {
	case m.UUID == "" || m.schema() == nil || m.spec(m.SpecID) == nil:
		return nil, errors.New("it lacks its id, its schema or its partitioning")
	case m.SnapshotID != nil && m.current() == nil:
		return nil, errors.New("it lacks its current snapshot")
	}
	return m, checkUnique(m.schema().Fields, map[int]bool{})
}

// members names what is written. No list or map is null, which some readers refuse.
func (m *metadata) members() object {
	current := int64(-1)
	if m.SnapshotID != nil {
		current = *m.SnapshotID
	}
	all := object{
		"format-version": m.FormatVersion, "table-uuid": m.UUID, "location": m.Location,
		"last-sequence-number": m.LastSequence, "last-updated-ms": m.UpdatedMillis,
		"last-column-id": m.LastColumnID, "schemas": m.Schemas, "current-schema-id": m.SchemaID,
		"partition-specs": m.Specs, "default-spec-id": m.SpecID, "last-partition-id": m.LastPartitionID,
		"properties": copyMap(m.Properties), "current-snapshot-id": current, "snapshots": copyList(m.Snapshots), "refs": copyMap(m.Refs),
		"snapshot-log": copyList(m.SnapshotLog), "metadata-log": copyList(m.MetadataLog),
		"statistics": copyList(m.Statistics), "partition-statistics": copyList(m.PartitionStatistics),
	}
	maps.Copy(all, m.others)
	return all
}

func copyList[T any](list []T) []T { return append([]T{}, list...) }

func copyMap[T any](from map[string]T) map[string]T {
	to := make(map[string]T, len(from))
	maps.Copy(to, from)
	return to
}

func (m *metadata) schema() *schema {
	return find(m.Schemas, func(s *schema) bool { return s.ID == m.SchemaID })
}

func (m *metadata) spec(id int) *spec {
	return find(m.Specs, func(s *spec) bool { return s.ID == id })
}

func (m *metadata) snapshot(id int64) *snapshot {
	return find(m.Snapshots, func(s *snapshot) bool { return s.ID == id })
}

// current returns nil for a table that has no snapshot.
func (m *metadata) current() *snapshot {
	if m.SnapshotID == nil {
		return nil
	}
	return m.snapshot(*m.SnapshotID)
}

func (m *metadata) layout() lake.Layout {
	layout := lake.Layout{Fields: toFields(m.schema().Fields)}
	if m.LastColumnID > lastID(layout.Fields) {
		layout.LastID = m.LastColumnID
	}
	split := m.partitioning(m.spec(m.SpecID))
	layout.Hourly, layout.By = split.hourly, split.by
	return layout
}
