package laketest

import (
	"bytes"
	"flag"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

var flipStride = flag.Int("flip-stride", 499, "Damage flips one of each so many bits of a table's metadata; 1 flips them all")

// Damage checks that no flipped bit in a table's metadata makes upkeep delete a file that the table had.
// Besides a sample of all bits, it flips one in each word, wherever that stands.
func Damage(t *testing.T, open func(lake.Place, lake.Publish) lake.Table, words ...string) {
	const dir = "a/table"
	in := func(store blob.Store) *Subject {
		return &Subject{T: t, Table: open(lake.PlaceIn(store, dir), lake.PublishIfAbsent(store))}
	}
	// No flipped bit makes one of these names of another. The first two are summed up by upkeep, and the last is not.
	sound := in(NewStore())
	sound.Commit(lake.Change{Layout: Layout(), Add: sound.Store(11)})
	sound.Commit(lake.Change{Add: sound.Store(22)})
	sound.Tidy(time.Hour, time.Hour)
	sound.Commit(lake.Change{Add: sound.Store(44)})
	files := contentsOf(sound, dir)

	for name, data := range files {
		for bit := 0; bit < 8*len(data) && !strings.HasPrefix(name, dir+"/"+lake.DataDir); bit++ {
			sampled := bit%*flipStride == 0 && !testing.Short()
			if !sampled && (bit%8 != 1 || !beginsWithAny(data[bit/8:], words)) {
				continue
			}
			store, flipped := NewStore(), bytes.Clone(data)
			flipped[bit/8] ^= 1 << (bit % 8)
			for other, content := range files {
				if other == name {
					content = flipped
				}
				sound.Want(store.Put(t.Context(), other, content), nil)
			}
			if lost := lostInUpkeep(in(store), 11, 22, 44); lost != nil {
				t.Errorf("%v were deleted after bit %d of byte %d of %s was flipped, in %q", lost, bit%8, bit/8, name, data[max(bit/8-12, 0):min(bit/8+12, len(data))])
			}
		}
	}
}

func beginsWithAny(data []byte, words []string) bool {
	for _, word := range words {
		if bytes.HasPrefix(data, []byte(word)) {
			return true
		}
	}
	return false
}

func contentsOf(s *Subject, dir string) map[string][]byte {
	store, all := s.Table.Place().Store, map[string][]byte{}
	s.Want(blob.Walk(s.Context(), store, dir, func(info blob.Info) (err error) {
		all[info.Name], err = blob.ReadAll(s.Context(), store, info.Name, 1<<20)
		return err
	}), nil)
	return all
}

// lostInUpkeep also commits, since a later state may hide the damage of an earlier one. Any step may refuse the table.
func lostInUpkeep(s *Subject, numbers ...int) (lost []int) {
	ctx, place := s.Context(), s.Table.Place()
	upkeep := lake.Upkeep{Now: time.Now().AddDate(0, 1, 0), SnapshotsKept: time.Hour, OrphanAge: time.Hour}
	_, _ = s.Table.Tidy(ctx, upkeep)
	if base, err := s.Table.Load(ctx); err == nil {
		_, _ = s.Try(base, lake.Change{Add: s.Store(88)})
	}
	for range 2 {
		_, _ = s.Table.Tidy(ctx, upkeep)
	}
	for _, n := range numbers {
		if _, err := place.Store.Stat(ctx, place.Path(File(n).Name)); err != nil {
			lost = append(lost, n)
		}
	}
	return lost
}
