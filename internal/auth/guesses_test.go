package auth

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWrongSignaturesAreSlowedDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, _ := gateOf(t)
		call := func(s *Session, signature string) (time.Duration, error) {
			began := time.Now()
			_, err := s.VerifyCall("MQv2-HMAC-SHA1 Credential=app, Signature="+signature, "20260102T030405Z")
			return time.Since(began), err
		}
		want := func(who string, s *Session, wait time.Duration, admitted bool) {
			t.Helper()
			if took, err := call(s, ofDate); took != wait || (err == nil) != admitted {
				t.Errorf("%s waited %v, and got %v", who, took, err)
			}
		}
		settled, began := gate.NewSession(home), time.Now()
		want("the first client", settled, 0, true)
		for range guessesMax/2 + 10 { // each on a new connection, by both protocols
			_, _ = call(gate.NewSession(home), strings.Repeat("0", len(ofDate)))
			_, _ = Verify(gate.NewSession(home), header(FieldUser, "app", FieldSignature, ofSend), nil)
		}
		if took := time.Since(began); took != 20*guessPause {
			t.Errorf("20 guesses over the limit took %v", took)
		}
		want("a new client at that address", gate.NewSession(home), guessPause, true)

		for range 1000 { // as from many connections at once
			gate.guesses.turn(home, []byte("app"), false, time.Now())
		}
		want("a right guess in a full queue", gate.NewSession(home), 0, false)
		want("the first client", settled, 0, true)
		want("a client elsewhere", gate.NewSession(netip.MustParseAddr("192.0.2.77")), 0, true)
		time.Sleep(guessWaitMax + guessPause)
		want("a later client", gate.NewSession(home), 0, true)
	})
}

func TestGuessersTakeBoundedMemory(t *testing.T) {
	var g guesses
	now := time.Now()
	for i := range guessersMax + 1 {
		g.turn(netip.MustParseAddr(fmt.Sprintf("2001:db8:%x::1", i)), nil, false, now)
	}
	if len(g.failures) > guessersMax {
		t.Errorf("%d are remembered", len(g.failures))
	}
}
