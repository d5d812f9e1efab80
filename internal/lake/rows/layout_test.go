package rows

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/typed"
)

func schemaOf(properties string) *Schema {
	return must(typed.Parse("s.json", []byte(`{"properties":{`+properties+`}}`)))
}

func TestAddedFieldsEvolveTheLayout(t *testing.T) {
	before := schemaOf(`"gone":{"type":"string"},"list":{"items":{"properties":{"a":{"type":"integer"}}}}`)
	after := schemaOf(`"new":{"type":"boolean"},"list":{"items":{"properties":{"b":{"type":"string"},"a":{"type":"integer"}}}}`)
	table := newTable(t, Spec{Schema: before})
	rows := []*Row{rowOf(0, `{"gone":"g","new":true,"list":[{"a":1,"b":"x"}]}`)}
	old, first := table.write(Options{Schema: before}, rows).Files[0], table.layout
	if _, err := NewWriter(table.place, first, Options{Schema: after}); err == nil {
		t.Error("a Writer took a layout that lacks the schema's fields")
	}
	first.LastID = 100
	second, changed, err := Evolve(first, Spec{Schema: after})
	if err != nil || !changed {
		t.Fatal(changed, err)
	}
	was, is := first.Fields[baseColumns].Fields, second.Fields[baseColumns].Fields
	if !reflect.DeepEqual(was[0], is[0]) || is[2].ID != 101 || is[1].Fields[0].Fields[1].ID != 102 || len(was[1].Fields[0].Fields) != 1 {
		t.Errorf("%v became %v", was, is)
	}
	for _, spec := range []Spec{{Schema: after}, {Schema: before}, {}} {
		if _, changed, err := Evolve(second, spec); changed || err != nil {
			t.Error("a layout that suffices was changed", err)
		}
	}
	table.layout, table.schema = second, after
	fresh, untyped := table.write(Options{Schema: after}, rows).Files[0], table.write(Options{}, rows).Files[0]
	if got, want := append(table.decoded(fresh), table.decoded(untyped)...), []string{`{"list":[{"a":1,"b":"x"}],"new":true}`, "null"}; !slices.Equal(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	merger := NewReader(table.place, second)
	merger.RequireSchema(after)
	for file, want := range map[*lake.File]error{&old: ErrOtherSchema, &fresh: nil, &untyped: nil} {
		table.wantRows([]lake.File{*file}, rows)
		if err := merger.Rows(t.Context(), *file, ignore); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestIncompatibleChangesAreRefused(t *testing.T) {
	current := newTable(t, Spec{ByProperty: "line", Schema: schemaOf(`"a":{"items":{"type":"integer"}}`)}).layout
	for want, spec := range map[string]Spec{
		"decoded.a.element is a long and cannot become a string": {Schema: schemaOf(`"a":{"items":{"type":"string"}}`)},
		"decoded.a is a list and cannot become a struct":         {Schema: schemaOf(`"a":{"properties":{"b":{}}}`)},
		"decoded.A differs only by case":                         {Schema: schemaOf(`"A":{}`)},
		"property_Line differs only by case":                     {ByProperty: "Line"},
	} {
		if _, _, err := Evolve(current, spec); !errors.Is(err, ErrIncompatible) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	foreign := lake.Layout{Fields: []lake.Field{{ID: 1, Name: "x", Kind: lake.Long}}}
	if _, _, err := Evolve(foreign, Spec{}); !errors.Is(err, ErrIncompatible) {
		t.Errorf("a table that is no archive gave %v", err)
	}
}

func TestAColumnTellsItsProperty(t *testing.T) {
	for property, want := range map[string]string{"biz_line": "property_biz_line", "a.b": "property_a_x2Eb", "a_x2Eb": "property_a_x5Fx2Eb"} {
		if back, _ := propertyOf(want); propertyColumn(property) != want || back != property {
			t.Errorf("%q is in %q, which holds %q", property, propertyColumn(property), back)
		}
	}
}
