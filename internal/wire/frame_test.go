package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// javaSend is a header in the shape that the Java client writes.
const javaSend = `{"code":310,"extFields":{"a":"group","b":"orders","c":"TBW102","d":"4","e":"3","f":"0","g":"1766646000000",` +
	`"h":"0","i":"UNIQ_KEY\u00017F00000100002A9F0000000000000001\u0002WAIT\u0001true\u0002TAGS\u0001paid","j":"0","k":"false",` +
	`"m":"false","n":"broker-a"},"flag":0,"language":"JAVA","opaque":17,"serializeTypeCurrentRPC":"JSON","version":479}`

func rawFrame(encoding Encoding, header, body string) []byte {
	data := binary.BigEndian.AppendUint32(nil, uint32(4+len(header)+len(body)))
	data = binary.BigEndian.AppendUint32(data, uint32(encoding)<<24|uint32(len(header)))
	return append(append(data, header...), body...)
}

func decode(t *testing.T, data []byte) *Frame {
	t.Helper()
	var f Frame
	if err := f.Decode(data); err != nil {
		t.Fatal(err)
	}
	return &f
}

func TestJSONHeadersAreReadLeniently(t *testing.T) {
	for header, want := range map[string]map[string]string{
		`{"code":7}`:                  {},
		`{"code":"7","remark":null}`:  {},
		`{"code":7,"extFields":null}`: {},
		" {\n\"code\" : 7 ,\t\"extFields\" : { \"a\" : \"b\" } }\r\n":       {"a": "b"},
		`{"code":7,"new":[{"x":[1,"]}",null]},{}],"extFields":{"a":""}}`:    {"a": ""},
		`{"code":7,"extFields":{"n":-12,"yes":true,"none":null}}`:           {"n": "-12", "yes": "true"},
		`{"code":7,"extFields":{"p":"K\u0001v\u0002\"\\\/\n\u00e9\u8BA2"}}`: {"p": "K\x01v\x02\"\\/\né订"},
		`{"code":7,"extFields":{"pair":"\ud83d\ude00","lone":"\ud83dx"}}`:   {"pair": "😀", "lone": "\uFFFDx"},
		"{\"code\":7,\"extFields\":{\"raw\":\"K\x01\xff订\"}}":               {"raw": "K\x01\xff订"},
	} {
		got := decode(t, rawFrame(JSON, header, "body")).Copy()
		if got.Code != 7 || string(got.Body) != "body" || !maps.Equal(got.Fields, want) {
			t.Errorf("%s: got %+v, want fields %q", header, got, want)
		}
	}
}

func TestBinaryHeaderHasTheDocumentedLayout(t *testing.T) {
	const header = "\x01\x36" + "\x00" + "\x01\xdf" + "\x00\x00\x00\x09" + "\x00\x00\x00\x02" + "\x00\x00\x00\x02hi" +
		"\x00\x00\x00\x09" + "\x00\x01b" + "\x00\x00\x00\x0242"
	b := Begin(nil, Head{Encoding: Binary, Code: 310, Opaque: 9, Flag: FlagOneway, Remark: "hi"})
	b.Int("b", 42)
	if got, want := b.End(0), rawFrame(Binary, header, ""); !bytes.Equal(got, want) {
		t.Fatalf("got  %x\nwant %x", got, want)
	}
	f := decode(t, rawFrame(Binary, header, ""))
	if value, _ := f.Field("b"); f.Code != 310 || f.Version != 479 || f.Opaque != 9 || !f.IsOneway() || string(value) != "42" {
		t.Fatalf("decoded %+v", f)
	}
}

func TestGarbledFramesAreRefusedWithTheCause(t *testing.T) {
	wide := map[string]string{}
	for i := range FieldsMax + 1 {
		wide[strconv.Itoa(i)] = "x"
	}
	fixed := strings.Repeat("\x00", 13)
	for i, c := range []struct {
		data []byte
		want string
	}{
		{[]byte{0, 0, 0}, "only 3 bytes"},
		{[]byte("GET / HTTP/1.1\r\n"), "unknown header encoding"},
		{[]byte("\x16\x03\x01\x02\x10\x01\x00\x01"), "TLS"},
		{[]byte("\xff\xff\xff\xff\x00\x00\x00\x00"), "a length of -1"},
		{[]byte("\x00\x00\x00\x04\x00\x00\x00\x09"), "cannot hold a header"},
		{rawFrame(JSON, `{}`, "body")[:11], "declares 14 bytes"},
		{rawFrame(JSON, ``, ""), "no opening brace"},
		{rawFrame(JSON, `{"code":1`, ""), "missing comma"},
		{rawFrame(JSON, `{"code":1}x`, ""), "after the closing brace"},
		{rawFrame(JSON, `{"code":2147483648}`, ""), "32-bit"},
		{rawFrame(JSON, `{"remark":"a\u12"}`, ""), "bad escape"},
		{rawFrame(JSON, `{"remark":"a\n`, ""), "unterminated"},
		{rawFrame(JSON, `{"extFields":{"a":{}}}`, ""), "not a string"},
		{rawFrame(JSON, `{"x":`+strings.Repeat("[", 10000), ""), "nested too deeply"},
		{rawFrame(Binary, fixed, ""), "past its end"},
		{rawFrame(Binary, fixed+"\xff\xff\xff\xff\x00\x00\x00\x00", ""), "past its end"},
		{rawFrame(Binary, fixed+"\x00\x00\x00\x00\x00\x00\x00\x03\x00\x05a", ""), "past its end"},
		{Request{Fields: wide}.Append(nil, 1, 0), "more than 64 header fields"},
		{Request{Fields: wide, Encoding: Binary}.Append(nil, 1, 0), "more than 64 header fields"},
	} {
		if err := new(Frame).Decode(c.data); !errors.Is(err, ErrGarbled) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("case %d: got %v, want %q", i, err, c.want)
		}
	}
}

func TestTheLargestPropertiesFitAHeader(t *testing.T) {
	frame := Request{Fields: map[string]string{"i": strings.Repeat("\x01", math.MaxInt16)}}.Append(nil, 1, 0)
	if spare := HeaderBytesMax - len(frame); spare < 4096 {
		t.Fatalf("only %d bytes are left for the other fields", spare)
	}
}

func TestCodecAllocatesNothing(t *testing.T) {
	asBinary := Request{Encoding: Binary, Fields: decode(t, rawFrame(JSON, javaSend, "")).Copy().Fields}.Append(nil, 1, 0)
	for _, original := range [][]byte{rawFrame(JSON, javaSend, "body"), asBinary} {
		var f Frame
		data, reply := bytes.Clone(original), make([]byte, 0, 1024)
		allocations := testing.AllocsPerRun(100, func() {
			copy(data, original)
			if err := f.Decode(data); err != nil {
				t.Fatal(err)
			}
			b := Begin(reply, f.Ticket().head(Success, "FOUND"))
			b.Int("queueOffset", math.MinInt64)
			b.Bytes("echo", f.Fields[0].Value)
			b.End(0)
		})
		if allocations != 0 {
			t.Errorf("encoding %d: %v allocations", f.Encoding, allocations)
		}
	}
}

func FuzzParseInt(f *testing.F) {
	for _, seed := range []string{"", "-", "0", "-0", "1x", "9223372036854775807", "9223372036854775808",
		"-9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := ParseInt([]byte(text))
		want, err := strconv.ParseInt(text, 10, 64)
		if (ok && (err != nil || got != want)) || (!ok && text == strconv.FormatInt(want, 10)) {
			t.Fatalf("%q: got %d, %v; strconv has %d, %v", text, got, ok, want, err)
		}
	})
}

// FuzzFrame checks that no bytes cause a panic, and that what decodes survives both encodings.
func FuzzFrame(f *testing.F) {
	f.Add(rawFrame(JSON, javaSend, "body"))
	f.Add(Request{Code: 11, Encoding: Binary, Fields: map[string]string{"topic": "t\x00\"\xff"}}.Append(nil, -5, 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first Frame
		if err := first.Decode(bytes.Clone(data)); err != nil {
			if !errors.Is(err, ErrGarbled) {
				t.Fatalf("unmarked error %v", err)
			}
			return
		}
		for _, encoding := range []Encoding{JSON, Binary} {
			head := Head{Encoding: encoding, Code: widenCode(int32(int16(first.Code))), Opaque: first.Opaque, Flag: first.Flag, Remark: string(first.Remark)}
			b := Begin(nil, head)
			for _, field := range first.Fields {
				if len(field.Name) > math.MaxInt16 {
					return // only JSON can hold it
				}
				b.Bytes(string(field.Name), field.Value)
			}
			second := decode(t, append(b.End(len(first.Body)), first.Body...))
			got := Head{second.Encoding, second.Code, second.Opaque, second.Flag, string(second.Remark)}
			if got != head || !bytes.Equal(second.Body, first.Body) || fmt.Sprint(second.Fields) != fmt.Sprint(first.Fields) {
				t.Fatalf("%+v came back as %+v", first, second)
			}
		}
	})
}

// FuzzJSONFields holds the hand-written parser and writer to encoding/json.
func FuzzJSONFields(f *testing.F) {
	f.Add(`{"i":"A\u0001b\u0002","\u0061":"\ud83d\ude00\ud83d\u0041\udc00\b\f\/"}`)
	f.Add(` { "n" : -1.5E+3 , "t" : true , "订单" : "" } `)
	f.Add(`null`)
	f.Fuzz(func(t *testing.T, text string) {
		want, ok := standardFields(text)
		if !ok {
			return
		}
		got := decode(t, rawFrame(JSON, `{"unknown":`+text+`,"extFields":`+text+`}`, "")).Copy().Fields
		if !maps.Equal(got, want) {
			t.Fatalf("read %q, and encoding/json read %q", got, want)
		}
		var written struct{ ExtFields map[string]string }
		err := json.Unmarshal(Request{Fields: want}.Append(nil, 1, 0)[prefixBytes:], &written)
		if err != nil || !maps.Equal(written.ExtFields, want) {
			t.Fatalf("wrote %q, and encoding/json read %q, %v", want, written.ExtFields, err)
		}
	})
}

// standardFields reads a flat object with encoding/json. It reports false for any other text.
func standardFields(text string) (map[string]string, bool) {
	var object map[string]json.RawMessage
	if !utf8.ValidString(text) || json.Unmarshal([]byte(text), &object) != nil {
		return nil, false
	}
	fields := map[string]string{}
	tokens := json.NewDecoder(strings.NewReader(text))
	tokens.UseNumber()
	_, _ = tokens.Token() // the text is valid, so no token fails
	for count := 1; tokens.More(); count++ {
		name, _ := tokens.Token()
		value, _ := tokens.Token()
		if _, nested := value.(json.Delim); nested || count > FieldsMax {
			return nil, false
		}
		if value != nil {
			fields[fmt.Sprint(name)] = fmt.Sprint(value)
		}
	}
	return fields, true
}

func BenchmarkDecodeSend(b *testing.B) {
	original := rawFrame(JSON, javaSend, "")
	data := bytes.Clone(original)
	var f Frame
	for b.Loop() {
		copy(data, original)
		if err := f.Decode(data); err != nil {
			b.Fatal(err)
		}
	}
}

func TestGatherJoinsOnlyPiecesThatAdjoin(t *testing.T) {
	block, other := []byte("abcdefgh"), []byte("xy")
	var g Gather
	g.Add(0, Success, "", nil, [][]byte{block[0:2], block[2:4], {}, block[5:6:6], block[6:7], other})
	if got := fmt.Sprintf("%s", g.parts[1:]); got != "[abcd  f g xy]" {
		t.Errorf("the pieces are %s", got)
	}
}

func BenchmarkEncodeReceipt(b *testing.B) {
	buf, id := make([]byte, 0, 1024), []byte("7F00000100002A9F0000000000012345")
	for b.Loop() {
		reply := Begin(buf, Ticket(123456789).head(Success, ""))
		reply.Bytes("msgId", id)
		reply.Int("queueId", 3)
		reply.Int("queueOffset", 123456)
		reply.Bytes("transactionId", id)
		reply.String("MSG_REGION", "DefaultRegion")
		reply.String("TRACE_ON", "true")
		reply.End(0)
	}
}
