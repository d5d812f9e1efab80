package tier

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// StoppedCold checks the cold objects of a store that no broker has open, and changes nothing.
type StoppedCold struct {
	Files []blob.Info // by name
	Bytes int64

	store blob.Store
	// absent has, for each object that the index names and the directory lacks, what no other is known to hold.
	absent map[string][]state.Span
}

// ListStoppedCold finds the objects.
func ListStoppedCold(store blob.Store) (*StoppedCold, error) {
	c := &StoppedCold{store: store, absent: map[string][]state.Span{}}
	err := store.List(context.Background(), "", func(info blob.Info) error {
		if id, ours := parseName(info.Name); ours && !info.Dir && info.Name == ColdName(id) {
			c.Files, c.Bytes = append(c.Files, info), c.Bytes+info.Size
		}
		return nil
	})
	slices.SortFunc(c.Files, func(a, b blob.Info) int { return strings.Compare(a.Name, b.Name) })
	return c, err
}

// Compare holds the files against the index. That may be older than they are, so an object that is absent is not yet lost.
func (c *StoppedCold) Compare(index *state.Store) error {
	var absent []state.Object
	err := index.Objects(state.Cold, func(o state.Object) bool {
		if _, found := slices.BinarySearchFunc(c.Files, o.Name, func(f blob.Info, name string) int { return strings.Compare(f.Name, name) }); !found && o.Live > 0 {
			absent = append(absent, o)
		}
		return len(absent) < problemsMax
	})
	for _, o := range absent {
		pieces, failure := index.PiecesOf(state.Cold, o.ID, nil)
		err = errors.Join(err, failure)
		for _, span := range spansOf(pieces) {
			span.To = min(span.To, index.Bounds(span.Queue).Hot)
			gaps, failure := index.Uncovered(state.Tier, span)
			c.absent[o.Name], err = append(c.absent[o.Name], gaps...), errors.Join(err, failure)
		}
	}
	return err
}

// Verify checks every byte of each file. It stops with an error at an object of an unknown version.
func (c *StoppedCold) Verify(problem func(string) (more bool), progress func(doneBytes int64)) error {
	done := int64(0)
	for _, file := range c.Files {
		footer, err := c.verify(file)
		if errors.Is(err, disk.ErrVersion) {
			return fmt.Errorf("%s in %s: %w", file.Name, c.store, err)
		} else if err != nil && !problem(fmt.Sprintf("the cold object %s in %s is damaged: %v", file.Name, c.store, err)) {
			break
		}
		for name, spans := range c.absent {
			if footer != nil {
				c.absent[name] = outside(spans, footer.Blocks)
			}
		}
		done += file.Size
		progress(done)
	}
	return nil
}

func (c *StoppedCold) verify(file blob.Info) (*object.Footer, error) {
	fetch := func(dst []byte, pos int64) error { return c.store.ReadAt(context.Background(), file.Name, dst, pos) }
	if _, err := object.ReadFooter(fetch, file.Size); err != nil { // which also bounds the size
		return nil, err
	}
	data := make([]byte, file.Size)
	if err := fetch(data, 0); err != nil {
		return nil, err
	}
	return object.Verify(data)
}

// Missing names, after Compare and Verify, the absent objects that had messages which are in no other layer or file.
func (c *StoppedCold) Missing() (missing []string) {
	for _, name := range slices.Sorted(maps.Keys(c.absent)) {
		if count := countOffsets(c.absent[name]); count > 0 {
			missing = append(missing, fmt.Sprintf("the cold object %s in %s is missing, with %d offsets that this store has nowhere else", name, c.store, count))
		}
	}
	return missing
}
