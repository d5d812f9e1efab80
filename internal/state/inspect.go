package state

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/varvemq/varve/internal/commitlog"
)

// Inspection is what Inspect found.
type Inspection struct {
	Faults []error // that Open repairs
	// The state that Open would start from has applied the log up to entry Applied, and needs it from Floor on.
	Applied uint64
	Floor   commitlog.Pos
}

// Inspect verifies the checksums in state/ and in the checkpoints, and changes nothing. It lets look read state/ if
// that is sound, and fails if Open could not repair what it finds.
func Inspect(o Options, look func(*Store) error) (found Inspection, err error) {
	found.Floor = o.LogStart.Pos
	kept, err := readCheckpoints(o)
	if err != nil {
		return found, err
	}
	found.Faults = kept.unreadable
	rebuildable := o.LogStart.Index == 0
	for _, c := range kept.list {
		if err := kept.verify(c); err != nil {
			found.Faults = append(found.Faults, err)
		} else if c.Index >= o.LogStart.Index {
			rebuildable, found.Applied, found.Floor = true, c.Index, c.Floor
		}
	}
	fault := checkStamp(o)
	if isRefusal(fault) {
		return found, fault
	} else if fault == nil {
		fault = found.inspectState(o, kept, look)
	}
	if fault != nil && !rebuildable {
		return found, fmt.Errorf("%w, and there is no sound checkpoint to rebuild it from", fault)
	} else if fault != nil {
		found.Faults = append(found.Faults, fault)
	}
	return found, nil
}

func (found *Inspection) inspectState(o Options, kept *checkpoints, look func(*Store) error) error {
	s, err := openStore(o, kept, openReadOnly, max(kept.newestIndex(), o.LogStart.Index))
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(o.Root, stateDir), err)
	}
	found.Applied, found.Floor = s.Progress().Applied, s.Floor()
	tables, err := s.Tables()
	for _, table := range tables {
		err = errors.Join(err, verifyTable(s.options, table.path))
	}
	if err == nil {
		err = look(s)
	}
	return errors.Join(err, s.Close())
}
