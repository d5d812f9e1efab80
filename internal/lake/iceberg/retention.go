package iceberg

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// retain takes out of expired the history that a branch, or the table on behalf of its branches, asks to keep.
func (m *metadata) retain(expired map[int64]bool, now time.Time) error {
	usualCount, errCount := m.number("history.expire.min-snapshots-to-keep")
	usualAge, errAge := m.number("history.expire.max-snapshot-age-ms")
	if err := errors.Join(errCount, errAge); err != nil {
		return err
	}
	byID := make(map[int64]*snapshot, len(m.Snapshots))
	for i := range m.Snapshots {
		byID[m.Snapshots[i].value.ID] = &m.Snapshots[i].value
	}
	for _, named := range m.Refs {
		branch := named.value
		if branch.Type != "branch" {
			continue
		}
		count, age := *cmp.Or(branch.SnapshotsMin, new(int(usualCount))), *cmp.Or(branch.SnapshotAgeMax, &usualAge)
		s := byID[branch.SnapshotID]
		for kept := 0; s != nil && kept < len(byID) && (kept < count || age > 0 && now.UnixMilli()-s.Millis <= age); kept++ {
			if delete(expired, s.ID); s.Parent == nil {
				break
			}
			s = byID[*s.Parent]
		}
	}
	return nil
}

// number returns 0 for a property that is not set.
func (m *metadata) number(property string) (int64, error) {
	n, err := strconv.ParseInt(cmp.Or(m.Properties[property], "0"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the table's %s is %.40q, which is not a number", property, m.Properties[property])
	}
	return n, nil
}
