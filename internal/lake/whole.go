package lake

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/varvemq/varve/internal/blob"
)

// ErrNotWhole says that a table names a file that its store lacks.
var ErrNotWhole = errors.New("no file is taken for an orphan until the table is repaired")

// CheckWhole must pass before a file is deleted only because nothing names it. A table's metadata has few checksums, so
// a name there may be damaged, and the seeming orphan be the only copy of its rows.
// live visits the names, relative to the place, of the files of the table's newest state.
func (p Place) CheckWhole(ctx context.Context, live func(visit func(name string) error) error) error {
	seed, listed := maphash.MakeSeed(), map[uint64]bool{} // hashes keep this small
	err := blob.Walk(ctx, p.Store, p.Path(DataDir), func(info blob.Info) error {
		listed[maphash.String(seed, info.Name)] = true
		return nil
	})
	if err != nil {
		return err
	}
	return live(func(name string) error {
		if listed[maphash.String(seed, p.Path(name))] {
			return nil
		} else if !strings.HasPrefix(name, DataDir+"/") { // other engines write beside it
			if _, err := p.Store.Stat(ctx, p.Path(name)); !errors.Is(err, blob.ErrNotFound) && !errors.Is(err, blob.ErrName) {
				return err
			}
		}
		return fmt.Errorf("its file %.300q is missing: %w", name, ErrNotWhole)
	})
}
