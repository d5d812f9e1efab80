package replica

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"
)

func FuzzMembership(f *testing.F) {
	encode := func(ms Membership) []byte {
		data, _ := proto.Marshal(ms.confChange()) // it has no field that could fail
		return data
	}
	f.Add(encode(Membership{Members: []Member{{ID: 1, Name: "n0", Address: "a:1", Votes: true}, {Name: "n1"}}}))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if ms, err := DecodeMembership(payload); err == nil {
			if again, err := DecodeMembership(encode(ms)); err != nil || !bytes.Equal(encode(again), encode(ms)) {
				t.Fatalf("%+v comes back as %+v, %v", ms, again, err)
			}
		}
	})
}
