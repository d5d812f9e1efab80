package rocketmq

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/varvemq/varve/internal/fastjson"
	"github.com/varvemq/varve/internal/message"
)

func FuzzLog(f *testing.F) {
	m := message.Message{Topic: []byte("orders"), Body: []byte("body"), BodyCRC: message.BodyCRC([]byte("body")), Properties: []byte("a\x01b")}
	log := m.Append(nil)
	f.Add(log)
	log = append(log, "between"...)
	m.Address = message.Address(len(log))
	f.Add(append(m.Append(log), 0, 0, 0, 9, 0xCB, 0xD4, 0x31, 0x94, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		var end int64
		c := scan{store: &Store{Killed: true}, file: file{end: int64(len(data))}, handle: bytes.NewReader(data), Visitor: Visitor{
			Progress: func(int64) {},
			Record: func(m *message.Message) error {
				if int64(m.Address) < end || message.BodyCRC(m.Body) != m.BodyCRC || !bytes.Contains(data[m.Address:], m.Body) {
					t.Fatalf("after position %d it finds %+v", end, m)
				}
				end = int64(m.Address) + RecordBytesMin
				_ = CheckRecord(m)
				return nil
			},
			Damage: func(d Damage) error {
				if d.From < end || d.To <= d.From {
					t.Fatalf("after position %d: %v", end, d)
				}
				return nil
			},
		}}
		_ = c.run(t.Context(), positionMax) // it may look like DLedger's
	})
}

func FuzzJSON(f *testing.F) {
	f.Add([]byte(`{"offsetTable":{"a\"1:@b":{0:12, -1 :3e1}}}`))
	f.Add([]byte(`{"t":"a","c":"b","so":1,"n":2,"d":[0,3],"bm":-1,"aol":[1]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if quoted := fastjson.QuoteKeys(data); json.Valid(data) && !bytes.Equal(quoted, data) {
			t.Fatalf("JSON becomes %s", quoted)
		}
		_ = decodeJSON(data, new(configFile[positionsTable]))
		for _, tag := range []string{"ck", "ack", "bAck"} {
			if p, _ := ParsePop([]byte(tag), data); p.Until < 0 || len(p.Offsets) > 255+len(data) {
				t.Fatalf("it gives %+v", p)
			}
		}
	})
}
