package node

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// problemsMax bounds a report on a store that is damaged throughout.
const problemsMax = 1000

// CheckReport is what Check found.
type CheckReport struct {
	Segments int   `json:"segments"`
	Entries  int64 `json:"entries"`
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// ColdObjects and ColdBytes are not part of the figures above, which are the log's.
	ColdObjects int   `json:"coldObjects"`
	ColdBytes   int64 `json:"coldBytes"`
	// Notes are what the next start mends by itself. Problems are damage that it cannot.
	Notes    []string `json:"notes"`
	Problems []string `json:"problems"`
}

// Check verifies every checksum in a stopped store: the log, the index, the checkpoints and the cold objects.
func Check(c config.Config, progress func(done, total int64)) (CheckReport, error) {
	report := CheckReport{Notes: []string{}, Problems: []string{}}
	seen := map[string]bool{}
	problem := func(text string) (more bool) {
		if !seen[text] {
			seen[text], report.Problems = true, append(report.Problems, text)
		}
		return len(report.Problems) < problemsMax
	}
	err := withStopped(c, func(s stopped) error {
		start, end := s.log.Start(), s.log.End()
		report.Segments, report.Entries, report.Bytes = len(s.log.Segments()), int64(end.Index-start.Index), int64(end.Pos-start.Pos)
		notes, damage := describeRecovery(s.recovery)
		report.Notes = append(report.Notes, notes...)
		for _, text := range damage {
			problem(text)
		}

		cold, err := tier.ListStoppedCold(blob.NewDir(s.options.FS, coldDir(c, s.identity.Node)))
		if err != nil {
			return err
		}
		report.ColdObjects, report.ColdBytes = len(cold.Files), cold.Bytes
		advance := func(done int64) {
			if progress != nil {
				progress(done, report.ColdBytes+report.Bytes)
			}
		}

		index, err := state.Inspect(stateOptions(s.options, s.options.FS, s.identity, s.log, func(error) {}), cold.Compare)
		for _, fault := range index.Faults {
			report.Notes = append(report.Notes, fmt.Sprintf("%v; the broker makes it again from the log", fault))
		}
		for _, err := range []error{err, missingStart(s.log, index.Floor), missingEnd(s.log, index.Applied)} {
			if err != nil {
				problem(err.Error())
			}
		}

		if err := cold.Verify(problem, advance); err != nil {
			return err
		}
		for _, text := range cold.Missing() {
			if index.Applied < end.Index {
				report.Notes = append(report.Notes, text+", unless entries that the index has yet to apply let them go")
			} else {
				problem(text)
			}
		}

		return s.walk(0, func(r DumpedRecord) bool {
			if advance(cold.Bytes + r.Position - int64(start.Pos)); r.Message != nil {
				report.Messages++
			}
			return r.Kind != kindDamage || problem(fmt.Sprint(r.Detail))
		})
	})
	if errors.Is(err, commitlog.ErrCorrupt) {
		problem(err.Error())
		err = nil
	}
	return report, err
}
