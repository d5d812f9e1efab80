package wire

import (
	"bytes"
	"maps"
	"sync/atomic"
	"testing"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/metrics"
)

func TestFramesOfARunKeepTheirOrderTheirLimitsAndTheirCount(t *testing.T) {
	const count, oversized = 1000, 701
	var previewed atomic.Int64
	var timed metrics.Requests
	x := newFixture(t, Limits{BodyBytes: 100})
	client, conn := pair(t)
	var data []byte
	for i := range int32(count) {
		data = Request{Code: codePing, Body: make([]byte, map[bool]int{true: 101}[i == oversized])}.Append(data, i, 0)
	}
	data = append(append(data, rawFrame(JSON, `{"code":2,"extFields":{"a":"\u0001"},}`, "")...), requests(codePing, 3)...)
	go func() { _, _ = client.Write(data) }() // the replies tell how much arrived
	go x.Host(t.Context(), NewGuest(conn), func(c *Conn) Handler {
		c.Preview(func(run []Frame) { previewed.Add(int64(len(run))) })
		c.TimeRequests(&timed)
		return x.newHandler(c)
	})
	for i := range int32(count) {
		if f := readFrame(t, client); f.Opaque != i || (f.Code == MessageIllegal) != (i == oversized) {
			t.Fatalf("reply %d is to %d, with code %d", i, f.Opaque, f.Code)
		}
	}
	requireClosed(t, client)
	x.awaitLog("garbled")
	counted := map[string]int64{}
	for _, timing := range timed.Timings() {
		counted[timing.Response] = timing.Read().Count
	}
	if previewed.Load() == 0 || !maps.Equal(counted, map[string]int64{"success": count - 1, "message_illegal": 1}) {
		t.Errorf("%d frames were in runs, and the answers timed are %v", previewed.Load(), counted)
	}
}

func TestSigningAddsTwoFieldsInPlace(t *testing.T) {
	signer := NewSigner(auth.Credentials{Name: "app", Password: "hunter2"})
	for _, encoding := range []Encoding{JSON, Binary} {
		for signature, fields := range map[string]map[string]string{ // printf TEXT | openssl dgst -sha1 -hmac hunter2
			"Wc6FwSt2El38U9D5KdYqAx481wQ=": {"b": "orders", "e": "0"},
			"8TNaRf6Sz1fdXMAQ9qMJRURjEKU=": {},
		} {
			unsigned := Request{Encoding: encoding, Fields: fields, Body: []byte("body")}.Append([]byte("before"), 1, 0)
			buf := make([]byte, 0, 1024)
			allocations := testing.AllocsPerRun(10, func() { buf = signer.Sign(append(buf[:0], unsigned...), len("before")) })
			got := decode(t, bytes.TrimPrefix(buf, []byte("before"))).Copy()
			if fields[auth.FieldUser], fields[auth.FieldSignature] = "app", signature; !maps.Equal(got.Fields, fields) || string(got.Body) != "body" || allocations > 0 {
				t.Errorf("encoding %d: %v, with %v allocations", encoding, got, allocations)
			}
		}
	}
}
