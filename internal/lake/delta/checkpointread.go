package delta

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	parquetformat "github.com/parquet-go/parquet-go/format"

	"github.com/varvemq/varve/internal/lake/rows/columnar"
)

// A few bytes of Parquet can stand for any number of values, so each counts for valueBytes besides its text.
const actionBytesMax, valueBytes = 64 << 20, 64

var everyAction = []string{"protocol", "metaData", "add", "remove", "txn", "domainMetadata"}

// member is a value, a list or a map within an action.
type member struct {
	path   string // of its column
	index  []int  // of the struct fields that lead to it
	of     reflect.Type
	leaves []columnar.Leaf // in the file that is being read: two for a map, or else one
	unfit  bool            // they are of another type, which does no harm while they have no value
}

// membersOf lists what the writer of checkpoints makes of a struct.
func membersOf(outer member) (all []member) {
	for field := range outer.of.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("parquet"), ",")
		m := member{path: strings.TrimPrefix(outer.path+"."+name, "."), index: slices.Concat(outer.index, field.Index), of: field.Type}
		if m.of.Kind() == reflect.Pointer {
			m.of = m.of.Elem()
		}
		switch {
		case name == "-":
		case m.of.Kind() == reflect.Struct:
			all = append(all, membersOf(m)...)
		default:
			all = append(all, m)
		}
	}
	return all
}

// fits goes by shape alone: engines differ in what is optional, and in how they name the insides of lists and maps.
func (m member) fits() bool {
	count, repeated, types := 1, 0, []parquetformat.Type{parquetformat.ByteArray}
	switch m.of.Kind() {
	case reflect.Map:
		count, repeated = 2, 1
	case reflect.Slice:
		repeated = 1
	case reflect.Bool:
		types = []parquetformat.Type{parquetformat.Boolean}
	case reflect.Int32, reflect.Int64:
		types = []parquetformat.Type{parquetformat.Int32, parquetformat.Int64}
	default:
	}
	return len(m.leaves) == count && !slices.ContainsFunc(m.leaves, func(l columnar.Leaf) bool {
		return !within(l.Path, m.path) || l.Repeated != repeated || !slices.Contains(types, l.Type)
	})
}

// checkpointReader makes actions of rows. A fault is left in the decoder.
// The Parquet library's own reader will not do: it allocates whatever a damaged file claims.
type checkpointReader struct {
	columnar.Decoder
	members     []member
	wanted      []columnar.Leaf // the members' leaves, in their order
	actionBytes int
}

// readCheckpoint visits the rows of one part of a checkpoint. One that is of none of the kinds is an empty action.
func readCheckpoint(name string, data []byte, kinds []string, visit func(action) error) error {
	var r checkpointReader
	if r.Open(int64(len(data)), func(dst []byte, at int64) error { copy(dst, data[at:]); return nil }) == nil {
		r.findMembers(kinds)
	}
	if r.Rows > int64(len(data)) { // no two actions are alike, so each takes a byte
		r.Damaged("it claims %d rows in %d bytes", r.Rows, len(data))
	}
	for group := 0; group < r.Groups() && r.Err() == nil; group++ {
		rows, cursors := r.Group(group, r.wanted)
		for ; rows > 0 && r.Err() == nil; rows-- {
			if a := r.next(cursors); r.Err() == nil {
				if err := visit(a); err != nil {
					return err
				}
			}
		}
		for _, cursor := range cursors {
			cursor.End()
		}
	}
	if r.Err() != nil {
		return fmt.Errorf("the checkpoint %s is damaged, or past a limit: %s", name, r.Cause())
	}
	return nil
}

func (r *checkpointReader) findMembers(kinds []string) {
	for _, m := range membersOf(member{of: reflect.TypeFor[action]()}) {
		for _, leaf := range r.Leaves {
			if slices.Contains(kinds, leaf.Top) && (within(leaf.Path, m.path) || within(m.path, leaf.Path)) {
				m.leaves = append(m.leaves, leaf)
			}
		}
		if m.unfit = !m.fits(); len(m.leaves) > 2 {
			r.wrongType(m)
		} else if len(m.leaves) > 0 {
			r.members, r.wanted = append(r.members, m), append(r.wanted, m.leaves...)
		}
	}
}

func (r *checkpointReader) wrongType(m member) { r.Damaged("its column %s has the wrong type", m.path) }

func within(path, outer string) bool {
	rest, found := strings.CutPrefix(path, outer)
	return found && (rest == "" || rest[0] == '.')
}

func (r *checkpointReader) next(cursors []*columnar.Cursor) (a action) {
	r.actionBytes = 0
	for _, m := range r.members {
		own := cursors[:len(m.leaves)]
		cursors = cursors[len(own):]
		switch first := own[0].Next(); {
		case m.unfit:
			if hasValue(first, m.leaves[0]) || len(own) == 2 && hasValue(own[1].Next(), m.leaves[1]) {
				r.wrongType(m)
			}
		case m.of.Kind() == reflect.Map:
			if value := own[1].Next(); !first.Absent {
				r.setMap(reach(&a, m.index), own[0], own[1], first, value)
			}
		case m.of.Kind() == reflect.Slice:
			if !first.Absent {
				r.setList(reach(&a, m.index), own[0], first)
			}
		case !first.Null:
			r.set(reach(&a, m.index), first)
		}
	}
	return a
}

func hasValue(v *columnar.Value, of columnar.Leaf) bool {
	return !v.Null || of.Repeated > 0 && !v.NoEntry
}

// reach returns a member of an action, and makes the structs on the way to it.
func reach(a *action, index []int) reflect.Value {
	at := reflect.ValueOf(a)
	for _, i := range index {
		at = pointee(at).Field(i)
	}
	return at
}

func pointee(v reflect.Value) reflect.Value {
	if v.Kind() == reflect.Pointer && v.IsNil() {
		v.Set(reflect.New(v.Type().Elem()))
	}
	return reflect.Indirect(v)
}

func (r *checkpointReader) setList(to reflect.Value, elements *columnar.Cursor, element *columnar.Value) {
	to.Set(reflect.MakeSlice(to.Type(), 0, 0))
	for !element.NoEntry {
		to.Set(reflect.Append(to, r.made(to.Type().Elem(), element)))
		if !elements.More() {
			return
		}
		element = elements.Next()
	}
}

func (r *checkpointReader) setMap(to reflect.Value, keys, values *columnar.Cursor, key, value *columnar.Value) {
	to.Set(reflect.MakeMap(to.Type()))
	for more := !key.NoEntry; more; {
		to.SetMapIndex(r.made(to.Type().Key(), key), r.made(to.Type().Elem(), value))
		if more = keys.More(); more != values.More() {
			r.Damaged("a map's keys and values do not pair up")
		} else if more {
			key, value = keys.Next(), values.Next()
		}
	}
}

func (r *checkpointReader) made(of reflect.Type, from *columnar.Value) reflect.Value {
	v := reflect.New(of).Elem()
	r.set(v, from)
	return v
}

func (r *checkpointReader) set(to reflect.Value, from *columnar.Value) {
	if r.actionBytes += valueBytes + len(from.Bytes); r.actionBytes > actionBytesMax {
		r.Damaged("an action has more than %d bytes", actionBytesMax)
	}
	if from.Null || r.Err() != nil {
		return
	}
	switch to = pointee(to); {
	case to.Kind() == reflect.String:
		to.SetString(string(from.Bytes))
	case to.Kind() == reflect.Bool:
		to.SetBool(from.Integer != 0)
	case to.OverflowInt(from.Integer):
		r.Damaged("the number %d is too large for its column", from.Integer)
	default:
		to.SetInt(from.Integer)
	}
}
