package rows

import "github.com/varvemq/varve/internal/lake/rows/columnar"

// Limits on a row's keys and properties together, and on its broker's name. No message comes near them.
const (
	entriesMax    = 32 << 10
	entryBytesMax = 256 << 10
)

// assembler makes rows of the values of a row group's columns.
type assembler struct {
	faults       *columnar.Decoder
	cursors      [baseColumns][]*columnar.Cursor // none for a column that the file lacks
	partitionTag []byte                          // other writers of Delta leave a partition's column out of its files
	row          Row
	entries      []byte // copies, since a list may go on in the next page
	names        [][]byte
	values       [][]byte
}

func (a *assembler) assemble() {
	r := &a.row
	if broker := a.required(atBroker).Bytes; len(broker) > entryBytesMax {
		a.faults.Damaged("a broker's name has %d bytes", len(broker))
	} else if string(broker) != r.Broker {
		r.Broker = string(broker)
	}
	r.TopicID, r.Epoch = a.required(atTopicID).Integer, uint64(a.required(atEpoch).Integer)
	r.Queue, r.Offset = int32(a.required(atQueue).Integer), a.required(atOffset).Integer
	r.Topic, r.MessageID, r.Body = a.required(atTopic).Bytes, a.required(atMessageID).Bytes, a.required(atBody).Bytes
	r.BornTime, r.StoreTime = a.required(atBornTime).Integer, a.required(atStoreTime).Integer
	r.Tag, r.ShardingKey, r.BodyError = a.optional(atTag), a.optional(atShardingKey), a.optional(atBodyError)
	if a.cursors[atTag] == nil {
		r.Tag = a.partitionTag
	}
	a.entries = a.entries[:0]
	r.Keys = a.list(r.Keys[:0], atKeys, 0)
	a.names, a.values = a.list(a.names[:0], atProperties, 0), a.list(a.values[:0], atProperties, 1)
	if len(a.names) != len(a.values) {
		a.faults.Damaged("a row has %d names of properties and %d values", len(a.names), len(a.values))
		return
	}
	r.Properties = r.Properties[:0]
	for i, name := range a.names {
		r.Properties = append(r.Properties, Property{name, a.values[i]})
	}
	sortProperties(r.Properties) // an engine need not keep a map's order
}

func (a *assembler) required(at int) *columnar.Value {
	v := a.cursors[at][0].Next()
	if v.Null && a.faults.Err() == nil {
		a.faults.Damaged("a row has no %s", baseFields()[at].Name)
	}
	return v
}

func (a *assembler) optional(at int) []byte {
	if a.cursors[at] == nil {
		return nil
	}
	return a.cursors[at][0].Next().Bytes
}

// list adds the row's entries in one leaf of a list or a map. A null one counts as empty, which no message has.
func (a *assembler) list(dst [][]byte, at, leaf int) [][]byte {
	if a.cursors[at] == nil {
		return dst
	}
	cursor := a.cursors[at][leaf]
	for count, more := 0, true; more; count, more = count+1, cursor.More() {
		v := cursor.Next()
		if count == entriesMax || len(a.entries)+len(v.Bytes) > entryBytesMax {
			a.faults.Damaged("a row has more keys or properties than a message can")
			break
		}
		if !v.NoEntry {
			a.entries = append(a.entries, v.Bytes...)
			dst = append(dst, a.entries[len(a.entries)-len(v.Bytes):len(a.entries):len(a.entries)])
		}
	}
	return dst
}
