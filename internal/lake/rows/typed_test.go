package rows

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows/typed"
)

// decoded returns, as parquet-go reads them, each row's decoded body in JSON without its nulls, or else "! " and the reason.
func (t *table) decoded(file lake.File) (shown []string) {
	reader := parquet.NewReader(bytes.NewReader(t.bytes(file)))
	for range file.Rows {
		row := map[string]any{}
		if err := reader.Read(&row); err != nil {
			t.Fatal(err)
		}
		if reason := row[ColumnDecodeError]; reason != nil && row[ColumnDecoded] == nil {
			shown = append(shown, fmt.Sprint("! ", reason))
		} else {
			shown = append(shown, string(must(json.Marshal(withoutNulls(row[ColumnDecoded])))))
		}
	}
	return shown
}

func withoutNulls(v any) any {
	switch v := v.(type) {
	case map[string]any:
		for key, member := range v {
			if withoutNulls(member) == nil {
				delete(v, key)
			}
		}
	case []any:
		for _, element := range v {
			withoutNulls(element)
		}
	}
	return v
}

// wantDecoded takes pairs of a body and what it decodes to, or the start of why it does not.
func wantDecoded(t *testing.T, schema *Schema, pairs ...string) {
	t.Helper()
	table, misfits := newTable(t, Spec{Schema: schema}), int64(0)
	var rows []*Row
	for i := 0; i < len(pairs); i += 2 {
		rows = append(rows, rowOf(i, pairs[i]))
	}
	written := table.write(Options{Schema: schema}, rows)
	table.wantRows(written.Files, rows)
	for i, got := range table.decoded(written.Files[0]) {
		want := pairs[2*i+1]
		if want[0] == '!' {
			misfits++
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%.200q\ngave %.400s\nwant %s", pairs[2*i], got, want)
		}
	}
	if written.Misfits != misfits {
		t.Errorf("counted %d misfits, want %d", written.Misfits, misfits)
	}
}

const wholeOrder = `{"id":-7,"paid":true,"total":1.5e1,"placed at":"1970-01-01T08:00:01.000002+08:00","due":"1969-12-31","状态":"new",
	"items":[{"sku":"a"},null,{"sku":"b","part":{"sku":"c"}}],"labels":{"x":[1,2],"y":[],"x":[3]},"gift":{"sku":""},"extra":[1, "2"],"other":{"a":[{}]}}`

func TestJSONBodies(t *testing.T) {
	wantDecoded(t, must(LoadSchema("testdata/order.json")),
		wholeOrder, `{"due":-1,"extra":"[1, \"2\"]","gift":{"sku":""},"id":-7,"items":[{"sku":"a"},null,{"part":"{\"sku\":\"c\"}","sku":"b"}],`+
			`"labels":{"x":{"List":[{"Element":3}]},"y":{"List":[]}},"paid":true,"placed_at":1000002,"total":15,"状态":"new"}`,
		"\uFEFF { \"gift\" : null , \"id\" : 1 , \"items\" : [ ] }\r\n", `{"id":1,"items":[]}`,
		`{"id":1,"id":9007199254740993.0}`, `{"id":9007199254740993}`,
		`{"\u0069d":12e2,"状态":"a long \"one\"\n\ud83d\ude00\ud83d."}`, `{"id":1200,"状态":"a long \"one\"\n😀�."}`,
		`{"id":"1"}`, "! id: want an integer, found a string",
		`{"id":1.5}`, "! id: want an integer",
		`{"id":9223372036854775808}`, "! id: want an integer",
		`{"id":null}`, "! id: it is required",
		`{"id":1,"items":[{"sku":"a"},{}]}`, "! items.sku: it is required",
		`{"id":1,"total":1e999}`, "! total: the number is too large",
		`{"id":1,"placed at":"2026-01-01 10:00:00"}`, "! placed at: want a time with its zone",
		`{"id":1,"placed at":"0000-01-01T10:00:00Z"}`, "! placed at: the time is outside",
		`{"id":1} {}`, "! the body is not JSON, at byte 9",
		`{"id":1,}`, "! the body is not JSON",
		`[1]`, "! want an object, found an array",
		"", "! the body is not JSON",
		"\x00\xff", "! the body is not text",
		`{"id":1,"other":`+strings.Repeat("[", 1e5), "! the body is nested more than 200 deep",
		`{"id":1,"items":[`+strings.Repeat("null,", 130_000)+`null]}`, "! items: the body has more than 250000 values",
		`{"id":1}`+strings.Repeat(" ", 16<<20), "! the body has more than 16777216 bytes",
		`{"id":2,"paid":false}`, `{"id":2,"paid":false}`,
	)
}

func TestASharedBaseIsNotTakenForRecursion(t *testing.T) {
	schema := must(typed.Parse("s.json", []byte(`{"$ref":"#/base","base":{"properties":{"id":{"type":"integer"}}},"properties":{"child":{"$ref":"#/base"}}}`)))
	wantDecoded(t, schema, `{"id":1,"child":{"id":2}}`, `{"child":{"id":2},"id":1}`)
}

func avroOrder(changes map[string]any) string {
	order := map[string]any{
		"id": -7, "paid": true, "weight": float32(0.5), "total": big.NewRat(-5, 100), "placed": -1, "state": "SENT",
		"items": []any{map[string]any{"sku": "a"}, map[string]any{"sku": "b"}}, "labels": map[string]any{"x": 1.5},
		"gift": map[string]any{"sku": "c"}, "note": "n",
	}
	for key, v := range changes {
		order[key] = v
	}
	return string(must(must(avro.Parse(string(must(os.ReadFile("testdata/order.avsc"))))).Encode(order)))
}

func TestAvroBodies(t *testing.T) {
	whole := avroOrder(nil)
	wantDecoded(t, must(LoadSchema("testdata/order.avsc")),
		whole, `{"gift":{"Item":{"sku":"c"}},"id":-7,"items":[{"sku":"a"},{"sku":"b"}],"labels":{"x":1.5},"note":"n",`+
			`"paid":true,"placed":-1000,"state":"SENT","total":"-0.05","weight":0.5}`,
		avroOrder(map[string]any{"gift": int32(3), "weight": nil, "items": []any{}, "total": big.NewRat(1234, 1)}),
		`{"gift":{"int":3},"id":-7,"items":[],"labels":{"x":1.5},"note":"n","paid":true,"placed":-1000,"state":"SENT","total":"1234.00"}`,
		whole[:len(whole)-2], `{"gift":{"Item":{"sku":"c"}},"id":-7,"items":[{"sku":"a"},{"sku":"b"}],"labels":{"x":1.5},"paid"`,
		whole[:len(whole)-3], "! gift.sku: the body is cut short",
		whole+"x", "! the body has 1 bytes after the record",
		whole[:len(whole)-1]+"\xff", "! note: the text is not UTF-8",
		avroOrder(map[string]any{"placed": int64(1) << 60}), "! placed: the time is outside",
		"\x02\x01\x08", "! weight: the union has no branch 4",
		"", "! id: the body is cut short",
	)
	nulls := must(typed.Parse("n.avsc", []byte(`{"type":"record","name":"N","fields":[{"name":"a","type":{"type":"array","items":"null"}}]}`)))
	wantDecoded(t, nulls, "\xfe\xff\xff\xff\xff\xff\xff\x7f\x00", "! a: the body has more than 250000 values", "\x03\x00\x00", `{"a":[null,null]}`)
}

func orderDescriptors() *descriptorpb.FileDescriptorSet {
	var file descriptorpb.FileDescriptorProto
	if err := prototext.Unmarshal([]byte(`name: "order.proto" package: "shop" syntax: "proto3" dependency: "google/protobuf/timestamp.proto"
		enum_type {name: "State" value {name: "NEW" number: 0} value {name: "SENT" number: 1}}
		message_type {name: "Nothing"}
		message_type {name: "Item" field {name: "sku" number: 1 type: TYPE_STRING} field {name: "part" number: 2 type_name: ".shop.Item"}}
		message_type {name: "Order" oneof_decl {name: "pay"}
			nested_type {name: "LabelsEntry" options {map_entry: true} field {name: "key" number: 1 type: TYPE_STRING} field {name: "value" number: 2 type: TYPE_FLOAT}}
			field {name: "id" number: 1 type: TYPE_UINT64}
			field {name: "state" number: 2 type_name: ".shop.State"}
			field {name: "placed" number: 3 type_name: ".google.protobuf.Timestamp"}
			field {name: "items" number: 4 label: LABEL_REPEATED type_name: ".shop.Item"}
			field {name: "steps" number: 5 label: LABEL_REPEATED type: TYPE_SINT32}
			field {name: "labels" number: 6 label: LABEL_REPEATED type_name: ".shop.Order.LabelsEntry"}
			field {name: "card" number: 7 type: TYPE_INT32 oneof_index: 0}
			field {name: "cash" number: 8 type: TYPE_BOOL oneof_index: 0}
			field {name: "nothing" number: 9 type_name: ".shop.Nothing"}}`), &file); err != nil {
		panic(err)
	}
	return &descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(timestamppb.File_google_protobuf_timestamp_proto), &file,
	}}
}

func protoOrder(text string) string {
	found := must(must(protodesc.NewFiles(orderDescriptors())).FindDescriptorByName("shop.Order"))
	descriptor, _ := found.(protoreflect.MessageDescriptor)
	order := dynamicpb.NewMessage(descriptor)
	if err := prototext.Unmarshal([]byte(text), order); err != nil {
		panic(err)
	}
	return string(must(proto.Marshal(order)))
}

func protoSchema() *Schema {
	return must(typed.Parse("shop.desc#shop.Order", must(proto.Marshal(orderDescriptors()))))
}

const wholeProtoOrder = `id: 7 state: SENT placed {seconds: -1 nanos: 2000} items {sku: "a" part {sku: "b"}} items {} steps: [-1, 2]
	labels {key: "x" value: 0.5} labels {} card: -3 nothing {}`

func TestProtobufBodies(t *testing.T) {
	wantDecoded(t, protoSchema(),
		protoOrder(wholeProtoOrder), `{"card":-3,"id":7,"items":[{"part":"\n\u0001b","sku":"a"},{"sku":""}],"labels":{"":0,"x":0.5},`+
			`"placed":-999998,"state":"SENT","steps":[-1,2]}`,
		"", `{"id":0,"items":[],"labels":{},"state":"NEW","steps":[]}`,
		protoOrder(`card: 1 steps: 1 labels {key: "x" value: 1}`)+protoOrder(`cash: false state: 9 labels {key: "x" value: 2}`)+"\x28\x03\x78\x01",
		`{"cash":false,"id":0,"items":[],"labels":{"x":2},"state":"9","steps":[1,-2]}`,
		protoOrder("id: 9223372036854775808"), "! id: the number is too large",
		"\x0a\x00", "! id: the body has a value of another type",
		"\x22\x03\x0a\x01\xff", "! items.sku: the text is not UTF-8",
		"\x22\x7f", "! the body is cut short",
	)
}

func TestBadSchemasAreRefused(t *testing.T) {
	object := func(properties string) string { return `{"properties":{` + properties + `}}` }
	doubling := `"d0":{"allOf":[]}`
	for i := range 30 {
		doubling += fmt.Sprintf(`,"d%d":{"allOf":[{"$ref":"#/d%d"},{"$ref":"#/d%d"}]}`, i+1, i, i)
	}
	var many []string
	for i := range 501 {
		many = append(many, fmt.Sprintf(`"f%d":{}`, i))
	}
	set := orderDescriptors()
	whole := string(must(proto.Marshal(set)))
	set.File = set.File[1:]
	for _, c := range [][3]string{
		{"s.proto", "", "protoc --include_imports"},
		{"s.json", strings.Repeat(" ", 4<<20+1), "more than 4194304 bytes"},
		{"s.json", "{\n\n,}", "line 3 is not JSON"},
		{"s.json#x", "{}", "only a descriptor set"},
		{"s.json", `{"id": 1}`, `an object that has "properties"`},
		{"s.json", object(`"id":{},"ID":{}`), `"id" and "ID" would be one column`},
		{"s.json", object(`"a b":{},"a.b":{}`), "would be one column"},
		{"s.json", object(`"a":{},"a":{}`), `the key "a" twice`},
		{"s.json", object(`"":{}`), "1 to 128 bytes"},
		{"s.json", object(`"a":` + object(`"b":{"type":"int"}`)), `a.b: the type "int" is not`},
		{"s.json", object(`"a":{"type":["string",null]}`), "a name in quotes"},
		{"s.json", object(`"a":"string"`), "a: a schema must be an object"},
		{"s.json", object(`"a":{"$ref":"other.json"}`), "not a pointer into this file"},
		{"s.json", object(`"a":{"$ref":"#/b"}`), "names nothing"},
		{"s.json", object(`"a":{"$ref":"#/properties/a"}`), "in a circle"},
		{"s.json", `{"$ref":"#/d30",` + doubling + "}", "too many"},
		{"s.json", object(strings.Join(many, ",")), "more than 500 fields"},
		{"s.json", strings.Repeat(`{"properties":{"a":`, 17) + "{}" + strings.Repeat("}}", 17), "more than 16 deep"},
		{"s.avsc", `"string"`, "must describe a record"},
		{"s.avsc", `{"type":"record","name":"a.R","fields":[{"name":"r","type":["null","R"]}]}`, "holds itself"},
		{"s.avsc", `{"type":"record","name":"R","fields":[]}`, "has no fields"},
		{"s.desc", `syntax = "proto3";`, "not a descriptor set"},
		{"s.desc", whole, `"shop.Order"`},
		{"s.desc#shop.Nothing", whole, "has no fields"},
		{"s.desc#shop.Order", string(must(proto.Marshal(set))), "--include_imports"},
	} {
		if _, err := typed.Parse(c[0], []byte(c[1])); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%s %.80q: got %v, want %q", c[0], c[1], err, c[2])
		}
	}
}
