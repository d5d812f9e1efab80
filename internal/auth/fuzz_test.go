package auth

import (
	"bytes"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

func FuzzACLFile(f *testing.F) {
	f.Add("globalWhiteRemoteAddresses: [10.0.*.*]\naccounts:\n- accessKey: app\n  secretKey: s\n  whiteRemoteAddress: 10.0.1.{1,2}\n  admin: false\n" +
		"  defaultTopicPerm: DENY\n  defaultGroupPerm: SUB\n  topicPerms: &p [orders=PUB|SUB]\n  groupPerms: *p\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		a := &accounts{users: map[string]*User{}}
		if err := a.parse("acl.yml", text); err != nil && !strings.HasPrefix(err.Error(), "acl.yml") {
			t.Fatalf("the error names no file: %v", err)
		}
		for name, u := range a.users {
			if err := (Credentials{u.Name, u.Password}).Check(); err != nil || name != u.Name {
				t.Fatalf("%q is an account: %v", name, err)
			}
		}
	})
}

func FuzzAddressPattern(f *testing.F) {
	for _, seed := range []string{"*", "10.0.*.*", "10.0.1.1-100", "10.0.1.{1,2}", "10.0.0.0/8, ::1", "2001:db8::1-ff", "2001:db8:*", "::ffff:10.0.0.0/104"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		spans, _ := parseSpans(pattern)
		for _, s := range spans {
			if !s.first.IsValid() || !inSpans(spans, s.first) || !inSpans(spans, s.last) || s.first.Is4() != s.last.Is4() && !strings.Contains(pattern, "*") {
				t.Fatalf("it has the span %v to %v", s.first, s.last)
			}
		}
	})
}

// A rule's stored spelling must mean what was given, and a stored user must come back as it was.
func FuzzUser(f *testing.F) {
	f.Add([]byte(`{"name":"a","password":"p","rules":[{"resource":"topic:or*","actions":["pub","Sub"],"sourceIps":["10.1.2.3/8","::1"],"deny":true},{"resource":"*","actions":["All"]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		u, err := DecodeUser(data)
		if err != nil {
			return
		}
		for _, rule := range u.Rules {
			given, _ := rule.parse()
			normal, err := rule.Normal()
			if stored, storedErr := normal.parse(); err != nil || storedErr != nil || !reflect.DeepEqual(given, stored) {
				t.Fatalf("%+v is stored as %+v: %v, %v", rule, normal, err, storedErr)
			}
		}
		if again, err := DecodeUser(u.Encode()); err != nil || !bytes.Equal(again.Encode(), u.Encode()) {
			t.Fatalf("%s comes back with %v", u.Encode(), err)
		}
	})
}

// Nothing but the one true signature of the date may get in.
func FuzzAuthorization(f *testing.F) {
	f.Add("MQv2-HMAC-SHA1 Credential=app//Rocketmq, SignedHeaders=x-mq-date-time, Signature="+ofDate, "20260102T030405Z")
	f.Fuzz(func(t *testing.T, header, date string) {
		gate, _ := gateOf(t)
		_, err := gate.NewSession(netip.MustParseAddr("192.0.2.9")).VerifyCall(header, date)
		if err == nil && (date != "20260102T030405Z" || !strings.Contains(strings.ToLower(header), strings.ToLower(ofDate))) {
			t.Fatal("it gets in")
		}
	})
}
