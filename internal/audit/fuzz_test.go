package audit

import (
	"encoding/json"
	"strings"
	"testing"
)

// Wherever a password stands in a body, the detail lacks it.
func FuzzDetail(f *testing.F) {
	f.Add(`{"a":[{`, `}]}`, true)
	f.Add("maxGroups=1\n", "\nlogLevel=warn", false)
	f.Fuzz(func(t *testing.T, before, after string, asJSON bool) {
		const secret = "Zq7x9Wv2"
		body := before + "\nreplicaSecret=" + secret + "\n" + after
		if asJSON {
			body = before + `"password":"` + secret + `"` + after
		}
		if strings.Contains(before+after, secret[:4]) || asJSON && !json.Valid([]byte(body)) {
			return
		} else if detail := Describe(nil, []byte(body)); strings.Contains(detail, secret) || detail != "" && !json.Valid([]byte(detail)) {
			t.Fatalf("the detail is %s", detail)
		}
	})
}
