package auth

import (
	"crypto/hmac"
	"crypto/sha1" // the protocol's choice, and sound inside an HMAC
	"hash"
	"net/netip"

	"github.com/varvemq/varve/internal/hmac8"
)

const (
	// grantsMax bounds the decisions that one connection remembers. Others are made again each time.
	grantsMax = 64
	// signatureBytes is the size of a signature before it is encoded.
	signatureBytes = sha1.Size
)

// Session checks one connection's requests. It keeps the last user's key and what that user was allowed, until any
// user changes, so a run of requests allocates nothing. It is not for concurrent use.
type Session struct {
	gate *Gate
	from netip.Addr

	claimed *Principal // whom the last request claimed to be
	proved  bool       // by any request since
	key     *Key
	granted map[grant]grant // each is its own key
	last    grant           // of granted, which spares a run of sends the map
}

// Key makes one user's signatures. It is not for concurrent use.
type Key struct {
	mac   hash.Hash
	lanes *hmac8.Key // nil until Prove needs it
	order []uint8    // of the fields being signed
	text  []byte     // their values
	sum   [signatureBytes]byte
}

// NewKey prepares a password for signing.
func NewKey(password Secret) *Key { return &Key{mac: hmac.New(sha1.New, []byte(password))} }

func (k *Key) sign(text, body []byte) []byte {
	k.mac.Reset()
	k.mac.Write(text)
	k.mac.Write(body)
	return k.mac.Sum(k.sum[:0])
}

type grant struct {
	actions Action
	kind    Kind
	name    string
}

// NewSession returns nil while the gate is off.
func (g *Gate) NewSession(from netip.Addr) *Session {
	if !g.On() {
		return nil
	}
	return &Session{gate: g, from: from, granted: map[grant]grant{}}
}

// Of reports whether the session is this gate's.
func (s *Session) Of(g *Gate) bool { return s != nil && s.gate == g }

// claim prepares to check the signature of a user, who need not exist.
func (s *Session) claim(name []byte) *Principal {
	if p := s.claimed; p != nil && p.version == s.gate.version() && p.Name() == string(name) {
		return p
	}
	p := s.gate.principal(string(name[:min(len(name), nameBytesMax+1)]), s.from)
	p.trusted = s.gate.trusts(p.user, p.from)
	var key Secret // an unknown user costs as much time as a known one
	if p.user != nil {
		key = p.user.Password
	}
	s.claimed, s.proved, s.key, s.last = p, false, NewKey(key), grant{}
	clear(s.granted)
	return p
}

// signs reports whether signature is the claimed user's of text and body.
func (s *Session) signs(signature, text, body []byte) bool {
	return hmac.Equal(signature, s.key.sign(text, body)) && s.claimed.user != nil
}

// Admit holds the client of the request last verified to a row's Who. Its Needs are for May.
func (s *Session) Admit(row Permission) error { return s.claimed.admit(row) }

// May is Principal.May for the client of the request last verified.
func (s *Session) May(actions Action, kind Kind, name []byte) error {
	if last := &s.last; last.actions == actions && last.kind == kind && last.name == string(name) && last.name != "" {
		return nil
	} else if known, ok := s.granted[grant{actions, kind, string(name)}]; ok {
		s.last = known
		return nil
	}
	err := s.claimed.May(actions, kind, string(name))
	if err == nil && len(s.granted) < grantsMax && len(name) <= resourceBytesMax {
		s.last = grant{actions, kind, string(name)}
		s.granted[s.last] = s.last
	}
	return err
}
