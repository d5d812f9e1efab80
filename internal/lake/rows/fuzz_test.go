package rows

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/lake/laketest"
	"github.com/varvemq/varve/internal/lake/rows/typed"
)

func FuzzDataFile(f *testing.F) {
	schema := must(LoadSchema("testdata/order.json"))
	table := newTable(f, Spec{Schema: schema})
	read := table.auditor()
	seeds := [][]byte{table.bytes(table.write(Options{Schema: schema}, []*Row{rowOf(0, wholeOrder, "KEYS", "k", "p", "v")}).Files[0])}
	for _, options := range otherEncodings {
		seeds = append(seeds, rewritten(variedRows(3), options...))
	}
	for _, seed := range seeds {
		seed = laketest.WithoutChecksums(f, seed)
		if _, err := read(seed); errors.Is(err, ErrDamaged) {
			f.Fatal(err)
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := read(data); err != nil && !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrMisleading) {
			t.Error(err)
		}
	})
}

// FuzzBody offers the same bytes as a body and as a schema.
func FuzzBody(f *testing.F) {
	for _, body := range []string{wholeOrder, avroOrder(nil), protoOrder(wholeProtoOrder), `"\u00e9\ud83d\n"`} {
		f.Add([]byte(body))
	}
	f.Add(must(os.ReadFile("testdata/order.json")))
	f.Add(must(os.ReadFile("testdata/order.avsc")))
	f.Add(must(proto.Marshal(orderDescriptors())))

	place, anything := newTable(f, Spec{}).place, schemaOf(`"a":{}`).NewTally()
	schemas := []*Schema{must(LoadSchema("testdata/order.json")), must(LoadSchema("testdata/order.avsc")), protoSchema()}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, schema := range schemas {
			schema.NewTally().Sums(data)
		}
		body := append(append([]byte(`{"a":`), data...), '}')
		if _, fits := anything.Sums(body); fits != (json.Valid(body) && utf8.Valid(body)) && (fits || len(body) < 400) {
			t.Errorf("encoding/json disagrees about %q", body)
		}
		for _, name := range []string{"s.json", "s.avsc", "s.desc#shop.Order"} {
			if schema, err := typed.Parse(name, data); err == nil {
				must(NewWriter(place, newTable(t, Spec{Schema: schema}).layout, Options{Schema: schema})).Discard()
			}
		}
	})
}
