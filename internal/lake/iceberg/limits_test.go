package iceberg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/lake"
)

func wantCause(t *testing.T, what string, err error, cause string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("%s: got %v, want %q", what, err, cause)
	}
}

func TestManifestsAndTheirListsAreRefusedByTheirSize(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "large.avro")
	m := &metadata{place: lake.PlaceIn(blob.NewDir(disk.OS(), dir), "")}
	if err := errors.Join(os.WriteFile(name, nil, 0o600), os.Truncate(name, 64<<20+1), json.Unmarshal([]byte(`[{"spec-id":0}]`), &m.Specs),
		json.Unmarshal([]byte(`[{"schema-id":0}]`), &m.Schemas)); err != nil {
		t.Fatal(err)
	}
	_, err := m.manifests(t.Context(), &snapshot{ManifestList: m.place.URL + "/large.avro"})
	wantCause(t, "a list", err, "67108864")
	_, err = m.openManifest(t.Context(), manifest{URL: m.place.URL + "/large.avro", Size: 64<<20 + 1})
	wantCause(t, "a manifest", err, "67108864")
	if _, err = m.openManifest(t.Context(), manifest{URL: m.place.URL + "/absent.avro", Size: 64 << 20}); !errors.Is(err, blob.ErrNotFound) {
		t.Errorf("a manifest at the limit is not looked for: %v", err)
	}
}

func TestASnapshotHasAtMost100000Manifests(t *testing.T) {
	t.Parallel()
	all := make([]manifest, 100_001)
	_, err := encodeManifestList(new(snapshot), all)
	wantCause(t, "writing", err, "over 100000 manifests")

	list, err := newAvroFile(manifestListSchema(), object{})
	for i := 0; i < len(all) && err == nil; i++ {
		err = list.Encode(&all[i])
	}
	if err != nil {
		t.Fatal(err)
	}
	m := &metadata{place: lake.PlaceIn(blob.NewDir(disk.OS(), t.TempDir()), "")}
	data, err := list.finish()
	if err := errors.Join(err, m.place.Store.Put(t.Context(), "list.avro", data)); err != nil {
		t.Fatal(err)
	}
	read, err := m.manifests(t.Context(), &snapshot{ManifestList: m.place.URL + "/list.avro"})
	if wantCause(t, "reading", err, "over 100000 manifests"); len(read) != 100_000 {
		t.Errorf("it is refused after %d", len(read))
	}
}

// replying stands for the network. With nil it never answers.
type replying []byte

func (body replying) RoundTrip(r *http.Request) (*http.Response, error) {
	if body == nil {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, nil
}

func TestACatalogsReplyHas64MiBAndAMinute(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, err := NewCatalog(CatalogOptions{URL: "http://localhost"})
		if err != nil {
			t.Fatal(err)
		}
		ask := func(body replying) error {
			c.client.Transport = body
			return c.send(t.Context(), http.MethodGet, c.options.URL, "", "", nil, nil)
		}
		wantCause(t, "a large reply", ask(make(replying, 64<<20+1)), "over 67108864 bytes")
		began := time.Now()
		if err := ask(nil); err == nil || time.Since(began) != time.Minute {
			t.Errorf("a silent catalog gives %v after %v", err, time.Since(began))
		}
	})
}

func TestWhatCouldNotBeReadBackIsNotWritten(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes 64 MiB")
	}
	f := newFixture(t)
	_, err := f.Try(f.Load(), lake.Change{Marks: map[string]string{"long": strings.Repeat("x", 64<<20)}})
	wantCause(t, "metadata", err, "the limit is 67108864")
	f.WantFiles(f.Load(), 0)

	list, err := newAvroFile(manifestListSchema(), object{})
	if err != nil {
		t.Fatal(err)
	}
	list.data.Write(make([]byte, 64<<20))
	_, err = list.finish()
	wantCause(t, "a manifest", err, "the limit is 67108864")
}
