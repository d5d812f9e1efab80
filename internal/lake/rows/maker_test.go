package rows

import (
	"bytes"
	"compress/zlib"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/varvemq/varve/internal/message"
)

func TestARowHasWhatAConsumerSees(t *testing.T) {
	m := message.Message{
		Topic: []byte("orders"), Queue: 1, Offset: 5, Body: []byte("b"), BornTime: math.MaxInt64, StoreTime: 3,
		Properties: message.Properties("z\x011\x02KEYS\x01 k1  k2\x02a\x01\xff\x02z\x012\x02empty\x01\x02TAGS\x01t\x02UNIQ_KEY\x01u\x02__SHARDINGKEY\x01s"),
	}
	r := new(Maker).Row(source, &m)
	if got, want := show(r), `{{broker-a 7 2} 1 5} 253402300799999000 3000 ["orders" "u" ["k1" "k2"] "t" "s" [{"a" "�"} {"z" "2"}] ""]b`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if got, want := r.Digest(), (Digest{0x31501a2ec2aee00c, 0xe896493d01cae34}); got != want {
		t.Errorf("the digest, which is stored, has changed to %#v", got)
	}
	replayed := m
	replayed.Properties = r.AppendProperties(nil)
	if again := new(Maker).Row(source, &replayed); again.Digest() != r.Digest() {
		t.Errorf("its properties, encoded again, give %s", show(again))
	}
}

func TestTheDigestCoversEveryField(t *testing.T) {
	seen := map[Digest]int{}
	for i, change := range []func(*Row){
		func(*Row) {}, func(r *Row) { r.Broker = "b" }, func(r *Row) { r.TopicID++ }, func(r *Row) { r.Epoch++ },
		func(r *Row) { r.Queue++ }, func(r *Row) { r.Offset++ }, func(r *Row) { r.Topic[0]++ }, func(r *Row) { r.MessageID[0]++ },
		func(r *Row) { r.Keys = [][]byte{[]byte("ab")} }, func(r *Row) { r.Tag = []byte{} }, func(r *Row) { r.ShardingKey = []byte{} },
		func(r *Row) { r.BornTime++ }, func(r *Row) { r.StoreTime++ }, func(r *Row) { r.Body[0]++ }, func(r *Row) { r.BodyError = []byte{} },
		func(r *Row) { r.Properties[0].Name[0]++ }, func(r *Row) { r.Properties[0].Value[0]++ },
	} {
		r := rowOf(0, "body", "KEYS", "a b", "p", "v")
		change(r)
		if other, ok := seen[r.Digest()]; ok {
			t.Errorf("changes %d and %d have one digest", other, i)
		}
		seen[r.Digest()] = i
	}
}

func TestBodiesAreInflatedOrKept(t *testing.T) {
	var maker Maker
	row := func(codec int32, stored []byte) *Row {
		return maker.Row(source, &message.Message{SysFlag: message.FlagCompressed | codec, Body: stored})
	}
	wantKept := func(codec int32, stored []byte, why string) {
		t.Helper()
		if r := row(codec, stored); !bytes.Equal(r.Body, stored) || !strings.Contains(string(r.BodyError), why) || r.SysFlag() != message.FlagCompressed|codec {
			t.Errorf("codec %#x: %d bytes, flag %#x and %q, want %q", codec, len(r.Body), r.SysFlag(), r.BodyError, why)
		}
	}
	for codec, open := range map[int32]func(io.Writer) io.WriteCloser{
		message.CodecZlib: func(w io.Writer) io.WriteCloser { return must(zlib.NewWriterLevel(w, 1)) },
		message.CodecLZ4:  func(w io.Writer) io.WriteCloser { return lz4.NewWriter(w) },
		message.CodecZstd: func(w io.Writer) io.WriteCloser { return must(zstd.NewWriter(w)) },
	} {
		compress := func(plain []byte) []byte {
			var stored bytes.Buffer
			w := open(&stored)
			must(w.Write(plain))
			must(0, w.Close())
			return stored.Bytes()
		}
		plain := bytes.Repeat([]byte("plain "), 9000)
		stored := compress(plain)
		wantKept(codec, []byte("not compressed at all"), "damaged")
		wantKept(codec, stored[:len(stored)/2], "damaged")
		wantKept(codec, compress(make([]byte, InflatedBytesMax+1)), "more than 16777216 bytes")
		if r := row(codec, stored); !bytes.Equal(r.Body, plain) || r.BodyError != nil || r.SysFlag() != 0 {
			t.Errorf("codec %#x: %d bytes and %q", codec, len(r.Body), r.BodyError)
		}
	}
	wantKept(0x700, []byte("x"), "unknown")
}
