package node

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// problemsMax bounds a report on a store that is damaged throughout.
const problemsMax = 1000

// stopped is a store that no broker has open. Nothing here changes it.
type stopped struct {
	options  Options
	identity replica.Identity
	log      *commitlog.Log
	recovery commitlog.Recovery
}

func withStopped(c config.Config, use func(stopped) error) error {
	s := stopped{options: Options{Config: c}.withDefaults()}
	var err error
	if s.identity, err = replica.ReadIdentity(s.options.FS, c.RootDir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a Varve store: it has no identity file", c.RootDir)
	} else if err != nil {
		return err
	}
	lock, err := lockStore(s.options.FS, c)
	if err != nil {
		return err
	}
	defer lock.Close()
	if s.log, s.recovery, err = commitlog.OpenReadOnly(s.options.FS, logDir(c), logOptions(c, s.identity, nil)); err != nil {
		return err
	}
	return errors.Join(use(s), s.log.Close())
}

// DumpedRecord is one record of the log, or a damaged range in its place.
type DumpedRecord struct {
	Index, Term uint64
	Position    int64
	Kind        string
	Detail      any              // the record's fields, or the damage in words; nil for a message
	Message     *message.Message // valid only during the visit
}

const kindDamage = "damage"

// walk visits every record from entry from on, and steps over damage.
func (s stopped) walk(from uint64, visit func(DumpedRecord) (more bool)) error {
	more := true
	for from = max(from, s.log.Start().Index+1); more && from <= s.log.End().Index; {
		err := s.log.Scan(from, func(e commitlog.Entry) bool {
			from, more = e.Index+1, s.walkEntry(e, visit)
			return more
		})
		damage, damaged := errors.AsType[*commitlog.DamageError](err)
		if !damaged {
			return err
		}
		more = visit(DumpedRecord{Index: from, Position: int64(damage.From), Kind: kindDamage, Detail: damage.Error()}) && damage.NextIndex > from
		from = damage.NextIndex
	}
	return nil
}

func (s stopped) walkEntry(e commitlog.Entry, visit func(DumpedRecord) bool) (more bool) {
	named := false
	damage := func(from, to commitlog.Pos, reason string) DumpedRecord {
		named = true
		return DumpedRecord{e.Index, e.Term, int64(from), kindDamage, s.log.Describe(from, to, reason).Error(), nil}
	}
	if e.Type != commitlog.TypeRecords {
		members, err := replica.DecodeMembership(e.Payload)
		if err != nil || e.Damaged {
			return visit(damage(e.Pos, e.End(), fmt.Sprintf("entry %d, which changes the group's members, cannot be read", e.Index)))
		}
		return visit(DumpedRecord{Index: e.Index, Term: e.Term, Position: int64(e.Pos), Kind: "members", Detail: members})
	}
	var m message.Message
	records := state.ReadRecords(e.Payload)
	for records.Next() {
		record := DumpedRecord{Index: e.Index, Term: e.Term, Position: int64(e.Pos), Kind: records.Kind.String()}
		if records.Kind == state.KindMessage {
			pos := e.PayloadPos() + commitlog.Pos(records.FrameStart)
			record.Position, record.Message = int64(pos), &m
			encoded, intact := state.OpenFrame(e.Payload[records.FrameStart:][:records.Size])
			if _, err := m.Decode(encoded); err != nil || !intact {
				record = damage(pos, pos+commitlog.Pos(records.Size), fmt.Sprintf("the message at offset %d of queue %d of topic id %d fails its checksum",
					records.Offset, records.Queue.ID, records.Queue.Topic))
			} else if records.Queue.Parks() {
				record.Detail = records.Describe() // the message itself names the queue that it waits for
			}
		} else {
			record.Detail = records.Describe()
		}
		if !visit(record) {
			return false
		}
	}
	if err := records.Err(); err != nil {
		return visit(damage(e.Pos, e.End(), fmt.Sprintf("entry %d: %v", e.Index, err)))
	} else if e.Damaged && !named {
		return visit(damage(e.Pos, e.End(), fmt.Sprintf("entry %d fails its checksum", e.Index)))
	}
	return true
}

// Dump visits the records of a stopped store's log, from entry fromIndex on.
func Dump(c config.Config, fromIndex uint64, visit func(DumpedRecord) (more bool)) error {
	return withStopped(c, func(s stopped) error { return s.walk(fromIndex, visit) })
}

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
