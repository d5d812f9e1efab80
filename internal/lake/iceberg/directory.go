package iceberg

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

const (
	hintFile = metadataDir + "/version-hint.text"
	// versionsKept is how many metadata files are never deleted, counting back from the newest.
	versionsKept = 20
)

// directory keeps a table's metadata as numbered files, of which the highest counts. The hint that names it is
// for other engines: a late write can set it back, so Varve lists the files.
type directory struct {
	place   lake.Place
	publish lake.Publish
}

// manifestDir is apart from the metadata files, so that finding the newest of those is one short listing.
func (directory) manifestDir() string { return metadataDir + "/manifests" }

// shelf is what the metadata directory holds.
type shelf struct {
	versions   []version // oldest first
	catalogued bool      // there are metadata files with the names that a catalog gives
	hintSummed bool      // Hadoop has put a checksum beside the hint
}

type version struct {
	number int64
	name   string
}

func (s shelf) newest() version {
	if len(s.versions) == 0 {
		return version{}
	}
	return s.versions[len(s.versions)-1]
}

func (d directory) list(ctx context.Context) (shelf, error) { return d.listBy(ctx, blob.Store.ListAll) }

func (d directory) listBy(ctx context.Context, list func(blob.Store, context.Context, string, func(blob.Info) error) error) (s shelf, err error) {
	err = list(d.place.Store, ctx, d.place.Path(metadataDir), func(info blob.Info) error {
		base := path.Base(info.Name)
		stem, suffix, _ := strings.Cut(base, ".")
		digits, numbered := strings.CutPrefix(stem, "v")
		number, err := strconv.ParseInt(digits, 10, 62)
		switch {
		case suffix != "metadata.json" && suffix != "gz.metadata.json" && suffix != "metadata.json.gz":
			s.hintSummed = s.hintSummed || base == path.Base(checksumOf(hintFile))
		case numbered && err == nil && number > 0:
			s.versions = append(s.versions, version{number, metadataDir + "/" + base})
		default:
			s.catalogued = true
		}
		return nil
	})
	slices.SortFunc(s.versions, func(a, b version) int { return cmp.Compare(a.number, b.number) })
	return s, err
}

// checksumOf names the file in which Hadoop keeps the checksum of a local one.
func checksumOf(name string) string { return path.Dir(name) + "/." + path.Base(name) + ".crc" }

func (d directory) load(ctx context.Context) (*metadata, error) {
	s, err := d.listBy(ctx, blob.Store.List) // which makes a killed writer's commit durable, before anything rests on it
	if err != nil || len(s.versions) == 0 {
		return nil, err
	}
	newest := s.newest()
	text, err := blob.ReadAll(ctx, d.place.Store, d.place.Path(newest.name), fileBytesMax)
	if err != nil {
		return nil, err
	}
	var m *metadata
	if text, err = gunzip(text); err == nil {
		m, err = parseMetadata(text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use %s/%s: %w", d.place.URL, newest.name, err)
	}
	if name, _ := d.place.Relative(m.url("x")); name != "x" {
		return nil, fmt.Errorf("the table in %s was made in %.300q, and names its files by that path: use it there", d.place.URL, m.Location)
	}
	m.place, m.version, m.file = d.place, newest.number, newest.name
	return m, nil
}

// gunzip returns what is not compressed as it is.
func gunzip(data []byte) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return readBounded(reader)
}

func readBounded(from io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(from, fileBytesMax+1))
	if len(data) > fileBytesMax {
		return nil, fmt.Errorf("it has over %d bytes", fileBytesMax)
	}
	return data, err
}

func (d directory) begin(ctx context.Context, _ lake.Layout) (*metadata, error) {
	s, err := d.list(ctx)
	if err == nil && s.catalogued && len(s.versions) == 0 {
		err = fmt.Errorf("%s holds a table that a catalog keeps: use that catalog, or choose another place", d.place.URL)
	}
	return blank(d.place), cmp.Or(err, refuseDelta(ctx, d.place))
}

// swap lists before and after it publishes, since the name of a version that Tidy has deleted is free again.
func (d directory) swap(ctx context.Context, base *metadata, change update) (*metadata, error) {
	m := change.apply(base)
	m.version = base.version + 1
	m.file = fmt.Sprintf("%s/v%d.metadata.json", metadataDir, m.version)
	if !base.staged {
		earlier := m.MetadataLog[max(0, len(m.MetadataLog)-(versionsKept-2)):]
		m.MetadataLog = append(copyList(earlier), metadataLogEntry{base.UpdatedMillis, base.url(base.file)})
	}
	text, err := json.Marshal(m.members())
	if err != nil {
		return nil, err
	}
	if len(text) > fileBytesMax {
		return nil, fmt.Errorf("the table's metadata would have %d bytes, and the limit is %d: keep fewer snapshots", len(text), fileBytesMax)
	}
	s, err := d.list(ctx)
	if err != nil {
		return nil, err
	}
	if newest := s.newest().number; newest != base.version {
		return nil, fmt.Errorf("%w: it is at version %d, not %d", lake.ErrConflict, newest, base.version)
	}
	if err := d.publish(ctx, d.place.Path(m.file), text); err != nil {
		return nil, err
	}
	if s, err = d.list(ctx); err != nil {
		return nil, err
	}
	if s.newest().number-m.version >= versionsKept {
		return nil, fmt.Errorf("the table went on to version %d while %d was being published", s.newest().number, m.version)
	}
	_ = d.hint(ctx, s) // the commit stands; the next one mends the hint, or Tidy does and reports a failure
	return m, nil
}

func (d directory) hint(ctx context.Context, s shelf) error {
	if s.hintSummed {
		if err := d.place.Store.Delete(ctx, d.place.Path(checksumOf(hintFile))); err != nil {
			return err
		}
	}
	return d.place.Store.Replace(ctx, d.place.Path(hintFile), strconv.AppendInt(nil, s.newest().number, 10))
}

func (d directory) tidy(ctx context.Context) (deleted int, err error) {
	s, err := d.list(ctx)
	if err != nil || len(s.versions) == 0 {
		return 0, err
	}
	if text, err := blob.ReadAll(ctx, d.place.Store, d.place.Path(hintFile), 20); err != nil || string(text) != fmt.Sprint(s.newest().number) {
		if err := d.hint(ctx, s); err != nil {
			return 0, err
		}
	}
	for _, old := range s.versions {
		if s.newest().number-old.number < versionsKept {
			break
		}
		if err := d.place.Store.Delete(ctx, d.place.Path(old.name)); err != nil {
			return deleted, err
		}
		deleted++
	}
	return deleted, nil
}
