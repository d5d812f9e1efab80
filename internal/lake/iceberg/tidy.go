package iceberg

import (
	"cmp"
	"context"
	"errors"
	"hash/maphash"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

// tidyAttempts is how often Tidy starts again because another writer has changed the table under it.
const tidyAttempts = 3

// Tidy implements lake.Table. It leaves the snapshots and files of a table whose property gc.enabled is false.
func (t *Table) Tidy(ctx context.Context, upkeep lake.Upkeep) (done lake.Tidied, err error) {
	for range tidyAttempts {
		if err = t.tidy(ctx, upkeep, &done); !errors.Is(err, lake.ErrConflict) && !errors.Is(err, blob.ErrNotFound) {
			break
		}
	}
	return done, err
}

func (t *Table) tidy(ctx context.Context, upkeep lake.Upkeep, done *lake.Tidied) error {
	m, err := t.keeper.load(ctx)
	if m == nil {
		return err
	}
	collect := strings.EqualFold(cmp.Or(m.Properties["gc.enabled"], "true"), "true")
	expired := m.expired(upkeep.Now.Add(-upkeep.SnapshotsKept))
	if err := m.retain(expired, upkeep.Now); err != nil {
		return err
	} else if collect && len(expired) > 0 {
		if m, err = t.keeper.swap(ctx, m, update{millis: m.after(upkeep.Now), expired: expired}); err != nil {
			return err
		}
		done.Snapshots += len(expired)
	}
	deleted, err := t.keeper.tidy(ctx)
	if done.Files += deleted; err != nil || !collect {
		return err
	}
	return m.sweep(ctx, upkeep, done)
}

// expired picks the snapshots that were replaced before a time, and that no branch or tag names.
// A snapshot's own age does not count: a query may have begun on it just before it was replaced.
func (m *metadata) expired(before time.Time) map[int64]bool {
	expired := map[int64]bool{}
	for _, s := range m.Snapshots {
		if s.value.Millis < before.UnixMilli() {
			expired[s.value.ID] = true
		}
	}
	for _, s := range m.Snapshots {
		if s.value.Parent != nil && s.value.Millis >= before.UnixMilli() {
			delete(expired, *s.value.Parent)
		}
	}
	for _, named := range m.Refs {
		delete(expired, named.value.SnapshotID)
	}
	if m.SnapshotID != nil {
		delete(expired, *m.SnapshotID)
	}
	return expired
}

// nameSet holds hashes, to be small. A collision only spares a file.
type nameSet struct {
	seed   maphash.Seed
	hashes map[uint64]struct{}
}

func (s nameSet) add(name string) { s.hashes[maphash.String(s.seed, name)] = struct{}{} }

func (s nameSet) has(name string) bool {
	_, has := s.hashes[maphash.String(s.seed, name)]
	return has
}

// referred gives the store's names of all that any snapshot needs. Of a location that seems to lie
// elsewhere it gives the last part, in case that is a file of the table under another spelling.
func (m *metadata) referred(ctx context.Context) (nameSet, error) {
	names := nameSet{maphash.MakeSeed(), map[uint64]struct{}{}}
	note := func(url string) {
		if name, inside := m.place.Relative(url); inside {
			names.add(m.place.Path(name))
		} else {
			names.add(path.Base(url))
		}
	}
	read := map[string]bool{}
	for _, s := range m.Snapshots {
		note(s.value.ManifestList)
		all, err := m.manifests(ctx, &s.value)
		if err != nil {
			return names, err
		}
		var unread []manifest
		for _, f := range all {
			if !read[f.URL] {
				read[f.URL], unread = true, append(unread, f)
				note(f.URL)
			}
		}
		err = m.eachFile(ctx, unread, func(_ *manifestReader, e *entry) error {
			note(e.File.URL)
			return nil
		})
		if err != nil {
			return names, err
		}
	}
	return names, nil
}

func (m *metadata) checkWhole(ctx context.Context) error {
	all, err := m.manifests(ctx, m.current())
	if err != nil {
		return err
	}
	return m.place.CheckWhole(ctx, func(visit func(string) error) error {
		return m.eachFile(ctx, all, func(_ *manifestReader, e *entry) error {
			if name, inside := m.place.Relative(e.File.URL); inside {
				return visit(name)
			}
			return nil
		})
	})
}

// sweep deletes the data files, manifests and litter that are old enough and that nothing refers to.
func (m *metadata) sweep(ctx context.Context, upkeep lake.Upkeep, done *lake.Tidied) error {
	before := upkeep.Now.Add(-upkeep.OrphanAge)
	names, err := m.referred(ctx)
	if err != nil {
		return err
	}
	checkWhole := sync.OnceValue(func() error { return m.checkWhole(ctx) })
	for _, dir := range []string{metadataDir, lake.DataDir} {
		err := blob.Walk(ctx, m.place.Store, m.place.Path(dir), func(info blob.Info) error {
			name := info.Name
			if base := path.Base(name); strings.HasPrefix(base, ".") && path.Ext(base) == ".crc" { // goes with its file
				name = path.Dir(name) + "/" + strings.TrimSuffix(base[1:], ".crc")
			}
			if kind := path.Ext(name); dir == metadataDir && kind != ".avro" && kind != ".tmp" || dir == lake.DataDir && upkeep.Spares(info) ||
				!info.Modified.Before(before) || names.has(name) || names.has(path.Base(name)) {
				return nil
			}
			if dir == lake.DataDir {
				if err := checkWhole(); err != nil {
					return err
				}
			}
			if err := m.place.Store.Delete(ctx, info.Name); err != nil {
				return err
			}
			done.Files++
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
