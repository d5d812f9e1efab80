package wire

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

// FuzzShape fills a body's room for entries and objects but for what the decoder finds in the input, and then by one more.
func FuzzShape(f *testing.F) {
	for _, seed := range []string{`{"a":[1, [], [ ], {"b":"]\\\",{"}],"c":{}}`, `"\\"`, `[null,[[0]]]`, `]]}:,[`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if _ = CheckShape(data); !json.Valid(data) || len(data) >= jsonDepthMax {
			return
		}
		objects, entries := countByDecoder(data)
		for over := range 2 {
			for _, filling := range []string{strings.Repeat("0,", jsonEntriesMax-entries-1+over), strings.Repeat("{},", jsonObjectsMax-objects+over)} {
				if err := CheckShape([]byte(`{"":[` + filling + string(data) + "]}")); (err != nil) != (over == 1) {
					t.Fatalf("with %d objects, %d entries and %d too many of %.3q: %v", objects, entries, over, filling, err)
				}
			}
		}
	})
}

func countByDecoder(valid []byte) (objects, entries int) {
	in, open := json.NewDecoder(bytes.NewReader(valid)), []json.Token{nil}
	in.UseNumber()
	for token, err := in.Token(); err == nil; token, err = in.Token() {
		if token == json.Delim(']') || token == json.Delim('}') {
			open = open[:len(open)-1]
			continue
		} else if open[len(open)-1] == json.Delim('[') {
			entries++
		}
		if _, opens := token.(json.Delim); opens {
			if open = append(open, token); token == json.Delim('{') {
				objects++
			}
		}
	}
	return objects, entries
}
