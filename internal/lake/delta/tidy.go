package delta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/lake"
)

const checkpointInterval = 10 // commits

func (t *table) Tidy(ctx context.Context, upkeep lake.Upkeep) (tidied lake.Tidied, err error) {
	h, l, err := t.load(ctx)
	if err != nil || h == nil {
		return tidied, t.describe(err)
	}
	filesSince, logSince, err := h.retention(upkeep)
	if err != nil {
		return tidied, t.describe(err)
	}
	// The files go first, since a checkpoint forgets the removals that have expired.
	tidied.Files, err = t.sweep(ctx, h.version, upkeep, filesSince.UnixMilli())
	if err == nil || errors.Is(err, lake.ErrNotWhole) {
		var failure error
		tidied.Snapshots, failure = t.shorten(ctx, l, filesSince, logSince)
		err = errors.Join(err, failure)
	}
	return tidied, t.describe(err)
}

// sweep deletes the files that were removed by a time in milliseconds, and those that were never committed.
func (t *table) sweep(ctx context.Context, version int64, upkeep lake.Upkeep, since int64) (deleted int, err error) {
	// Hashes keep this small. A collision only spares a file.
	seed, needed := maphash.MakeSeed(), map[uint64]bool{}
	need := func(uri string) {
		name, inside := t.fileName(uri)
		if i := strings.LastIndex(name, "/"+lake.DataDir+"/"); !inside && i >= 0 {
			name = name[i+1:] // it may be this directory, spelt another way
		}
		needed[maphash.String(seed, t.place.Path(name))] = true
	}
	dead, garbled := map[string]bool{}, ""
	err = t.replayNoting(ctx, version, func(file string) { garbled = file }, func(a action) error {
		switch {
		case a.Add != nil:
			need(a.Add.Path)
		case a.Remove == nil:
		case a.Remove.Deleted > since:
			need(a.Remove.Path)
		default:
			if name, inside := t.fileName(a.Remove.Path); inside && !strings.HasPrefix(name, "_") {
				dead[t.place.Path(name)] = true
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	} else if garbled != "" { // it may have added a file, which a new checkpoint would forget too
		return 0, fmt.Errorf("%s has a damaged action, so nothing is deleted", garbled)
	}
	discard := func(name string) error {
		if needed[maphash.String(seed, name)] {
			return nil
		}
		err := t.place.Store.Delete(ctx, name)
		if err == nil {
			deleted++
		}
		return err
	}
	var doubt error
	checkWhole := sync.OnceFunc(func() { doubt = t.checkWhole(ctx, version) })
	err = blob.Walk(ctx, t.place.Store, t.place.Path(lake.DataDir), func(info blob.Info) error {
		if !dead[info.Name] {
			if needed[maphash.String(seed, info.Name)] || upkeep.Spares(info) {
				return nil
			} else if checkWhole(); doubt != nil {
				return nil
			}
		}
		return discard(info.Name)
	})
	for name := range dead {
		if err != nil || strings.HasPrefix(name, t.place.Path(lake.DataDir)+"/") {
			continue
		}
		// Other engines write beside the data directory.
		if _, err = t.place.Store.Stat(ctx, name); err == nil {
			err = discard(name)
		} else if errors.Is(err, blob.ErrNotFound) || errors.Is(err, blob.ErrName) {
			err = nil
		}
	}
	return deleted, cmp.Or(err, doubt)
}

func (t *table) checkWhole(ctx context.Context, version int64) error {
	return t.place.CheckWhole(ctx, func(visit func(string) error) error {
		return t.replay(ctx, version, func(a action) error {
			if a.Add != nil {
				if name, inside := t.fileName(a.Add.Path); inside {
					return visit(name)
				}
			}
			return nil
		})
	})
}

// shorten writes a checkpoint if one is due, and deletes the log that no version since logSince needs.
func (t *table) shorten(ctx context.Context, l listing, filesSince, logSince time.Time) (expired int, err error) {
	oldest, err := t.versionAt(ctx, l, logSince)
	if err != nil {
		return 0, err
	}
	version := l.newest
	if last := l.checkpointBy(version); version-last >= checkpointInterval || oldest == version && last < version && version > 0 {
		if err := t.writeCheckpoint(ctx, version, filesSince.UnixMilli()+1); err != nil {
			return 0, err
		}
		if l, err = t.list(ctx); err != nil {
			return 0, err
		}
	}
	last := l.checkpointBy(l.newest)
	if last < 0 {
		return 0, nil
	} else if err := t.pointAt(ctx, last, l.checkpoints[last]); err != nil {
		return 0, err
	}
	// Oldest first, which Commit relies on.
	versions := slices.AppendSeq(slices.Collect(maps.Keys(l.commits)), maps.Keys(l.others))
	slices.Sort(versions)
	keep := l.checkpointBy(oldest)
	for _, version := range slices.Compact(versions) {
		if version >= keep {
			break
		}
		for _, info := range l.others[version] {
			if err := t.place.Store.Delete(ctx, info.Name); err != nil {
				return expired, err
			}
		}
		if commit, ok := l.commits[version]; ok {
			if err := t.place.Store.Delete(ctx, commit.Name); err != nil {
				return expired, err
			}
			expired++
		}
	}
	return expired, nil
}

// versionAt returns the version that was the newest at a time, or -1.
func (t *table) versionAt(ctx context.Context, l listing, at time.Time) (version int64, err error) {
	versions := slices.Sorted(maps.Keys(l.commits))
	after := sort.Search(len(versions), func(i int) bool {
		commit := l.commits[versions[i]]
		made := commit.Modified
		if err == nil {
			err = t.readCommit(ctx, commit, func(a action) error {
				if a.Info != nil {
					if millis, ok := a.Info.Timestamp.(float64); ok {
						made = time.UnixMilli(int64(millis))
					}
				}
				return nil
			})
		}
		if errors.Is(err, errGap) { // a rival has expired it
			err = nil
			return false
		}
		return made.After(at)
	})
	if after == 0 {
		return -1, err
	}
	return versions[after-1], err
}
