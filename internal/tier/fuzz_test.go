package tier

import (
	"bytes"
	"path"
	"strings"
	"testing"
)

func FuzzManifest(f *testing.F) {
	seed, _ := (&Manifest{Version: manifestVersion, ID: ManifestID{Epoch: 1, Index: 2, Group: 3, Token: 4}, Broker: "a", Parts: []checkedFile{{5, 6}}}).encode()
	text, _, _ := bytes.Cut(seed, []byte("\n"))
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		_, _ = decodeManifest(text)
		m, err := decodeManifest(append(bytes.Clone(text), checksumLine(text)...)) // so that the decoder itself is reached
		if err != nil {
			return
		}
		encoded, err := m.encode()
		if err != nil { // a time that JSON reads and cannot write
			return
		} else if again, err := decodeManifest(encoded); err != nil || again.ID != m.ID || again.Bytes() != m.Bytes() || !again.Time.Equal(m.Time) {
			t.Fatalf("%+v comes back as %+v, %v", m, again, err)
		}
	})
}

// What passes for the store's own file may be deleted, so it must be a name that the store could have given.
func FuzzFileNames(f *testing.F) {
	f.Add(ManifestID{Epoch: 1, Index: 2, Group: 3, Token: 4}.numbered("home", 1, partSuffix))
	f.Add(ColdName(0xabc))
	f.Add(ColdName(0xabc) + ".tmp")
	f.Fuzz(func(t *testing.T, name string) {
		if id, suffix, ours := parseManifestFile(name); ours && id.String()+suffix != path.Base(name) && suffix != "." {
			t.Fatalf("it is taken for %s%s", id, suffix)
		}
		if id, ours := parseName(name); ours && !strings.HasPrefix(name, ColdName(id)) {
			t.Fatalf("it is taken for %s", ColdName(id))
		}
	})
}
