package auth

import (
	"crypto/hmac"
	"encoding/base64"
	"sync"

	"github.com/varvemq/varve/internal/hmac8"
)

// RunMax is how many requests Prove takes at once.
const RunMax = hmac8.Lanes

var batches = sync.Pool{New: func() any { return new(hmac8.Batch) }}

// Proof says that a request bears a key's signature. The zero Proof says nothing.
type Proof struct{ key *Key }

// Prove checks the signatures of a run of classic requests together, where that is cheaper than Verify for each. It
// vouches only for the user that the session has proved already, and changes nothing. What it leaves without a
// proof may be sound all the same: Verify decides that, and counts the wrong guesses.
func Prove[F ~Field](s *Session, count int, request func(i int) (fields []F, body []byte)) (proofs [RunMax]Proof) {
	const usualTextBytes = 128
	var sizes [RunMax]int
	for i := range count {
		_, body := request(i)
		sizes[i] = usualTextBytes + len(body)
	}
	if !s.proved || !hmac8.Pays(sizes[:count]) {
		return proofs
	}
	k, batch := s.key, batches.Get().(*hmac8.Batch)
	defer batches.Put(batch)
	defer k.shrink()
	type claim struct {
		request   int
		signature []byte
	}
	claims := make([]claim, 0, RunMax)
	for i := range count {
		fields, body := request(i)
		sortFields(k, fields)
		text, name, signature := signedText(k, fields, FieldSignature)
		if size := len(text) + len(body); size <= hmac8.MessageBytesMax && string(name) == s.claimed.Name() {
			message := batch.Add(size)
			copy(message[copy(message, text):], body)
			claims = append(claims, claim{i, signature})
		}
	}
	if k.lanes == nil {
		k.lanes = hmac8.NewKey([]byte(s.claimed.user.Password))
	}
	for i, sum := range batch.Sum(k.lanes) {
		var want [encodedBytes]byte
		if base64.StdEncoding.Encode(want[:], sum[:]); hmac.Equal(want[:], claims[i].signature) {
			proofs[claims[i].request].key = k
		}
	}
	return proofs
}

// Honour returns the client of a request that has a proof, as Verify would. It returns nil, which leaves the request
// to Verify, if any user has changed since, or another has been claimed.
func (s *Session) Honour(p Proof) *Principal {
	if p.key == nil || p.key != s.key || s.claimed.Stale() || s.claimed.user.Disabled {
		return nil
	}
	return s.claimed
}
