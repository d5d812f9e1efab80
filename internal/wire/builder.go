package wire

import (
	"encoding/binary"
	"strconv"
)

// Head is the fixed part of a header to be written.
type Head struct {
	Encoding Encoding
	Code     int32
	Opaque   int32
	Flag     int32
	Remark   string
}

// Builder appends one frame's header to a buffer. It allocates only if the buffer must grow.
//
//	b := wire.Begin(buf, head)
//	b.Int("offset", 7)
//	buf = append(b.End(len(body)), body...)
type Builder struct {
	buf      []byte
	start    int // where the frame begins
	fieldsAt int // where its first field begins
	encoding Encoding
}

// Begin starts a frame at the end of buf.
func Begin(buf []byte, h Head) Builder {
	start := len(buf)
	buf = append(buf, make([]byte, prefixBytes)...)
	// We say JAVA, as a RocketMQ broker does: it is the one name that every client's parser knows.
	if h.Encoding == Binary {
		buf = binary.BigEndian.AppendUint16(buf, uint16(h.Code))
		buf = append(buf, byte(LanguageJava))
		buf = binary.BigEndian.AppendUint16(buf, Version)
		buf = binary.BigEndian.AppendUint32(buf, uint32(h.Opaque))
		buf = binary.BigEndian.AppendUint32(buf, uint32(h.Flag))
		buf = binary.BigEndian.AppendUint32(buf, uint32(len(h.Remark)))
		buf = append(buf, h.Remark...)
		buf = append(buf, 0, 0, 0, 0)
	} else {
		buf = strconv.AppendInt(append(buf, `{"code":`...), int64(h.Code), 10)
		buf = strconv.AppendInt(append(buf, `,"flag":`...), int64(h.Flag), 10)
		buf = strconv.AppendInt(append(buf, `,"opaque":`...), int64(h.Opaque), 10)
		buf = append(append(buf, jsonIdentity...), ',')
		if h.Remark != "" {
			buf = appendQuoted(append(buf, `"remark":`...), []byte(h.Remark), ',')
		}
		buf = append(buf, `"extFields":{`...)
	}
	return Builder{buf: buf, start: start, fieldsAt: len(buf), encoding: h.Encoding}
}

var jsonIdentity = `,"language":"JAVA","version":` + strconv.Itoa(Version)

// resume takes up again a frame that a Builder has ended. f is what it decodes to, and buf ends with its header.
func resume(buf []byte, start int, f *Frame) Builder {
	const binaryFixedBytes = 21
	b := Builder{buf: buf, start: start, fieldsAt: start + prefixBytes + binaryFixedBytes + len(f.Remark), encoding: f.Encoding}
	if f.Encoding == JSON {
		if b.buf, b.fieldsAt = buf[:len(buf)-len("}}")], 0; len(f.Fields) > 0 {
			b.buf = append(b.buf, ',')
		}
	}
	return b
}

// String adds a field.
func (b *Builder) String(name, value string) { b.Bytes(name, []byte(value)) }

// Int adds a field that holds a number.
func (b *Builder) Int(name string, value int64) {
	var digits [20]byte
	b.Bytes(name, strconv.AppendInt(digits[:0], value, 10))
}

// Bytes adds a field whose text is in a slice.
func (b *Builder) Bytes(name string, value []byte) {
	buf := b.buf
	if b.encoding == Binary {
		buf = append(binary.BigEndian.AppendUint16(buf, uint16(len(name))), name...)
		b.buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(value))), value...)
		return
	}
	b.buf = appendQuoted(appendQuoted(buf, []byte(name), ':'), value, ',')
}

// End completes the header and returns the buffer. Exactly bodyBytes must follow it on the connection.
func (b *Builder) End(bodyBytes int) []byte {
	if b.encoding == Binary {
		binary.BigEndian.PutUint32(b.buf[b.fieldsAt-4:], uint32(len(b.buf)-b.fieldsAt))
	} else {
		b.buf = append(b.buf[:max(len(b.buf)-1, b.fieldsAt)], "}}"...) // without the last field's comma
	}
	headerBytes := len(b.buf) - b.start - prefixBytes
	binary.BigEndian.PutUint32(b.buf[b.start:], uint32(4+headerBytes+bodyBytes))
	binary.BigEndian.PutUint32(b.buf[b.start+4:], uint32(b.encoding)<<24|uint32(headerBytes))
	return b.buf
}
