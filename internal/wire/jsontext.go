package wire

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON's strings are read and written a word at a time. Subtracting n from every byte of a word sets the high bit of
// the first byte that is below n, and of none before it.
const (
	everyByte = 0x0101010101010101
	highBits  = 0x80 * everyByte
)

func marksOfQuotes(word uint64) uint64 {
	return (((word ^ '"'*everyByte) - everyByte) | ((word ^ '\\'*everyByte) - everyByte)) &^ word & highBits
}

func marksOfControls(word uint64) uint64 { return (word - ' '*everyByte) &^ word & highBits }

// plainEnd returns where the next quote or backslash is, or else the end of data.
func plainEnd(data []byte, at int) int {
	for ; at+8 <= len(data); at += 8 {
		if marks := marksOfQuotes(binary.LittleEndian.Uint64(data[at:])); marks != 0 {
			return at + bits.TrailingZeros64(marks)/8
		}
	}
	return shortEnd(data, at)
}

// shortEnd is plainEnd for a few bytes, where the processor guesses the end sooner than it could work it out.
func shortEnd(data []byte, at int) int {
	for at < len(data) && data[at] != '"' && data[at] != '\\' {
		at++
	}
	return at
}

// text returns the string whose opening quote was just read. Bytes other than escapes pass unchanged. No escape is
// shorter than what it stands for, so the result overwrites its own source and needs no buffer.
func (s *scanner) text() []byte {
	data, start := s.data, s.at
	read := plainEnd(data, start)
	for write := read; read < len(data); {
		if data[read] == '"' {
			s.at = read + 1
			return data[start:write:write]
		}
		r, size := decodeEscape(data[read:])
		if size == 0 {
			s.at = read
			s.fail("a bad escape")
			return nil
		}
		write += utf8.EncodeRune(data[write:], r)
		end := plainEnd(data, read+size)
		write, read = write+copy(data[write:], data[read+size:end]), end
	}
	s.fail("an unterminated string")
	return nil
}

var escapeLetters, escapeValues = []byte(`"\/bfnrt`), []byte("\"\\/\b\f\n\r\t")

// decodeEscape reads the escape at the start of b. Its size is 0 if it is malformed.
func decodeEscape(b []byte) (r rune, size int) {
	if len(b) >= 6 && string(b[:5]) == `\u000` && b[5]-'0' <= 9 { // as between a message's properties
		return rune(b[5] - '0'), 6
	}
	if r, ok := decodeHexEscape(b); ok {
		if !utf16.IsSurrogate(r) {
			return r, 6
		}
		low, _ := decodeHexEscape(b[6:])
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 12
		}
		return utf8.RuneError, 6
	}
	if len(b) >= 2 {
		if i := bytes.IndexByte(escapeLetters, b[1]); i >= 0 {
			return rune(escapeValues[i]), 2
		}
	}
	return 0, 0
}

func decodeHexEscape(b []byte) (r rune, ok bool) {
	if len(b) < 6 || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	for _, c := range b[2:6] {
		switch {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case (c|0x20)-'a' < 6:
			r = r<<4 | rune((c|0x20)-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}

// appendQuoted appends text as a JSON string, and one byte after it.
func appendQuoted(buf, text []byte, after byte) []byte {
	const hex = "0123456789abcdef"
	buf = append(buf, '"')
	for {
		buf = slices.Grow(buf, len(text))
		room, plain := buf[len(buf):][:len(text)], 0
		for ; plain+8 <= len(text); plain += 8 {
			word := binary.LittleEndian.Uint64(text[plain:])
			if marksOfQuotes(word)|marksOfControls(word) != 0 {
				break
			}
			binary.LittleEndian.PutUint64(room[plain:], word)
		}
		for ; plain < len(text) && text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\'; plain++ {
			room[plain] = text[plain]
		}
		if buf = buf[:len(buf)+plain]; plain == len(text) {
			return append(buf, '"', after)
		} else if c := text[plain]; c < ' ' {
			buf = append(buf, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			buf = append(buf, '\\', c)
		}
		text = text[plain+1:]
	}
}
