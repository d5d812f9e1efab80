package delta

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	readerVersionMax = 3
	writerVersionMax = 7
)

// features are those that other engines may turn on, and Varve still write. Some ask nothing of
// a writer that adds and removes whole files; admit refuses the rest once they are put to use.
var features = []string{
	"appendOnly", "changeDataFeed", "checkConstraints", "columnMapping", "deletionVectors", "domainMetadata",
	"generatedColumns", "identityColumns", "invariants", "timestampNtz", "vacuumProtocolCheck", "variantType",
}

// admit parses the schema, and refuses a table that Varve could misread or harm.
func (h *head) admit() (err error) {
	p, properties := h.protocol, h.metadata.Properties
	if p.Reader < 1 || p.Reader > readerVersionMax || p.Writer < 1 || p.Writer > writerVersionMax {
		return fmt.Errorf("it needs reader version %d and writer version %d, and Varve knows up to %d and %d",
			p.Reader, p.Writer, readerVersionMax, writerVersionMax)
	}
	for _, feature := range slices.Concat(p.ReaderFeatures, p.WriterFeatures) {
		if !slices.Contains(features, feature) {
			return fmt.Errorf("it needs the feature %q, which Varve lacks", feature)
		}
	}
	if version, ok := properties[versionProperty]; !ok {
		return fmt.Errorf("it lacks the property %s, so Varve did not make it", versionProperty)
	} else if version != formatVersion {
		return fmt.Errorf("its %s is %q, and this Varve knows only %s", versionProperty, version, formatVersion)
	}
	if provider := h.metadata.Format.Provider; provider != "parquet" {
		return fmt.Errorf("its files are %q, not Parquet", provider)
	}
	if mode := properties["delta.columnMapping.mode"]; mode != "" && !strings.EqualFold(mode, "none") {
		return fmt.Errorf("it maps columns by %q, which Varve cannot do", mode)
	}
	// Its checkpoints would have statistics only as typed columns, and Varve's next would lose them.
	if strings.EqualFold(properties["delta.checkpoint.writeStatsAsJson"], "false") {
		return errors.New("it has delta.checkpoint.writeStatsAsJson=false, and Varve needs statistics as JSON")
	}
	for key := range properties {
		if name, ok := strings.CutPrefix(key, "delta.constraints."); ok {
			return fmt.Errorf("it has the constraint %q, which Varve cannot check", name)
		}
	}
	if err := json.Unmarshal([]byte(h.metadata.Schema), &h.schema); err != nil {
		return fmt.Errorf("its schema is damaged: %w", err)
	} else if h.schema == nil || h.schema.Type != "struct" {
		return errors.New("its schema is not a struct")
	}
	for _, column := range h.metadata.PartitionColumns {
		if !isPartitionColumn(column) {
			return fmt.Errorf("another engine has partitioned it by %q", column)
		}
	}
	if err = h.schema.admit(); err == nil {
		h.fields, err = h.schema.members()
	}
	return err
}

// admit refuses columns whose values Varve would have to compute or check.
func (d *dataType) admit() error {
	for _, f := range d.Fields {
		for key := range f.Metadata {
			if key == "delta.invariants" || key == "delta.generationExpression" || strings.HasPrefix(key, "delta.identity.") {
				return fmt.Errorf("its column %q has %s, which Varve cannot honour", f.Name, key)
			}
		}
		if _, ours := f.Metadata[idsKey]; !ours {
			if !f.Nullable {
				return fmt.Errorf("another engine's column %q may not be null, and Varve has no value for it", f.Name)
			}
		} else if err := f.Type.admit(); err != nil {
			return err
		}
	}
	for _, part := range d.parts() {
		if part.of == nil {
			return fmt.Errorf("its schema is damaged: a %s lacks its %s", d.Type, part.name)
		} else if err := part.of.admit(); err != nil {
			return err
		}
	}
	return nil
}
