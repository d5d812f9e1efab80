package message

import (
	"bytes"
	"io"
	"maps"
	"net/netip"
	"strings"
	"testing"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

func FuzzProperties(f *testing.F) {
	f.Add("a\x01b\x02\x02c\x01\x02\x01d\x02a\x01e\x01f", "a", "new")
	f.Fuzz(func(t *testing.T, text, name, value string) {
		want := map[string]string{}
		for item := range strings.SplitSeq(text, "\x02") {
			if name, value, _ := strings.Cut(item, "\x01"); name != "" && value != "" {
				want[name] = value
			}
		}
		p := Properties(text)
		if name != "" && value != "" && ValidText(name+value) && len(text+name+value)+3 <= PropertiesBytesMax {
			p, want[name] = p.With(name, value), value
		}
		got := map[string]string{}
		for name := range p.All() {
			got[string(name)] = string(p.Get(string(name)))
		}
		if !maps.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func FuzzID(f *testing.F) {
	for _, host := range []string{"192.0.2.1:10911", "[2001:db8::1]:1"} {
		f.Add(string(AppendID(nil, netip.MustParseAddrPort(host), 1<<40)))
	}
	f.Fuzz(func(t *testing.T, id string) {
		if address, err := ParseID(id); err == nil {
			if again := string(AppendID(nil, netip.AddrPort{}, address)); !strings.EqualFold(again[len(again)-16:], id[len(id)-16:]) {
				t.Fatalf("%s gives the address of %s", id, again)
			}
		}
	})
}

func FuzzInflate(f *testing.F) {
	for codec, open := range map[int32]func(io.Writer) io.WriteCloser{
		CodecZlib: func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		CodecLZ4:  func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		CodecZstd: func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z },
	} {
		var packed bytes.Buffer
		w := open(&packed)
		_, _ = w.Write(bytes.Repeat([]byte("varve "), 50))
		_ = w.Close() // a buffer takes everything
		f.Add(packed.Bytes(), codec)
	}
	f.Fuzz(func(t *testing.T, body []byte, sysFlag int32) {
		plain, err := Inflate(body, sysFlag, 1<<16)
		if fresh, errFresh := new(Inflater).Inflate(body, sysFlag, 1<<16); (err == nil) != (errFresh == nil) || !bytes.Equal(plain, fresh) {
			t.Fatalf("used decoders give %d bytes and %v, and new ones %d and %v", len(plain), err, len(fresh), errFresh)
		} else if err != nil || len(plain) == 0 {
			return
		} else if again, err := Inflate(body, sysFlag, len(plain)); err != nil || !bytes.Equal(again, plain) {
			t.Fatalf("with just enough room it gives %d of %d bytes, and %v", len(again), len(plain), err)
		} else if _, err := Inflate(body, sysFlag, len(plain)-1); err == nil {
			t.Fatal("it passes its limit")
		}
	})
}
