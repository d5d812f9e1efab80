package auth

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/hmac8"
)

type request struct {
	fields []Field
	body   []byte
}

// signedRun returns a full run of requests, which differ in their fields and sizes.
func signedRun(user string, password Secret, bodyBytes int) (run []request) {
	for i := range RunMax {
		r := request{header("e", "0", "b", strings.Repeat("t", i), "AccessKey", user), bytes.Repeat([]byte{byte(i)}, bodyBytes+9*i)}
		r.fields = append(header("b", "replaced", "z", "more")[:i%3], r.fields...)
		r.fields = append(r.fields, Field{[]byte("Signature"), Sign(NewKey(password), r.fields, r.body)})
		run = append(run, r)
	}
	return run
}

func prove(s *Session, run []request) [RunMax]Proof {
	return Prove(s, len(run), func(i int) ([]Field, []byte) { return run[i].fields, run[i].body })
}

// honoured shows which proofs hold.
func honoured(s *Session, proofs [RunMax]Proof) (marks string) {
	for _, p := range proofs {
		marks += map[bool]string{true: "+", false: "-"}[s.Honour(p) != nil]
	}
	return marks
}

func provedSession(t *testing.T) (*Session, *roster) {
	if !hmac8.Fast {
		t.Skip("this processor leaves every request to Verify")
	}
	gate, users := gateOf(t)
	users.put(t, User{Name: "twin", Password: "hunter2"})
	s, run := gate.NewSession(home), signedRun("app", "hunter2", 1000)
	if _, err := Verify(s, signedRun("app", "guess", 1)[0].fields, nil); err == nil || honoured(s, prove(s, run)) != "--------" {
		t.Fatalf("a connection that has proved nothing gets proofs: %v", err)
	}
	if _, err := Verify(s, run[0].fields, run[0].body); err != nil {
		t.Fatal(err)
	}
	return s, users
}

func TestOnlySoundRequestsOfTheProvedUserGetProofs(t *testing.T) {
	s, _ := provedSession(t)
	run := signedRun("app", "hunter2", 1000)
	if got := honoured(s, prove(s, run)); got != "++++++++" {
		t.Errorf("sound requests: %s", got)
	}
	run[0].body[999]++
	run[1] = signedRun("twin", "hunter2", 1000)[1]
	run[3].fields = append(run[3].fields, header("e", "1")...)
	run[4] = signedRun("app", "guess", 1000)[4]
	run[6].fields = run[6].fields[:len(run[6].fields)-1]
	if got := honoured(s, prove(s, run)); got != "--+--+-+" {
		t.Errorf("among unsound ones: %s", got)
	}
	if got := honoured(s, prove(s, signedRun("app", "hunter2", hmac8.MessageBytesMax-35))); got != "++++----" {
		t.Errorf("around the lanes' limit: %s", got)
	}
}

func TestAProofLapsesWithAChangeOfUser(t *testing.T) {
	run, twin := signedRun("app", "hunter2", 1000), signedRun("twin", "hunter2", 1)[0]
	for what, change := range map[string]func(*Session, *roster){
		"a new password":      func(_ *Session, users *roster) { users.put(t, User{Name: "app", Password: "changed"}) },
		"another user's turn": func(s *Session, _ *roster) { _, _ = Verify(s, twin.fields, twin.body) },
	} {
		s, users := provedSession(t)
		proofs := prove(s, run)
		if change(s, users); honoured(s, proofs) != "--------" {
			t.Errorf("proofs outlive %s", what)
		}
	}
	s, users := provedSession(t)
	users.put(t, User{Name: "app", Password: "hunter2", Disabled: true})
	if _, err := Verify(s, run[0].fields, run[0].body); !errors.Is(err, ErrUnauthenticated) || honoured(s, prove(s, run)) != "--------" {
		t.Errorf("a disabled user gets in: %v", err)
	}
}

func TestTheLastGrantIsOnlyForItsUserAndAction(t *testing.T) {
	gate, users := gateOf(t, "allow Pub Topic:a")
	users.put(t, User{Name: "twin", Password: "hunter2"})
	s := gate.NewSession(home)
	for _, user := range []string{"app", "twin"} {
		r := signedRun(user, "hunter2", 1)[0]
		if _, err := Verify(s, r.fields, r.body); err != nil || (s.May(Pub, Topic, []byte("a")) == nil) != (user == "app") {
			t.Errorf("%s, sending: %v", user, err)
		} else if s.May(Sub, Topic, []byte("a")) == nil || s.May(Pub, Group, []byte("a")) == nil || s.May(Pub, Topic, []byte("b")) == nil {
			t.Errorf("%s may do what no rule allows", user)
		}
	}
}
