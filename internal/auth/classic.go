package auth

import (
	"bytes"
	"encoding/base64"
)

// A classic request is signed over the values of its header's fields, in the order of their names, and then its body.
const (
	FieldUser      = "AccessKey"
	FieldSignature = "Signature"

	fieldToken     = "SecurityToken"     // the Go client sends it unsigned
	fieldUniqueKey = "_UNIQUE_KEY_QUERY" // so does Java before 4.9.4

	textBytesKeptMax = 4 << 10
	encodedBytes     = (signatureBytes + 2) / 3 * 4 // of a signature in base64
)

// Field is one field of a classic request's header.
type Field = struct{ Name, Value []byte }

// Verify authenticates a classic request, which has at most 256 fields.
func Verify[F ~Field](s *Session, fields []F, body []byte) (*Principal, error) {
	var name, encoded []byte
	doubtful := false
	for i := range fields {
		switch f := Field(fields[i]); string(f.Name) {
		case FieldUser:
			name = f.Value
		case FieldSignature:
			encoded = f.Value
		case fieldToken, fieldUniqueKey:
			doubtful = true
		}
	}
	p := s.claim(name)
	var room [signatureBytes + 1]byte
	switch {
	case p.trusted:
		return p, nil
	case len(name) == 0:
		return nil, errUnsigned
	case len(encoded) != encodedBytes:
		return nil, errWrong
	}
	size, _ := base64.StdEncoding.Decode(room[:], encoded) // what is cut short does not match
	sortFields(s.key, fields)
	signsWithout := func(field string) bool {
		text, _, _ := signedText(s.key, fields, field)
		return s.signs(room[:size], text, body)
	}
	ok := signsWithout(FieldSignature) || doubtful && (signsWithout(fieldToken) || signsWithout(fieldUniqueKey))
	s.key.shrink()
	return s.verdict(name, ok)
}

// sortFields leaves in k.order the last field of each name, by name. Java's binary header has most of them twice.
func sortFields[F ~Field](k *Key, fields []F) {
	if isOrderOf(k.order, fields) {
		return
	}
	order := k.order[:0]
	for i := range fields {
		name, at, before := Field(fields[i]).Name, len(order), -1
		for ; at > 0; at-- {
			if before = compareNames(name, Field(fields[order[at-1]]).Name); before >= 0 {
				break
			}
		}
		if before == 0 {
			order[at-1] = uint8(i)
			continue
		}
		order = append(order, 0)
		copy(order[at+1:], order[at:])
		order[at] = uint8(i)
	}
	k.order = order
}

// isOrderOf reports whether the last request's order also sorts these fields, as it does while a client repeats itself.
func isOrderOf[F ~Field](order []uint8, fields []F) bool {
	if len(order) != len(fields) {
		return false
	}
	var before []byte
	for i, at := range order {
		if int(at) >= len(fields) {
			return false
		}
		name := Field(fields[at]).Name
		if plainlyAfter := len(before) > 0 && len(name) > 0 && before[0] < name[0]; !plainlyAfter && i > 0 && bytes.Compare(before, name) >= 0 {
			return false
		}
		before = name
	}
	return true
}

// compareNames is bytes.Compare, but quicker where the first letters differ, as they mostly do.
func compareNames(a, b []byte) int {
	if len(a) > 0 && len(b) > 0 && a[0] != b[0] {
		return int(a[0]) - int(b[0])
	}
	return bytes.Compare(a, b)
}

// signedText also returns the request's FieldUser and FieldSignature.
func signedText[F ~Field](k *Key, fields []F, without string) (text, user, signature []byte) {
	text = k.text[:0]
	for _, i := range k.order {
		name, value := Field(fields[i]).Name, Field(fields[i]).Value
		if string(name) == FieldUser {
			user = value
		}
		switch {
		case string(name) == FieldSignature:
			signature = value
		case string(name) == without:
		case len(value) == 1: // as many are; it spares a call
			text = append(text, value[0])
		default:
			text = append(text, value...)
		}
	}
	k.text = text
	return text, user, signature
}

// shrink keeps one large header from pinning memory for the life of a connection.
func (k *Key) shrink() {
	if cap(k.text) > textBytesKeptMax {
		k.text = nil
	}
}

// Sign returns the FieldSignature of a request. It is valid until the key is next used.
func Sign[F ~Field](k *Key, fields []F, body []byte) []byte {
	sortFields(k, fields)
	text, _, _ := signedText(k, fields, FieldSignature)
	sum := k.sign(text, body)
	k.text = base64.StdEncoding.AppendEncode(k.text[:0], sum)
	return k.text
}
