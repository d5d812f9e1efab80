package released

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
)

func TestALaterVersionIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	all := specimens(t)
	slices.Reverse(all) // a lone broker opens sooner than the pair
	for _, f := range formats {
		t.Run(f.name, func(t *testing.T) {
			i := slices.IndexFunc(all, func(s specimen) bool { return len(s.files.matching(f.files)) > 0 })
			if i < 0 {
				t.Fatalf("no store has a file like %s", f.files)
			}
			advanced, names := maps.Clone(all[i].files), all[i].files.matching(f.files)
			if f.advance != nil {
				f.advance(t, advanced, names)
			}
			f.refused(newSite(t, advanced, all[i].dir()), names)
		})
	}
}

// untouched wants nothing under dir to be changed, added or removed meanwhile, but what the patterns excuse.
func (s *site) untouched(dir string, meanwhile func(), excused ...string) {
	s.t.Helper()
	before := filesOn(s.t, s.disk, dir).without(excused...)
	meanwhile()
	after := filesOn(s.t, s.disk, dir).without(excused...)
	both := maps.Clone(before)
	maps.Copy(both, after)
	for name := range both {
		if (before[name] == nil) != (after[name] == nil) || !bytes.Equal(before[name], after[name]) {
			s.t.Errorf("%s was touched", name)
		}
	}
}

func (s *site) wantRefusal(report any) {
	s.t.Helper()
	if text := fmt.Sprint(report); !strings.Contains(text, "unknown format version") {
		s.t.Errorf("the version is not named as the cause: %s", text)
	}
}

func refusedAtStart(s *site, _ []string) {
	s.untouched("/", func() { s.wantRefusal(s.startNode(leaderSettings)) })
}

// Replay comes after the index and the slot files have been opened, which writes them again as they were.
func refusedInReplay(s *site, _ []string) {
	s.untouched("/", func() { s.wantRefusal(s.startNode(leaderSettings)) }, "/n0/state", "/n0/vote", "/n0/commitlog/mark")
}

// An object's version is met when it is verified. It must not then be "repaired" from another layer.
func refusedInLayer(layer state.Layer) func(*site, []string) {
	return func(s *site, names []string) {
		before := filesOn(s.t, s.disk, "/")
		verdict, err := s.start().Mover().Verify(s.t.Context(), layer, true, nil)
		ok(s.t, err)
		s.wantRefusal(verdict.Problems)
		for range 3 {
			_, _ = s.Heal(s.t.Context()) // it may say that it cannot
			s.pass(time.Minute)
		}
		after := filesOn(s.t, s.disk, "/")
		for _, name := range names {
			if !bytes.Equal(before[name], after[name]) || len(after.matching(name[:strings.LastIndex(name, "/")])) != len(names) {
				s.t.Errorf("%s was touched or replaced", name)
			}
		}
	}
}

func refusedByRestore(s *site, _ []string) {
	ok(s.t, s.disk.RemoveAll("/n0"))
	s.untouched("/", func() {
		request := node.RestoreRequest{Place: config.Place{URL: "file:///tier"}, Adopt: true}
		s.wantRefusal(errOf(node.Restore(s.t.Context(), s.options(leaderSettings), request)))
	})
}

func skippedByAudit(s *site, _ []string) {
	s.untouched("/", func() {
		log := s.auditLog()
		defer log.Close()
		if found, err := log.Read(audit.Query{Outcome: audit.Done}); err != nil || len(found.Events) > 0 || found.Unreadable != 1 {
			s.t.Errorf("the audit log gives %+v, %v", found, err)
		}
	})
}

// refusedByArchive first logs a later version of the note, if one is named.
func refusedByArchive(topic, note string) func(*site, []string) {
	return func(s *site, _ []string) {
		if s.start(); note != "" {
			s.advanceNote(strings.Replace(note, "ID", fmt.Sprint(s.State().Topic(topic).ID), 1))
		}
		s.untouched("/lake", func() {
			s.wantRefusal(errOf(s.Reconciler().Reconcile(s.t.Context(), topic, reconcile.Repair, func(reconcile.Progress) {})))
		})
	}
}

func (s *site) advanceNote(name string) {
	value, err := s.State().ArchiveNote(name)
	if ok(s.t, err); value == nil {
		s.t.Fatalf("the store has no note %s", name)
	} else if laterJSON(value); value[0] == known {
		value[0] = later
	}
	term, err := s.Broker.Term()
	ok(s.t, err)
	ok(s.t, s.Broker.Log(term, state.ArchiveNoteRecord(name, value)))
}
