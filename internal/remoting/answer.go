package remoting

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/wire"
)

// answer is what a request that succeeds is told. Its zero value is a bare success.
type answer struct {
	fields func(*wire.Builder)
	body   [][]byte
}

func (s *session) gather(into *wire.Gather, t wire.Ticket, a answer, err error) {
	if err != nil {
		into.Add(t, s.responseCode(t, err), err.Error(), nil, nil)
	} else {
		into.Add(t, wire.Success, "", a.fields, a.body)
	}
}

func number(field string, n int64) answer {
	return answer{fields: func(b *wire.Builder) { b.Int(field, n) }}
}

// object is a JSON object that is only written.
type object = map[string]any

func jsonAnswer(value any) (answer, error) {
	body, err := json.Marshal(value)
	return answer{body: [][]byte{body}}, err
}

// listing answers with a whole table. Java asks for pages until it has as many entries as totalField says.
func listing(totalField string, total int, body object) (answer, error) {
	a, err := jsonAnswer(body)
	a.fields = number(totalField, int64(total)).fields
	return a, err
}

// queueJSON is how bodies name a queue.
type queueJSON struct {
	BrokerName string `json:"brokerName"`
	ID         int32  `json:"queueId"`
	Topic      string `json:"topic"`
}

func (q queueJSON) queue() broker.Queue { return broker.Queue{Topic: q.Topic, ID: q.ID} }

type offsetRow struct {
	queue broker.Queue
	value any
}

// offsetTable writes the members in more, and a map whose keys are objects. That is not JSON, but it is what the fastjson
// library writes for such a map, and the only form that Java's tools read:
//
//	{"offsetTable":{{"brokerName":"b","queueId":0,"topic":"t"}:42}}
func (s *session) offsetTable(rows []offsetRow, more ...string) ([]byte, error) {
	body := []byte("{" + strings.Join(append(more, `"offsetTable":{`), ","))
	for i, row := range rows {
		key, err := json.Marshal(queueJSON{s.brokerName, row.queue.ID, row.queue.Topic})
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(row.value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			body = append(body, ',')
		}
		body = fmt.Appendf(body, "%s:%s", key, value)
	}
	return append(body, "}}"...), nil
}

// dataVersion fills a key that readers of the topic and group tables insist on. They compare versions
// only between the pages of one listing, and ours has a single page.
var dataVersion = object{"counter": 0, "timestamp": 0}
