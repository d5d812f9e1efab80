package laketest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/lake"
)

// Contract checks what lake.Table promises, on a simulated disk. Tables that open gives for one place are the same table.
func Contract(t *testing.T, open func(place lake.Place, publish lake.Publish) lake.Table) {
	ContractIn(t, func(*testing.T) blob.Store { return NewStore() }, open)
}

// ContractIn is Contract in the stores that newStore gives, which must be empty and able to Create.
func ContractIn(t *testing.T, newStore func(*testing.T) blob.Store, open func(lake.Place, lake.Publish) lake.Table) {
	for _, clause := range []struct {
		name  string
		check func(*trial)
	}{
		{"a commit reads back", readsBack},
		{"marks are set and removed", marks},
		{"files are removed", removes},
		{"a stale commit changes nothing", staleCommits},
		{"racing writers lose nothing", races},
		{"the layout evolves", evolves},
		{"a commit is whole whichever request fails", failures},
		{"tidy deletes only what nothing needs", tidies},
		{"a table that lacks a file keeps its orphans", lacks},
		{"a writer that slept through a tidy is refused", sleepers},
	} {
		t.Run(clause.name, func(t *testing.T) {
			store := blobtest.Wrap(newStore(t))
			s := &trial{store: store, open: func() lake.Table { return open(lake.PlaceIn(store, "a/table"), lake.PublishIfAbsent(store)) }}
			s.Subject = Subject{T: t, Table: s.open()}
			clause.check(s)
		})
	}
}

type trial struct {
	Subject
	store *blobtest.Faulty
	open  func() lake.Table
}

// reopen forgets whatever the table has cached.
func (s *trial) reopen() lake.Snapshot {
	s.Helper()
	s.Table = s.open()
	return s.Load()
}

func mark(n int) map[string]string { return map[string]string{"next": strconv.Itoa(n)} }

func (s *trial) wantLayout(of lake.Snapshot, want *lake.Layout) {
	s.Helper()
	if !reflect.DeepEqual(of.Layout, *want) {
		s.Fatalf("the layout is\n%+v, want\n%+v", of.Layout, *want)
	}
}

func readsBack(s *trial) {
	none := s.Load()
	if s.WantFiles(none); none.Created || s.Tidy(0, 0) != (lake.Tidied{}) {
		s.Fatal("there is a table already")
	}
	if _, err := s.Try(none, lake.Change{Marks: mark(1)}); err == nil {
		s.Fatal("a table was made without a layout")
	}
	first := s.Commit(lake.Change{Layout: Layout(), Add: s.Store(0, 1), Marks: mark(2)})
	second, err := s.Try(first, lake.Change{Add: s.Store(2)})
	s.Want(err, nil)
	s.WantFiles(first, 0, 1)
	for _, got := range []lake.Snapshot{second, s.reopen()} {
		if !got.Created || got.Version != second.Version || got.Version <= first.Version {
			s.Fatalf("version %d follows %d, and reads back as %d", second.Version, first.Version, got.Version)
		}
		s.wantLayout(got, Layout())
		s.WantMarks(got, mark(2))
		s.WantFiles(got, 0, 1, 2)
		for n, file := range s.Files(got) {
			slices.SortFunc(file.Stats, func(a, b lake.Stats) int { return a.Field - b.Field })
			if !reflect.DeepEqual(file, File(n)) {
				s.Fatalf("got\n%+v, want\n%+v", file, File(n))
			}
		}
	}
	s.Want(s.Table.Files(s.Context(), second, func(lake.File) error { return blobtest.ErrInjected }), blobtest.ErrInjected)
}

func marks(s *trial) {
	const odd = `a "b"/%c.é`
	s.Commit(lake.Change{Layout: Layout(), Marks: map[string]string{"kept": "1", "changed": "1", "removed": "1"}})
	s.Commit(lake.Change{Marks: map[string]string{"changed": "2", "removed": "", "never set": "", odd: odd}})
	s.WantMarks(s.reopen(), map[string]string{"kept": "1", "changed": "2", odd: odd})
}

func removes(s *trial) {
	files := s.Files(s.Commit(lake.Change{Layout: Layout(), Add: s.Store(0, 1, 2)}))
	before := s.Commit(lake.Change{Add: s.Store(3)})
	s.WantFiles(s.Commit(lake.Change{Remove: files[:2], Add: s.Store(4), Rewrite: true}), 2, 3, 4)
	s.Want(s.store.Delete(s.Context(), s.Table.Place().Path(files[2].Name)), nil)
	s.WantFiles(s.Commit(lake.Change{Remove: files[2:]}), 3, 4)
	s.WantFiles(before, 0, 1, 2, 3)
	s.Commit(lake.Change{Remove: s.Files(s.Load())})
	s.WantFiles(s.reopen())
	s.WantFiles(s.Commit(lake.Change{Add: s.Store(5)}), 5)
}

func staleCommits(s *trial) {
	none := s.Load()
	empty := s.Commit(lake.Change{Layout: Layout()})
	filled := s.Commit(lake.Change{Add: s.Store(0)})
	s.Commit(lake.Change{Marks: mark(1)})
	for _, base := range []lake.Snapshot{none, empty, filled} {
		for _, change := range []lake.Change{{Layout: Layout(), Add: s.Store(9)}, {Layout: Layout(), Marks: mark(9)}} {
			_, err := s.Try(base, change)
			s.Want(err, lake.ErrConflict)
		}
	}
	s.WantFiles(s.reopen(), 0)
	s.WantMarks(s.Load(), mark(1))
}

// races has writers add the file that the mark names, as archivers do.
func races(s *trial) {
	const total = 12
	s.Commit(lake.Change{Layout: Layout(), Marks: mark(0)})
	var writers sync.WaitGroup
	var won atomic.Int32
	for range 3 {
		table := s.open()
		writers.Go(func() {
			for {
				base, err := table.Load(s.Context())
				next, _ := strconv.Atoi(base.Marks["next"])
				if err == nil && next < total {
					_, err = table.Commit(s.Context(), base, lake.Change{Add: []lake.File{File(next)}, Marks: mark(next + 1), Time: s.Now})
					if err == nil {
						won.Add(1)
					}
				}
				if err != nil && !errors.Is(err, lake.ErrConflict) {
					s.Error(err)
					return
				}
				if next >= total {
					return
				}
			}
		})
	}
	if writers.Wait(); won.Load() != total {
		s.Errorf("%d commits succeeded, for %d places", won.Load(), total)
	}
	s.WantFiles(s.reopen(), upTo(total)...)
}

func upTo(count int) (numbers []int) {
	for n := range count {
		numbers = append(numbers, n)
	}
	return numbers
}

func evolves(s *trial) {
	s.Commit(lake.Change{Layout: Layout(), Add: s.Store(0)})
	wider := Layout()
	decoded := &wider.Fields[len(wider.Fields)-1]
	for i, kind := range []lake.Kind{lake.Boolean, lake.Int, lake.Float, lake.Date} {
		decoded.Fields = append(decoded.Fields, lake.Field{ID: LastID + 1 + i, Name: fmt.Sprint("new_", i), Kind: kind})
	}
	wider.Fields = append(wider.Fields, lake.Field{ID: LastID + 5, Name: "note", Kind: lake.String})
	s.Commit(lake.Change{Layout: wider, Add: s.Store(1)})
	s.wantLayout(s.reopen(), wider)

	wider.Hourly, wider.By = true, "tag"
	files := s.Store(2, 3)
	files[0].Partition.Value, files[0].Partition.HasValue = "a/b c%=é", true
	s.Commit(lake.Change{Layout: wider, Add: files})
	s.wantLayout(s.reopen(), wider)
	s.WantFiles(s.Load(), 0, 1, 2, 3)
	for i, got := range s.Files(s.Load())[2:] {
		if got.Partition != files[i].Partition {
			s.Errorf("%s is in %+v, want %+v", got.Name, got.Partition, files[i].Partition)
		}
	}
	s.WantFiles(s.Commit(lake.Change{Remove: s.Files(s.Load())[1:3]}), 0, 3)
}

// failures fails each request of a commit in turn: alone or with all that follow, and before or after it takes effect.
func failures(s *trial) {
	s.Commit(lake.Change{Layout: Layout(), Add: s.Store(0), Marks: mark(0)})
	for _, fault := range []blobtest.Fault{{Err: blobtest.ErrInjected}, {LoseReply: true}} {
		for _, dies := range []bool{false, true} {
			for step, requests := 0, 1; step < requests; step++ {
				base := s.Load()
				n, _ := strconv.Atoi(base.Marks["next"])
				change := lake.Change{Remove: s.Files(base), Add: s.Store(n + 1), Marks: mark(n + 1)}
				requests = 0
				s.store.SetRule(func(blobtest.Request) blobtest.Fault {
					switch requests++; {
					case requests == step+1:
						return fault
					case requests > step && dies:
						return blobtest.Fault{Err: blobtest.ErrInjected}
					}
					return blobtest.Fault{}
				})
				_, err := s.Try(base, change)
				s.store.SetRule(nil)
				if errors.Is(err, lake.ErrConflict) {
					s.Fatalf("request %d failed, and that was taken for a conflict: %v", step, err)
				}
				after := s.reopen()
				if err == nil || after.Version != base.Version {
					n++
				}
				s.WantMarks(after, mark(n))
				s.WantFiles(after, n)
			}
		}
	}
}

func tidies(s *trial) {
	old := s.Commit(lake.Change{Layout: Layout(), Add: s.Store(0, 1), Marks: mark(1)})
	s.Commit(lake.Change{Remove: s.Files(old)[:1], Add: s.Store(2)})
	removed, orphan, others := File(0).Name, s.Store(3)[0].Name, []string{"_quarantine/0.parquet", "notes.txt"}
	for _, name := range others {
		s.Want(s.store.Put(s.Context(), s.Table.Place().Path(name), nil), nil)
	}
	s.Tidy(Forever, Forever)
	s.WantStored(true, removed, orphan)
	s.Tidy(Forever, time.Hour)
	s.WantStored(false, orphan)
	s.WantStored(true, removed)
	s.WantFiles(old, 0, 1)
	if done := s.Tidy(time.Hour, time.Hour); done.Files == 0 {
		s.Errorf("counted %+v", done)
	}
	s.WantStored(false, removed)
	s.WantStored(true, append(others, File(1).Name, File(2).Name)...)
	s.WantFiles(s.reopen(), 1, 2)
	s.WantMarks(s.Load(), mark(1))
	s.WantFiles(s.Commit(lake.Change{Add: s.Store(4)}), 1, 2, 4)
}

func lacks(s *trial) {
	base := s.Commit(lake.Change{Layout: Layout(), Add: append(s.Store(0), File(1))})
	s.Tidy(time.Hour, time.Hour) // which has no orphan to doubt
	orphan := s.Store(2)[0].Name
	_, err := s.Table.Tidy(s.Context(), lake.Upkeep{Now: s.Now.AddDate(0, 1, 0), SnapshotsKept: time.Hour, OrphanAge: time.Hour})
	s.Want(err, lake.ErrNotWhole)
	s.WantStored(true, orphan)
	s.Commit(lake.Change{Remove: s.Files(base)[1:]})
	s.Tidy(time.Hour, time.Hour)
	s.WantStored(false, orphan)
}

func sleepers(s *trial) {
	const commits = 30
	bases := []lake.Snapshot{s.Load()}
	for n := range commits {
		bases = append(bases, s.Commit(lake.Change{Layout: Layout(), Add: s.Store(n), Marks: mark(n)}))
	}
	s.Tidy(time.Hour, time.Hour)
	for _, base := range bases[:commits] {
		_, err := s.Try(base, lake.Change{Layout: Layout(), Add: []lake.File{File(99)}, Marks: mark(99)})
		s.Want(err, lake.ErrConflict)
	}
	s.WantFiles(s.reopen(), upTo(commits)...)
	s.WantMarks(s.Load(), mark(commits-1))
}
