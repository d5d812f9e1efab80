package node

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

// DumpedRecord is one record of the log, or a damaged range in its place.
type DumpedRecord struct {
	Index, Term uint64
	Position    int64
	Kind        string
	Detail      any              // the record's fields, or the damage in words; nil for a message
	Message     *message.Message // valid only during the visit
}

const kindDamage = "damage"

// Dump visits the records of a stopped store's log, from entry fromIndex on.
func Dump(c config.Config, fromIndex uint64, visit func(DumpedRecord) (more bool)) error {
	return withStopped(c, func(s stopped) error { return s.walk(fromIndex, visit) })
}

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
