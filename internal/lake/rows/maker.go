package rows

import (
	"bytes"
	"unicode/utf8"

	"github.com/varvemq/varve/internal/message"
)

// The times that every engine can show: the years 1 to 9999, in epoch milliseconds.
const (
	millisMin = -62135596800000
	millisMax = 253402300799999
)

// Maker makes rows of stored messages. The zero value is ready. It is not safe for concurrent use.
type Maker struct {
	row      Row
	id       []byte
	inflater message.Inflater
}

// Row returns the row of a message. It aliases the message's bytes, and is valid until the next call.
// It depends on nothing but its arguments, so a message always has the same digest.
func (k *Maker) Row(from Source, m *message.Message) *Row {
	r := &k.row
	r.Source, r.Queue, r.Offset = from, m.Queue, m.Offset
	r.Topic, r.Body, r.BodyError = validText(m.Topic), m.Body, nil
	r.BornTime, r.StoreTime = micros(m.BornTime), micros(m.StoreTime)
	r.takeProperties(validText(m.Properties))
	if r.MessageID == nil {
		k.id = message.AppendID(k.id[:0], m.StoreHost, m.Address)
		r.MessageID = k.id
	}
	if m.SysFlag&message.FlagCompressed != 0 {
		r.Body, r.BodyError = inflate(&k.inflater, m.Body, m.SysFlag&message.FlagCodec)
	}
	return r
}

func (r *Row) takeProperties(properties message.Properties) {
	var keys []byte
	r.MessageID, r.Tag, r.ShardingKey, r.Keys, r.Properties = nil, nil, nil, r.Keys[:0], r.Properties[:0]
	for name, value := range properties.All() {
		switch string(name) {
		case message.PropertyUniqueKey:
			r.MessageID = value
		case message.PropertyKeys:
			keys = value
		case message.PropertyTags:
			r.Tag = value
		case propertyShardingKey:
			r.ShardingKey = value
		default:
			r.Properties = append(r.Properties, Property{name, value})
		}
	}
	for len(keys) > 0 {
		var key []byte
		if key, keys, _ = bytes.Cut(keys, []byte(" ")); len(key) > 0 {
			r.Keys = append(r.Keys, key)
		}
	}
	// Engines refuse a map with a repeated key. As in clients, the last wins.
	sortProperties(r.Properties)
	kept := r.Properties[:0]
	for i, p := range r.Properties {
		if i+1 == len(r.Properties) || !bytes.Equal(p.Name, r.Properties[i+1].Name) {
			kept = append(kept, p)
		}
	}
	r.Properties = kept
}

// validText mends what is not UTF-8, since one such string makes some engines refuse a whole file.
func validText(text []byte) []byte {
	if utf8.Valid(text) {
		return text
	}
	return bytes.ToValidUTF8(text, []byte("\uFFFD"))
}

func micros(millis int64) int64 { return min(max(millis, millisMin), millisMax) * 1000 }
