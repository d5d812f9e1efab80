package delta

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/varvemq/varve/internal/blob"
)

const (
	logDir          = "_delta_log"
	logFileBytesMax = 128 << 20
	logEntriesMax   = 1_000_000
)

// logName matches whatever belongs to a version: also checksums, compacted runs and unfinished writes.
var (
	logName  = regexp.MustCompile(`^(\d{20})\.(.+)$`)
	partName = regexp.MustCompile(`^checkpoint\.\d{10}\.(\d{10})\.parquet$`)
)

func (t *table) commitName(version int64) string {
	return t.place.Path(fmt.Sprintf("%s/%020d.json", logDir, version))
}

// listing is the log's directory at one moment.
type listing struct {
	newest      int64 // -1 if there is no table
	commits     map[int64]blob.Info
	checkpoints map[int64][]blob.Info // the complete ones, with their parts in order
	others      map[int64][]blob.Info
}

func (t *table) list(ctx context.Context) (listing, error) {
	l := listing{newest: -1, commits: map[int64]blob.Info{}, checkpoints: map[int64][]blob.Info{}, others: map[int64][]blob.Info{}}
	type set struct{ version, size int64 }
	parts, entries := map[set][]blob.Info{}, 0
	err := t.place.Store.List(ctx, t.place.Path(logDir), func(info blob.Info) error {
		match := logName.FindStringSubmatch(path.Base(info.Name))
		if match == nil || info.Dir {
			return nil
		}
		version, err := strconv.ParseInt(match[1], 10, 63)
		if err != nil {
			return fmt.Errorf("%s has too high a version", info.Name)
		} else if entries++; entries > logEntriesMax {
			return fmt.Errorf("the log has more than %d files", logEntriesMax)
		}
		if match[2] == "json" {
			l.commits[version], l.newest = info, max(l.newest, version)
			return nil
		}
		l.others[version] = append(l.others[version], info)
		key := set{version: version}
		if part := partName.FindStringSubmatch(match[2]); part != nil {
			key.size, _ = strconv.ParseInt(part[1], 10, 64)
		} else if match[2] != "checkpoint.parquet" {
			return nil
		}
		if info.Size > 0 { // some engines make the name before they fill it
			parts[key] = append(parts[key], info)
		}
		return nil
	})
	for key, found := range parts {
		if chosen := l.checkpoints[key.version]; int64(len(found)) == max(key.size, 1) && (chosen == nil || len(found) < len(chosen)) {
			slices.SortFunc(found, func(a, b blob.Info) int { return strings.Compare(a.Name, b.Name) })
			l.checkpoints[key.version], l.newest = found, max(l.newest, key.version)
		}
	}
	return l, err
}

// checkpointBy returns the newest checkpoint that is not after a version, or -1.
func (l listing) checkpointBy(version int64) int64 {
	found := int64(-1)
	for at := range l.checkpoints {
		if at <= version {
			found = max(found, at)
		}
	}
	return found
}

// errGap is also what a listing shows that ran beside a commit or a clean-up, so it is worth another try.
var errGap = errors.New("the log has a gap")

// segment returns the commits that lead from the nearest checkpoint to a version, newest first, and that checkpoint.
func (l listing) segment(version int64) (commits, checkpoint []blob.Info, err error) {
	from := l.checkpointBy(version)
	for at := version; at > from; at-- {
		commit, ok := l.commits[at]
		if !ok {
			return nil, nil, fmt.Errorf("%w: version %d needs commit %d, or a classic checkpoint after it", errGap, version, at)
		}
		commits = append(commits, commit)
	}
	return commits, l.checkpoints[from], nil
}

// withListing calls read again if the log changed under it.
func (t *table) withListing(ctx context.Context, read func(listing) error) (err error) {
	for range 4 {
		var l listing
		if l, err = t.list(ctx); err == nil {
			err = read(l)
		}
		if !errors.Is(err, errGap) {
			break
		}
	}
	return err
}

func (t *table) readLogFile(ctx context.Context, info blob.Info) ([]byte, error) {
	if info.Size > logFileBytesMax {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", info.Name, info.Size, logFileBytesMax)
	} else if info.Size == 0 {
		return nil, fmt.Errorf("%s is empty", info.Name)
	}
	data := make([]byte, info.Size)
	if err := t.place.Store.ReadAt(ctx, info.Name, data, 0); errors.Is(err, blob.ErrNotFound) {
		return nil, fmt.Errorf("%w: %s has gone", errGap, info.Name)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", info.Name, err)
	}
	return data, nil
}

func (t *table) readCommit(ctx context.Context, info blob.Info, visit func(action) error) error {
	data, err := t.readLogFile(ctx, info)
	if err != nil {
		return err
	}
	for lines := json.NewDecoder(bytes.NewReader(data)); ; {
		var a action
		if err := lines.Decode(&a); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is damaged: %w", info.Name, err)
		} else if err := visit(a); err != nil {
			return err
		}
	}
}

// replay visits the actions that make up a version, each once. It goes from the newest commit
// back, so it need remember only what came after the checkpoint.
func (t *table) replay(ctx context.Context, version int64, visit func(action) error) error {
	return t.replayNoting(ctx, version, func(string) {}, visit)
}

// replayNoting also tells the name of a file for each garbled action in it.
func (t *table) replayNoting(ctx context.Context, version int64, garbled func(file string), visit func(action) error) error {
	seen := map[subject]bool{}
	var checkpoint [][]byte
	var parts []blob.Info
	err := t.withListing(ctx, func(l listing) (err error) {
		var commits []blob.Info
		if commits, parts, err = l.segment(version); err != nil {
			return err
		}
		for _, commit := range commits {
			ours := false
			err := t.readCommit(ctx, commit, func(a action) error {
				if ours = ours || a.Info != nil && a.Info.Engine == engineName; a.isGarbled(ours) {
					garbled(commit.Name)
				}
				s, counts := a.subject()
				if !counts || seen[s] {
					return nil
				}
				seen[s] = true
				return visit(a)
			})
			if err != nil {
				return err
			}
		}
		checkpoint, err = t.fetchCheckpoint(ctx, parts)
		return err
	})
	if err != nil {
		return err
	}
	for i, part := range checkpoint {
		err := readCheckpoint(parts[i].Name, part, everyAction, func(a action) error {
			if a.isGarbled(true) {
				garbled(parts[i].Name)
			}
			if s, counts := a.subject(); !counts || seen[s] {
				return ctx.Err()
			}
			return visit(a)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
