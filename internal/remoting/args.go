package remoting

import (
	"encoding/json"
	"math"
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/wire"
)

// args reads a request's fields. It remembers the first fault, so a handler checks err once.
type args struct {
	frame *wire.Frame
	err   error
}

func (a *args) fail(format string, values ...any) {
	if a.err == nil {
		a.err = invalid(format, values...)
	}
}

func (a *args) required(name string) []byte {
	value, _ := a.frame.Field(name)
	if len(value) == 0 {
		a.fail("field %s is missing", name)
	}
	return value
}

func (a *args) has(name string) bool {
	value, _ := a.frame.Field(name)
	return len(value) > 0
}

func (a *args) text(name string) string { return string(a.required(name)) }

func (a *args) optionalText(name string) string {
	value, _ := a.frame.Field(name)
	return string(value)
}

func (a *args) int64(name string) int64 { return a.parseInt64(name, a.required(name)) }
func (a *args) int32(name string) int32 { return a.parseInt32(name, a.required(name)) }

func (a *args) int64Or(name string, absent int64) int64 {
	if !a.has(name) {
		return absent
	}
	return a.int64(name)
}

func (a *args) int32Or(name string, absent int32) int32 {
	if !a.has(name) {
		return absent
	}
	return a.int32(name)
}

// millis reads a duration. Those beyond a year, which no limit allows, count as a year so that none overflows.
func (a *args) millis(name string) time.Duration {
	const year = 365 * 24 * 3600 * 1000
	return time.Duration(min(max(a.int64(name), -year), year)) * time.Millisecond
}

func (a *args) boolOr(name string, absent bool) bool {
	if !a.has(name) {
		return absent
	}
	return a.parseBool(name, a.required(name))
}

func (a *args) queue() broker.Queue {
	return broker.Queue{Topic: a.text("topic"), ID: a.int32("queueId")}
}

func (a *args) parseInt64(name string, value []byte) int64 {
	n, ok := wire.ParseInt(value)
	if !ok {
		a.fail("field %s must be an integer, not %.40q", name, value)
	}
	return n
}

func (a *args) parseInt32(name string, value []byte) int32 {
	n := a.parseInt64(name, value)
	if n < math.MinInt32 || n > math.MaxInt32 {
		a.fail("field %s must fit in 32 bits, and %d does not", name, n)
	}
	return int32(n)
}

// parseBool also takes 0 and 1, which is how C++ prints a bool.
func (a *args) parseBool(name string, value []byte) bool {
	switch string(value) {
	case "true", "True", "TRUE", "1":
		return true
	case "false", "False", "FALSE", "0":
	default:
		a.fail("field %s must be true or false, not %.40q", name, value)
	}
	return false
}

// body decodes the request's JSON body.
func (a *args) body(into any) {
	if err := wire.CheckShape(a.frame.Body); err != nil {
		a.fail("%v", err)
	} else if err := json.Unmarshal(a.frame.Body, into); err != nil {
		a.fail("the request body is not the JSON expected: %v", err)
	}
}

// need checks that the body had a value for a key.
func (a *args) need(key, value string) {
	if value == "" {
		a.fail("field %s is missing from the request body", key)
	}
}

// flexibleInt is a number that some clients write as a string.
type flexibleInt int64

// UnmarshalJSON implements json.Unmarshaler.
func (n *flexibleInt) UnmarshalJSON(data []byte) error {
	var text json.Number
	if err := json.Unmarshal(data, &text); err != nil || text == "" {
		return err
	}
	value, err := strconv.ParseInt(text.String(), 10, 64)
	*n = flexibleInt(value)
	return err
}

// recentNames spares a run of requests that repeat a name from allocating it each time.
type recentNames struct{ group, topic, producerGroup string }

// recentNameBytesMax is more than any valid name takes.
const recentNameBytesMax = 512

func reuse(recent *string, name []byte) string {
	if len(name) > recentNameBytesMax {
		return string(name)
	} else if *recent != string(name) {
		*recent = string(name)
	}
	return *recent
}
