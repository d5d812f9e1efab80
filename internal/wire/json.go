package wire

import "fmt"

// decodeJSON parses a header such as
//
//	{"code":310,"language":"JAVA","version":479,"opaque":7,"flag":0,"extFields":{"b":"orders"}}
//
// It is written by hand because it runs once per message, and encoding/json would cost more than
// storing the message does. A null is an absent value, and numbers and strings stand in for each other.
func (f *Frame) decodeJSON(header []byte) error {
	s := scanner{data: header}
	for more := s.open('{', '}'); more; more = s.next('}') {
		switch key := s.key(); string(key) {
		case "code":
			s.int32(&f.Code)
		case "version":
			s.int32(&f.Version)
		case "opaque":
			s.int32(&f.Opaque)
		case "flag":
			s.int32(&f.Flag)
		case "language":
			if name, ok := s.scalar(); ok {
				f.Language = parseLanguage(name)
			}
		case "remark":
			f.Remark, _ = s.scalar()
		case "extFields":
			if err := f.decodeJSONFields(&s); err != nil {
				return err
			}
		default:
			s.skip(depthMax)
		}
	}
	if s.peek(); s.at < len(s.data) {
		s.fail("bytes after the closing brace")
	}
	if s.problem != "" {
		return fmt.Errorf("%w: JSON header has %s at byte %d", ErrGarbled, s.problem, s.problemAt)
	}
	return nil
}

func (f *Frame) decodeJSONFields(s *scanner) error {
	if s.peek() == 'n' {
		s.scalar()
		return nil
	}
	for more := s.open('{', '}'); more; more = s.next('}') {
		f.takePlainFields(s)
		name := s.key()
		if value, ok := s.scalar(); ok {
			if err := f.addField(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// takePlainFields is a short cut through what most of a header is: "name":"value", with no space or escape.
func (f *Frame) takePlainFields(s *scanner) {
	data, at, fields := s.data, s.at, f.Fields
	for len(fields) < min(cap(fields), FieldsMax) && at < len(data) && data[at] == '"' {
		nameEnd := shortEnd(data, at+1)
		start := nameEnd + len(`":"`)
		if start > len(data) || string(data[nameEnd:start]) != `":"` {
			break
		}
		end := start + 1
		if end >= len(data) || data[end] != '"' || data[start] == '"' || data[start] == '\\' { // most have one digit
			end = plainEnd(data, start)
		}
		if end+2 > len(data) || string(data[end:end+2]) != `",` {
			break
		}
		fields = fields[:len(fields)+1]
		field := &fields[len(fields)-1]
		field.Name, field.Value, at = data[at+1:nameEnd:nameEnd], data[start:end:end], end+2
	}
	s.at, f.Fields = at, fields
}

// scanner walks JSON text. After its first problem it stands at the end, so every loop stops.
type scanner struct {
	data      []byte
	at        int
	problem   string
	problemAt int
}

func (s *scanner) fail(problem string) {
	if s.problem == "" {
		s.problem, s.problemAt = problem, s.at
	}
	s.at = len(s.data)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t') {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

// open enters an object or array, and reports whether it has a first element.
func (s *scanner) open(opening, closing byte) bool {
	if !s.accept(opening) {
		s.fail("no opening brace")
		return false
	}
	return !s.accept(closing)
}

// next steps past an element, and reports whether another follows.
func (s *scanner) next(closing byte) bool {
	if s.accept(',') {
		return true
	}
	if !s.accept(closing) {
		s.fail("a missing comma or closing bracket")
	}
	return false
}

func (s *scanner) key() []byte {
	if data, at := s.data, s.at; at < len(data) && data[at] == '"' {
		if end := shortEnd(data, at+1); end+2 <= len(data) && string(data[end:end+2]) == `":` {
			s.at = end + 2
			return data[at+1 : end : end]
		}
	}
	if !s.accept('"') {
		s.fail("a missing key")
		return nil
	}
	key := s.text()
	if !s.accept(':') {
		s.fail("a missing colon")
	}
	return key
}

// scalar returns the text of a string, number or boolean. It reports false for null.
func (s *scanner) scalar() ([]byte, bool) {
	if s.accept('"') {
		return s.text(), true
	}
	start := s.at
	for s.at < len(s.data) && isLiteralByte(s.data[s.at]) {
		s.at++
	}
	word := s.data[start:s.at:s.at]
	switch {
	case string(word) == "null":
		return nil, false
	case string(word) == "true" || string(word) == "false":
	case len(word) == 0 || (word[0] != '-' && word[0]-'0' > 9):
		s.fail("a value that is not a string, number or boolean")
		return nil, false
	}
	return word, true
}

func isLiteralByte(c byte) bool {
	return c-'0' <= 9 || c-'a' < 26 || c == '-' || c == '+' || c == '.' || c == 'E'
}

func (s *scanner) int32(into *int32) {
	const digitsThatFit = 9
	data, end, short := s.data, s.at, int32(0)
	for ; end < min(len(data), s.at+digitsThatFit) && data[end]-'0' <= 9; end++ {
		short = short*10 + int32(data[end]-'0')
	}
	if end > s.at && end < len(data) && data[end] == ',' {
		s.at, *into = end, short
		return
	}
	text, ok := s.scalar()
	if !ok {
		return
	}
	n, ok := ParseInt(text)
	if !ok || n != int64(int32(n)) {
		s.fail("a value that is not a 32-bit integer")
	}
	*into = int32(n)
}

func (s *scanner) skip(depth int) {
	c := s.peek()
	switch {
	case c != '{' && c != '[':
		s.scalar()
	case depth == 0:
		s.fail("values nested too deeply")
	case c == '{':
		for more := s.open('{', '}'); more; more = s.next('}') {
			s.key()
			s.skip(depth - 1)
		}
	default:
		for more := s.open('[', ']'); more; more = s.next(']') {
			s.skip(depth - 1)
		}
	}
}
