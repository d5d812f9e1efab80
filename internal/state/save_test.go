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

func TestACheckpointThatMeetsADamagedManifestCondemnsTheIndex(t *testing.T) {
	for offset := range int64(12) { // the first record's header, and its first byte
		fsys, h := simdisk.New(1), newHistory(1)
		must(t, disk.MakeDir(fsys, "/store"))
		s, _, err := Open(Options{FS: fsys, Root: "/store", Group: 1, Logger: slog.New(slog.DiscardHandler), Fail: func(error) {}})
		must(t, err)
		h.next()
		_, err = s.Apply(h.log)
		must(t, errors.Join(err, s.Save()))
		names, err := fsys.List("/store/state")
		must(t, err)
		file, err := fsys.Open("/store/state/" + names[slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "MANIFEST") })])
		must(t, err)
		_, err = file.WriteAt([]byte{0xEE}, offset)
		must(t, errors.Join(err, file.Close()))
		if err := s.Checkpoint(); !errors.Is(err, ErrDamaged) {
			t.Errorf("with byte %d damaged: %v", offset, err)
		}
		must(t, s.Close())
		s = openOn(t, fsys, h.log)
		h.compare(t, s)
		must(t, s.Close())
	}
}

func TestSavesAndSearchesBesideApplyChangeNothing(t *testing.T) {
	fsys, h := simdisk.New(1), newHistory(3)
	s := openOn(t, fsys, nil)
	applied, saved := make(chan struct{}, 1), make(chan error)
	go func() {
		var err error
		for range applied {
			err = errors.Join(err, s.Save(), s.searchHash(KeySearch{To: Never}, soughtHashes[0], func(Candidate) bool { return true }))
		}
		saved <- err
	}()
	for range 100 {
		_, err := s.Apply([]commitlog.Entry{h.next()})
		must(t, err)
		select {
		case applied <- struct{}{}:
		default:
		}
	}
	fsys = fsys.AfterPowerLoss()
	close(applied)
	must(t, <-saved)
	want := digestOf(t, s)
	must(t, s.Close())
	s = openOn(t, fsys, h.log)
	defer s.Close()
	if h.compare(t, s); digestOf(t, s) != want {
		t.Errorf("the digest is %v after the power cut, and was %v", digestOf(t, s), want)
	}
}

// Each checkpoint copies the manifest, so one that grew with every save would make them ever dearer.
func TestTheManifestDoesNotGrowWithUptime(t *testing.T) {
	fsys, h := simdisk.New(1), newHistory(1)
	s := openOn(t, fsys, nil)
	manifests := map[string]bool{}
	for saves := 0; len(manifests) < 3; saves++ {
		if saves == 1000 {
			t.Fatalf("%d saves have used only %v", saves, manifests)
		}
		_, err := s.Apply([]commitlog.Entry{h.next()})
		must(t, errors.Join(err, s.Save()))
		names, err := fsys.List("/store/state")
		must(t, err)
		for _, name := range names {
			if strings.HasPrefix(name, "MANIFEST") {
				manifests[name] = true
			}
		}
	}
	_, err := s.Apply([]commitlog.Entry{h.next()})
	must(t, errors.Join(err, s.Checkpoint()))
	fsys = fsys.AfterPowerLoss()
	must(t, s.Close())
	s = openOn(t, fsys, h.log)
	defer s.Close()
	h.compare(t, s)
}
