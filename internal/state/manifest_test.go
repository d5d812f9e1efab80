package state

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
)

// Pebble takes damage in its manifest's last block for a torn end, and opens without a word.
func TestNoFlippedByteOfTheManifestChangesTheState(t *testing.T) {
	h, sound := newHistory(1), simdisk.New(1)
	var want Digest
	for range 2 {
		s := openOn(t, sound, h.log)
		pin, err := s.db.NewIter(nil) // keeps the earlier tables on disk, as a slow compaction would
		must(t, err)
		for range 10 {
			_, err := s.Apply([]commitlog.Entry{h.next()})
			must(t, err)
		}
		must(t, s.Save())
		want = digestOf(t, s)
		sound = sound.AfterKill()
		must(t, errors.Join(pin.Close(), s.Close()))
	}
	names, err := sound.List("/store/state")
	must(t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "MANIFEST-") })
	manifest := "/store/state/" + names[len(names)-1]
	data, err := disk.ReadFile(sound, manifest)
	must(t, err)

	for at := 0; at < len(data); at += 7 {
		fsys := sound.AfterKill()
		file, err := fsys.Open(manifest)
		must(t, err)
		_, err = file.WriteAt([]byte{data[at] ^ 4}, int64(at))
		must(t, errors.Join(err, file.Close()))
		s, _, err := Open(Options{FS: fsys, Root: "/store", Group: 1, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) }})
		must(t, err)
		if tables, err := s.db.SSTables(); err != nil || len(slices.Concat(tables...)) > 0 && s.Progress().Applied == 0 {
			t.Errorf("with byte %d flipped the store has tables, and sees nothing in them (%v)", at, err)
		}
		_, err = s.Apply(h.log[s.Progress().Replayed:])
		must(t, errors.Join(err, s.Save()))
		must(t, s.db.Compact(t.Context(), []byte{0}, []byte{0xFF}, false))
		if got := digestOf(t, s); got != want {
			t.Errorf("with byte %d flipped the digest is %v, not %v", at, got, want)
		}
		must(t, s.Close())
	}
}

func TestAFlippedBitInPebblesOptionsCostsNothing(t *testing.T) {
	h, fsys := newHistory(1), simdisk.New(1)
	s := openOn(t, fsys, h.log)
	_, err := s.Apply([]commitlog.Entry{h.next()})
	must(t, err)
	names, err := fsys.List("/store/state")
	must(t, err)
	options := "/store/state/" + names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "OPTIONS-") })]
	data, err := disk.ReadFile(fsys, options)
	must(t, err)
	must(t, disk.WriteFileAtomic(fsys, options, []byte(strings.Replace(string(data), "Bytewise", "Bytewisu", 1))))
	want := digestOf(t, s)
	must(t, errors.Join(s.Checkpoint(), s.Close(), fsys.RemoveAll("/store/state")))
	s = openOn(t, fsys, h.log)
	if got := digestOf(t, s); got != want {
		t.Errorf("from the checkpoint the digest is %v, not %v", got, want)
	}
	must(t, s.Close())
}
