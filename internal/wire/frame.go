// Package wire carries RocketMQ's classic "remoting" protocol: its frames, a server that moves them
// within fixed memory, and a small pipelining client. It knows nothing of what a request means.
//
// A frame, with big-endian integers:
//
//	+------------+----------+---------------+--------+------+
//	| length (4) | kind (1) | header size(3)| header | body |
//	+------------+----------+---------------+--------+------+
//
// length counts every byte after itself. kind is the header's Encoding.
package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/auth"
)

// Limits of a header.
const (
	// HeaderBytesMax bounds a request's header. It fits 32 KiB of message properties even if JSON
	// spends six bytes on each.
	HeaderBytesMax = 256 << 10
	// FieldsMax bounds the fields of one header. A send, the widest request, has about twenty.
	FieldsMax = 64
	// depthMax bounds the nesting of values under JSON keys that we skip.
	depthMax = 16
)

// Version is the protocol level that we report, that of RocketMQ 5.3.3.
const Version = 479

// VersionName is what RocketMQ calls Version.
const VersionName = "V5_3_3"

// prefixBytes is the size of what precedes the header.
const prefixBytes = 8

// ErrGarbled marks bytes that are not a frame. Nothing after them can be trusted.
var ErrGarbled = errors.New("garbled frame")

// Encoding is the form of a frame's header.
type Encoding uint8

// The header encodings.
const (
	JSON   Encoding = 0
	Binary Encoding = 1
)

// Bits of a frame's flag.
const (
	FlagResponse = 1
	FlagOneway   = 2
)

// Field is one named value of a header. Values are text, even when they hold numbers.
type Field struct{ Name, Value []byte }

// Frame is a decoded request or response. Its slices alias the bytes that it was decoded from.
type Frame struct {
	Encoding Encoding
	Language Language
	Code     int32
	Version  int32
	Opaque   int32
	Flag     int32
	Remark   []byte
	Fields   []Field
	Body     []byte
	// Proof is for Conn.Preview to set.
	Proof auth.Proof

	timing Ticket // see Conn.stamp
}

// IsResponse reports whether the frame answers a request.
func (f *Frame) IsResponse() bool { return f.Flag&FlagResponse != 0 }

// IsOneway reports whether the sender wants no reply.
func (f *Frame) IsOneway() bool { return f.Flag&FlagOneway != 0 }

// Field returns the last field with that name.
func (f *Frame) Field(name string) (value []byte, ok bool) {
	for i := len(f.Fields) - 1; i >= 0; i-- {
		if string(f.Fields[i].Name) == name {
			return f.Fields[i].Value, true
		}
	}
	return nil, false
}

// Size returns the memory that a Clone takes, erring on the high side.
func (f *Frame) Size() int {
	const frameOverhead, fieldOverhead = 256, 48
	size := frameOverhead + len(f.Remark) + len(f.Body)
	for _, field := range f.Fields {
		size += fieldOverhead + len(field.Name) + len(field.Value)
	}
	return size
}

// Clone returns a copy that shares no memory with f.
func (f *Frame) Clone() *Frame {
	clone := *f
	clone.Remark, clone.Body = bytes.Clone(f.Remark), bytes.Clone(f.Body)
	clone.Fields = make([]Field, len(f.Fields))
	for i, field := range f.Fields {
		clone.Fields[i] = Field{bytes.Clone(field.Name), bytes.Clone(field.Value)}
	}
	return &clone
}

// Decode fills f from data, which is exactly one frame. It allocates nothing once f.Fields has grown
// to fit. JSON strings are unescaped where they lie, so data cannot be decoded twice.
func (f *Frame) Decode(data []byte) error {
	if len(data) < prefixBytes {
		return fmt.Errorf("%w: only %d bytes", ErrGarbled, len(data))
	}
	p, err := parsePrefix(data)
	if err != nil {
		return err
	}
	if p.frameBytes() != len(data) {
		return fmt.Errorf("%w: it declares %d bytes and has %d", ErrGarbled, p.frameBytes(), len(data))
	}
	return f.decode(p, data)
}

// decode parses the header in data. Whatever follows the header becomes the body.
func (f *Frame) decode(p prefix, data []byte) error {
	end := prefixBytes + p.headerBytes
	*f = Frame{Encoding: p.encoding, Language: LanguageOther, Fields: f.Fields[:0], Body: data[end:]}
	if p.encoding == Binary {
		return f.decodeBinary(data[prefixBytes:end])
	}
	return f.decodeJSON(data[prefixBytes:end])
}

// release drops every reference to the decoded bytes, and keeps the room for fields.
func (f *Frame) release() {
	clear(f.Fields[:cap(f.Fields)])
	*f = Frame{Fields: f.Fields[:0]}
}

func (f *Frame) addField(name, value []byte) error {
	if len(f.Fields) == FieldsMax {
		return fmt.Errorf("%w: more than %d header fields", ErrGarbled, FieldsMax)
	}
	f.Fields = append(f.Fields, Field{})
	field := &f.Fields[len(f.Fields)-1] // building it on the stack and copying it stalls the processor
	field.Name, field.Value = name, value
	return nil
}

// prefix is what a frame's first eight bytes say.
type prefix struct {
	encoding    Encoding
	headerBytes int
	bodyBytes   int
}

func (p prefix) frameBytes() int { return prefixBytes + p.headerBytes + p.bodyBytes }

func parsePrefix(data []byte) (prefix, error) {
	length := int(int32(binary.BigEndian.Uint32(data)))
	p := prefix{encoding: Encoding(data[4]), headerBytes: int(binary.BigEndian.Uint32(data[4:]) & 0xFFFFFF)}
	p.bodyBytes = length - 4 - p.headerBytes
	switch {
	case data[0] == 0x16 && data[1] == 0x03 && p.encoding > Binary:
		return p, fmt.Errorf("%w: it looks like a TLS handshake, in the middle of plain text", ErrGarbled)
	case p.encoding > Binary:
		return p, fmt.Errorf("%w: unknown header encoding %d", ErrGarbled, p.encoding)
	case length < 4 || p.bodyBytes < 0:
		return p, fmt.Errorf("%w: a length of %d cannot hold a header of %d bytes", ErrGarbled, length, p.headerBytes)
	}
	return p, nil
}

// ParseInt reads a field that holds a decimal 64-bit integer, without allocating.
func ParseInt(text []byte) (n int64, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 19 {
		return 0, false
	}
	var u uint64
	for _, c := range text {
		if c-'0' > 9 {
			return 0, false
		}
		u = u*10 + uint64(c-'0')
	}
	if negative {
		return -int64(u), u <= 1<<63
	}
	return int64(u), u < 1<<63
}
