package wire

import "github.com/varvemq/varve/internal/auth"

// Signer signs requests. It is not for concurrent use.
type Signer struct {
	key    *auth.Key
	user   Field
	copied []byte
	frame  Frame
}

// NewSigner returns nil, which signs nothing, for credentials without a name.
func NewSigner(user auth.Credentials) *Signer {
	if user.Name == "" {
		return nil
	}
	return &Signer{key: auth.NewKey(user.Password), user: Field{[]byte(auth.FieldUser), []byte(user.Name)}}
}

// Sign signs the one frame, made by a Builder, that buf holds from start on. One that is over a header's limits is
// left for the server to refuse.
func (s *Signer) Sign(buf []byte, start int) []byte {
	if s == nil || len(buf) == start {
		return buf
	}
	f := &s.frame
	s.copied = append(s.copied[:0], buf[start:]...)
	if f.Decode(s.copied) != nil {
		return buf
	}
	b := resume(buf[:len(buf)-len(f.Body)], start, f)
	f.Fields = append(f.Fields, s.user)
	b.Bytes(auth.FieldUser, s.user.Value)
	b.Bytes(auth.FieldSignature, auth.Sign(s.key, f.Fields, f.Body))
	return append(b.End(len(f.Body)), f.Body...)
}

// SignAs has the client sign its later requests as a user, or not at all if the name is empty.
func (c *Client) SignAs(user auth.Credentials) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.signer = NewSigner(user)
}
