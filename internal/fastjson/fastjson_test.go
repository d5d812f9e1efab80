package fastjson

import "testing"

func TestOnlyBareKeysAreQuoted(t *testing.T) {
	for text, want := range map[string]string{
		`{0:"a", -12 :3}`:      `{"0":"a", "-12" :3}`,
		`{"a,1:b":{7:[1,2]}}`:  `{"a,1:b":{"7":[1,2]}}`,
		`{"a\"{1:":"[::1]:9"}`: `{"a\"{1:":"[::1]:9"}`,
		`{"cut short\`:         `{"cut short\`,
	} {
		if got := string(QuoteKeys([]byte(text))); got != want {
			t.Errorf("%s becomes %s, want %s", text, got, want)
		}
	}
}
