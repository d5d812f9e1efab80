package limits

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/certs/certstest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/delta"
	"github.com/varvemq/varve/internal/lake/iceberg"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node"
)

func TestFiles(t *testing.T)            { runProbes(t, fileProbes) }
func TestCompressedBodies(t *testing.T) { runProbes(t, inflationProbes) }

const refused = "refused"

func outcome(err error) string {
	if err != nil {
		return refused + " " + err.Error()
	}
	return "ok"
}

func errOf[T any](_ T, err error) error { return err }

// file has the text, and then a hole up to size, which takes no disk.
func (s *server) file(dir, name, text string, size int) string {
	name = filepath.Join(dir, name)
	ok(s.t, os.MkdirAll(filepath.Dir(name), 0o755))
	ok(s.t, os.WriteFile(name, []byte(text), 0o600))
	ok(s.t, os.Truncate(name, int64(max(size, len(text)))))
	return name
}

func (s *server) settings(text string, size int) request {
	name := s.file(s.t.TempDir(), "broker.conf", text, size)
	return func() string {
		_, _, err := config.Load(config.Sources{File: name})
		return outcome(err)
	}
}

func (s *server) acl(files, bytesEach int, text func(account string) string) request {
	dir := s.t.TempDir()
	for i := range files {
		s.file(dir, fmt.Sprint(i, ".yml"), text(fmt.Sprintf("accounts: [{accessKey: u%d, secretKey: s}]\n#", i)), bytesEach)
	}
	return func() string { return outcome(errOf(auth.OpenFile(dir))) }
}

func certFile(f *certs.Files) *string  { return &f.Cert }
func keyFile(f *certs.Files) *string   { return &f.Key }
func trustFile(f *certs.Files) *string { return &f.Trust }

func (s *server) tlsFile(which func(*certs.Files) *string, padding string, size int) request {
	files := certstest.NewAuthority(s.t).Issue()
	text, err := os.ReadFile(*which(&files))
	ok(s.t, err)
	*which(&files) = s.file(s.t.TempDir(), "padded.pem", string(text)+strings.Repeat(padding, size-len(text)), size)
	return func() string {
		return outcome(errOf(certs.Open(certs.Settings{Server: files}, slog.New(slog.DiscardHandler))))
	}
}

func (s *server) table(open func(lake.Place) lake.Table, name, text string, size int) request {
	dir := s.t.TempDir()
	s.file(dir, "t/"+name, text, size)
	return func() string {
		return outcome(errOf(open(lake.PlaceIn(blob.NewDir(disk.OS(), dir), "t")).Load(s.t.Context())))
	}
}

func asIceberg(p lake.Place) lake.Table { return iceberg.Open(p, lake.PublishIfAbsent(p.Store)) }
func asDelta(p lake.Place) lake.Table   { return delta.Open(p, lake.PublishIfAbsent(p.Store)) }

func (s *server) manifests(fsys disk.FS, dir string) request {
	return func() string {
		found, err := node.Manifests(s.t.Context(), node.Options{Config: s.Config, FS: fsys}, config.Place{URL: "file://" + dir})
		if err == nil && len(found) > 0 {
			err = found[0].Err
		}
		return outcome(err)
	}
}

const (
	rowSettings = "limits.md: A file of settings"
	rowACL      = "limits.md: ACL files"
	rowTLSFile  = "limits.md: A certificate, key or trust file"
	rowIceberg  = "limits.md: Iceberg's metadata file, manifest, manifest list or catalog reply"
)

func same(text string) string { return text }

var fileProbes = []probe{
	{row: rowSettings, what: "settings", limit: mib, refusal: refused, cause: "1MiB", bytes: 2 * mib,
		input: func(s *server, n int) request { return s.settings(padded("#", n), n) }},
	{row: rowSettings, what: "a gigabyte of settings", limit: 1 << 30, refusal: refused, cause: "1MiB", atLimit: onlyPast, bytes: 2 * mib,
		input: func(s *server, n int) request { return s.settings("", n) }},
	{row: rowSettings, what: "lines of settings", limit: 2000, refusal: refused, cause: "2000",
		input: func(s *server, n int) request { return s.settings(strings.Repeat("maxGroups=1\n", n), 0) }},
	{row: rowSettings, what: "a value", limit: 4096, refusal: refused, cause: "4096",
		input: func(s *server, n int) request { return s.settings("replicaSecret="+letters(n), 0) }},
	{row: rowACL, what: "ACL files", limit: 256, refusal: refused, cause: "256",
		input: func(s *server, n int) request { return s.acl(n, 0, same) }},
	{row: rowACL, what: "bytes of ACL files", limit: 4 * mib, refusal: refused, cause: "4 MiB", bytes: 14 * mib,
		input: func(s *server, n int) request {
			return s.acl(1, n, func(text string) string { return padded(text, n) })
		}},
	{row: rowACL, what: "a gigabyte of ACL", limit: 1 << 30, refusal: refused, cause: "4 MiB", atLimit: onlyPast, bytes: 14 * mib,
		input: func(s *server, n int) request { return s.acl(1, n, same) }},
	{row: rowUsers, what: "accounts", limit: 10_000, refusal: refused, cause: "over 10000 accounts", bytes: 36 * mib,
		input: func(s *server, n int) request {
			return s.acl(1, 0, func(string) string { return "accounts: [" + list(n, "{accessKey: u%d, secretKey: s}") + "]" })
		}},
	{row: rowTLSFile, what: "certificate", limit: mib, refusal: refused, cause: "1048576", bytes: 2 * mib,
		input: func(s *server, n int) request { return s.tlsFile(certFile, "\n", n) }},
	{row: rowTLSFile, what: "a gigabyte of certificate", limit: 1 << 30, refusal: refused, cause: "1048576", atLimit: onlyPast, bytes: 2 * mib,
		input: func(s *server, n int) request { return s.tlsFile(certFile, "", n) }},
	{row: rowTLSFile, what: "key", limit: mib, refusal: refused, cause: "1048576", bytes: 2 * mib,
		input: func(s *server, n int) request { return s.tlsFile(keyFile, "\n", n) }},
	{row: rowTLSFile, what: "trust", limit: mib, refusal: refused, cause: "1048576", bytes: 2 * mib,
		input: func(s *server, n int) request { return s.tlsFile(trustFile, "\n", n) }},
	{row: rowIceberg, what: "Iceberg's metadata", limit: 64 * mib, refusal: refused, cause: "67108864", atLimit: onlyPast,
		input: func(s *server, n int) request { return s.table(asIceberg, "metadata/v1.metadata.json", "", n) }},
	{row: rowIceberg, what: "Iceberg's types", limit: 100, refusal: refused, cause: "100 deep", atLimit: onlyPast,
		input: func(s *server, n int) request {
			nested := strings.Repeat(`{"type":"list","element":`, n) + `"int"` + strings.Repeat("}", n)
			return s.table(asIceberg, "metadata/v1.metadata.json", `{"format-version":2,"schemas":[{"fields":[{"type":`+nested+`}]}]}`, 0)
		}},
	{row: "limits.md: A commit or checkpoint of Delta's", what: "Delta's commit", limit: 128 * mib, refusal: refused, cause: "134217728", atLimit: onlyPast,
		input: func(s *server, n int) request { return s.table(asDelta, "_delta_log/00000000000000000000.json", "", n) }},
	{row: "limits.md: A commit or checkpoint of Delta's", what: "Delta's checkpoint", limit: 128 * mib, refusal: refused, cause: "134217728", atLimit: onlyPast,
		input: func(s *server, n int) request {
			return s.table(asDelta, "_delta_log/00000000000000000000.checkpoint.parquet", "", n)
		}},
	{row: "limits.md: A manifest", what: "manifest's head", limit: 128 * mib, refusal: refused, cause: "134217728", atLimit: onlyPast,
		input: func(s *server, n int) request {
			dir := s.t.TempDir()
			s.file(dir, "home/manifests/0-1-0000000000000001-0000000000000001.manifest", "", n)
			return s.manifests(disk.OS(), dir)
		}},
	{row: "limits.md: Directories that a restore looks into", what: "homes", limit: 10_000, refusal: refused, cause: "10000", bytes: 12 * mib,
		input: func(s *server, n int) request {
			d := simdisk.New(1)
			for i := range n {
				ok(s.t, disk.MakeDir(d, fmt.Sprint("/tier/", i)))
			}
			return s.manifests(d, "/tier")
		}},
}

// zeros is a message whose body inflates to n of them. Its codec is 1 for LZ4, 2 for zstd, or 3 for zlib.
func zeros(codec int32, n int) *message.Message {
	var packed bytes.Buffer
	var w io.WriteCloser = lz4.NewWriter(&packed)
	switch codec {
	case 2:
		w, _ = zstd.NewWriter(&packed, zstd.WithEncoderLevel(zstd.SpeedFastest)) // the level exists
	case 3:
		w, _ = zlib.NewWriterLevel(&packed, 1)
	}
	_, _ = w.Write(make([]byte, n))
	_ = w.Close() // a buffer takes everything
	return &message.Message{SysFlag: message.FlagCompressed | codec<<8, Body: packed.Bytes()}
}

// zstdBomb is a frame with the given header, and 4 GiB of zeros in blocks of 4 bytes.
func zstdBomb(header string) *message.Message {
	return &message.Message{SysFlag: message.FlagCompressed | 2<<8, Body: []byte("\x28\xb5\x2f\xfd" + header + strings.Repeat("\x02\x00\x10\x00", 1<<15))}
}

func shown(m *message.Message) request {
	return func() string {
		if why := admin.NewMessage(m, admin.InflatedBytesMax(256*kib)).BodyError; why != "" {
			return refused + " " + why
		}
		return "ok"
	}
}

func archived(m *message.Message) request {
	return func() string {
		if why := new(rows.Maker).Row(rows.Source{}, m).BodyError; why != nil {
			return refused + " " + string(why)
		}
		return "ok"
	}
}

const (
	rowShown    = "commands.md: Inflated body"
	rowArchived = "limits.md: A body, once decompressed"
	// These are zstd's headers: a window of 1 MiB; one of 1 GiB; and 4 GiB of content in one piece.
	smallWindow, hugeWindow, hugeContent = "\x00\x50", "\x00\xa0", "\xe0\x00\x00\x00\x00\x01\x00\x00\x00"
)

var inflationProbes = []probe{
	{row: rowShown, what: "LZ4", limit: mib, refusal: refused, cause: "more than", bytes: 12 * mib,
		input: func(_ *server, n int) request { return shown(zeros(1, n)) }},
	{row: rowShown, what: "zstd", limit: mib, refusal: refused, cause: "more than", bytes: 12 * mib,
		input: func(_ *server, n int) request { return shown(zeros(2, n)) }},
	{row: rowShown, what: "zlib", limit: mib, refusal: refused, cause: "more than", bytes: 2 * mib,
		input: func(_ *server, n int) request { return shown(zeros(3, n)) }},
	{row: "grpc.md: A classic body that is decompressed", what: "gigabytes", refusal: refused, cause: "more than", atLimit: onlyPast, bytes: 5 * mib,
		input: func(*server, int) request { return shown(zstdBomb(smallWindow)) }},
	{row: rowShown, what: "claimed window", refusal: refused, atLimit: onlyPast, input: func(*server, int) request { return shown(zstdBomb(hugeWindow)) }},
	{row: rowShown, what: "claimed content", refusal: refused, atLimit: onlyPast, input: func(*server, int) request { return shown(zstdBomb(hugeContent)) }},
	{row: rowArchived, what: "archived", limit: 16 * mib, refusal: refused, cause: "more than", bytes: 56 * mib,
		input: func(_ *server, n int) request { return archived(zeros(1, n)) }},
	{row: rowArchived, what: "archived gigabytes", refusal: refused, cause: "more than", atLimit: onlyPast, bytes: 56 * mib,
		input: func(*server, int) request { return archived(zstdBomb(smallWindow)) }},
	{row: rowArchived, what: "archived claimed window", refusal: refused, atLimit: onlyPast, input: func(*server, int) request { return archived(zstdBomb(hugeWindow)) }},
	{row: rowArchived, what: "archived claimed content", refusal: refused, atLimit: onlyPast, input: func(*server, int) request { return archived(zstdBomb(hugeContent)) }},
}
