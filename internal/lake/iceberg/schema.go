package iceberg

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/lake"
)

// depthMax bounds how deeply the types of a schema nest.
const depthMax = 100

type schema struct {
	Type        string   `json:"type"`
	ID          int      `json:"schema-id"`
	Identifiers []int    `json:"identifier-field-ids,omitempty"`
	Fields      []column `json:"fields"`
}

// column is a member of a struct, a list's element, or a map's key or value.
type column struct {
	ID       int      `json:"id"`
	Name     string   `json:"name"`
	Required bool     `json:"required"`
	Type     dataType `json:"type"`
	Doc      string   `json:"doc,omitempty"`
}

type dataType struct {
	name  string
	parts []column
}

var typeNames = [...]string{
	lake.Boolean: "boolean", lake.Int: "int", lake.Long: "long", lake.Float: "float", lake.Double: "double", lake.String: "string",
	lake.Binary: "binary", lake.Timestamp: "timestamptz", lake.Date: "date", lake.Struct: "struct", lake.List: "list", lake.Map: "map",
}

// kind is 0 for a type that only other engines use.
func (t dataType) kind() lake.Kind { return lake.Kind(max(0, slices.Index(typeNames[:], t.name))) }

// partNames are the names that the parts of a kind must have; nil for a struct.
func partNames(kind lake.Kind) []string {
	return map[lake.Kind][]string{lake.List: {"element"}, lake.Map: {"key", "value"}}[kind]
}

func (t dataType) MarshalJSON() ([]byte, error) {
	if t.kind() < lake.Struct {
		return json.Marshal(t.name)
	}
	members := object{"type": t.name}
	if t.kind() == lake.Struct {
		members["fields"] = copyList(t.parts)
	}
	for i, name := range partNames(t.kind()) {
		members[name], members[name+"-id"], members[name+"-required"] = t.parts[i].Type, t.parts[i].ID, t.parts[i].Required
	}
	delete(members, "key-required")
	return json.Marshal(members)
}

func (t *dataType) UnmarshalJSON(text []byte) error {
	var parsed any
	if err := json.Unmarshal(text, &parsed); err != nil {
		return err
	}
	return t.read(parsed, 0)
}

func (t *dataType) read(parsed any, depth int) error {
	members, nested := parsed.(object)
	if nested {
		parsed = members["type"]
	}
	if t.name, _ = parsed.(string); t.name == "" || nested != (t.kind() >= lake.Struct) || depth > depthMax {
		return fmt.Errorf("a column's type %.40q is malformed, or nested over %d deep", t.name, depthMax)
	}
	fields, _ := members["fields"].([]any)
	if names := partNames(t.kind()); names != nil {
		fields = nil
		for _, name := range names {
			required := name == "key" || members[name+"-required"] == true
			fields = append(fields, object{"id": members[name+"-id"], "name": name, "required": required, "type": members[name]})
		}
	}
	for _, field := range fields {
		of, _ := field.(object)
		id, _ := of["id"].(float64)
		part := column{ID: int(id), Required: of["required"] == true}
		part.Name, _ = of["name"].(string)
		part.Doc, _ = of["doc"].(string)
		if err := part.Type.read(of["type"], depth+1); err != nil {
			return err
		}
		t.parts = append(t.parts, part)
	}
	return nil
}

// checkUnique refuses what the specification forbids, and what would make a look-up by id and one by name disagree.
func checkUnique(columns []column, ids map[int]bool) error {
	names := map[string]bool{}
	for _, c := range columns {
		if ids[c.ID] || names[c.Name] {
			return fmt.Errorf("its column %.100q, with the id %d, shares its name or its id with another", c.Name, c.ID)
		}
		ids[c.ID], names[c.Name] = true, true
		if err := checkUnique(c.Type.parts, ids); err != nil {
			return err
		}
	}
	return nil
}

// toFields leaves out the columns whose types only other engines use.
func toFields(columns []column) (fields []lake.Field) {
	for _, c := range columns {
		field := lake.Field{ID: c.ID, Name: c.Name, Kind: c.Type.kind(), Required: c.Required, Fields: toFields(c.Type.parts)}
		if field.Kind != 0 && len(field.Fields) >= len(partNames(field.Kind)) {
			fields = append(fields, field)
		}
	}
	return fields
}

func lastID(fields []lake.Field) (last int) {
	for _, field := range fields {
		last = max(last, field.ID, lastID(field.Fields))
	}
	return last
}

// evolution adds fields to a schema. It drops none, since other engines may have added their own.
type evolution struct {
	lastID int
	added  map[int]bool
}

// evolve returns nil if the table has every field already.
func (m *metadata) evolve(fields []lake.Field) (*schema, error) {
	next := schema{Type: "struct"}
	if current := m.schema(); current != nil {
		next = *current
	}
	for _, old := range m.Schemas {
		next.ID = max(next.ID, old.value.ID+1)
	}
	e := evolution{m.LastColumnID, map[int]bool{}}
	var err error
	if next.Fields, err = e.merge(next.Fields, fields, nil, m.schema() == nil, 0); err != nil || len(e.added) == 0 {
		return nil, err
	}
	return &next, nil
}

// merge gives the parts of one type. In a fresh type, which no file has yet, they may be required.
func (e evolution) merge(have []column, want []lake.Field, names []string, fresh bool, depth int) ([]column, error) {
	have = slices.Clone(have)
	for position, field := range want {
		if names != nil {
			field.Name, field.Required = names[position], field.Required || names[position] == "key"
		}
		if err := checkShape(field, depth); err != nil {
			return nil, err
		}
		i := slices.IndexFunc(have, func(c column) bool { return c.Name == field.Name })
		isNew := i < 0
		switch {
		case isNew && (field.ID <= e.lastID || e.added[field.ID]):
			return nil, fmt.Errorf("the new column %q has the id %d, which is taken", field.Name, field.ID)
		case isNew && field.Required && !fresh:
			return nil, fmt.Errorf("the new column %q cannot be required, since older rows lack it", field.Name)
		case isNew:
			i, e.added[field.ID] = len(have), true
			have = append(have, column{ID: field.ID, Name: field.Name, Required: field.Required, Type: dataType{name: typeNames[field.Kind]}})
		case have[i].ID != field.ID || have[i].Type.kind() != field.Kind || have[i].Required && !field.Required:
			return nil, fmt.Errorf("the column %q is a %s with the id %d, and cannot be changed", field.Name, have[i].Type.name, have[i].ID)
		}
		var err error
		if have[i].Type.parts, err = e.merge(have[i].Type.parts, field.Fields, partNames(field.Kind), isNew, depth+1); err != nil {
			return nil, err
		}
	}
	return have, nil
}

func checkShape(field lake.Field, depth int) error {
	switch {
	case depth > depthMax:
		return fmt.Errorf("the column %q is nested over %d deep", field.Name, depthMax)
	case field.Name == "" || field.Kind == 0 || int(field.Kind) >= len(typeNames),
		field.Kind != lake.Struct && len(field.Fields) != len(partNames(field.Kind)):
		return fmt.Errorf("the column %q lacks a name or a type, or has the wrong parts for its type", field.Name)
	}
	return nil
}
