package state

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/commitlog"
)

// Apply applies committed entries, in order, and returns the queues that gained messages; the slice is
// valid until the next call. After an error the store must be closed.
func (s *Store) Apply(entries []commitlog.Entry) ([]QueueKey, error) {
	err := s.update(func() error {
		s.round++
		s.touched, s.scheduled = s.touched[:0], s.scheduled[:0]
		for i := range entries {
			if err := s.applyEntry(&entries[i]); err != nil {
				return fmt.Errorf("applying entry %d: %w", entries[i].Index, err)
			}
		}
		return nil
	})
	return s.touched, err
}

func (s *Store) applyEntry(e *commitlog.Entry) error {
	if e.Index != s.replayed+1 {
		return fmt.Errorf("it does not follow entry %d", s.replayed)
	}
	tailsOnly := e.Index <= s.marks.applied
	var records Records
	if e.Type == commitlog.TypeRecords {
		records = ReadRecords(e.Payload)
	} else if !tailsOnly {
		if err := s.putMembership(e.Payload); err != nil {
			return err
		}
	}
	if len(s.unsaved) > fewQueues {
		s.expect(records)
	}
	audited := false
	for records.Next() {
		if records.Kind != KindAudit && records.Kind != KindManifests && records.Kind != KindForgetObject {
			s.changes++
		}
		var err error
		if records.Kind == KindMessage {
			err = s.applyMessage(&records.Record, e.PayloadPos()+commitlog.Pos(records.FrameStart), tailsOnly)
		} else if records.Kind == KindAudit {
			audited = !tailsOnly
		} else if !tailsOnly {
			err = s.applyRecord(&records.Record)
		}
		if err != nil {
			return err
		}
	}
	s.replayed, s.endPos = e.Index, e.End()
	s.marks.applied = max(s.marks.applied, e.Index)
	if err := records.Err(); err != nil || tailsOnly {
		return err
	}
	if err := s.sweepKeys(); err != nil || !audited {
		return err
	}
	return s.captureAudit()
}

func (s *Store) applyRecord(r *Record) error {
	claim := Claim{r.Group, r.Queue}
	switch r.Kind {
	case KindLead:
		s.marks.NextAddress = max(s.marks.NextAddress, r.Address)
		return s.putMarks()
	case KindPutTopic:
		return s.putTopic(r.Data)
	case KindDeleteTopic:
		return s.deleteTopic(r.Queue.Topic)
	case KindPutGroup:
		return s.putGroup(r.Data)
	case KindDeleteGroup:
		return s.deleteGroup(r.Group)
	case KindPutUser:
		return s.putUser(r.Data)
	case KindDeleteUser:
		return s.deleteUser(string(r.Data))
	case KindCommit:
		return errors.Join(s.putOffset(prefixPosition, claim, r.Offset), s.clearAgenda(claim))
	case KindPopped:
		return s.putOffset(prefixPosition, claim, r.Offset)
	case KindPutItem, KindDropItem:
		return s.applyItem(r)
	case KindReset:
		return errors.Join(s.putOffset(prefixPosition, claim, r.Offset), s.putOffset(prefixReset, claim, r.Offset), s.clearAgenda(claim))
	case KindResetSeen:
		return s.writes().Delete(claimKey(prefixReset, claim), nil)
	case KindLock:
		return s.putLock(claim, r.Time, r.Data)
	case KindUnlock:
		return s.writes().Delete(claimKey(prefixLock, claim), nil)
	case KindExpire:
		return s.expire(r.Queue, r.Offset, r.Time)
	case KindSeal:
		return s.applySeal(r.Time)
	case KindPutBlocks:
		return s.applyBlocks(r.Data)
	case KindForgetObject:
		return s.forgetObject(Tier, ObjectID(r.Offset))
	case KindCompacted:
		return s.putCompacted(r)
	case KindDead:
		return s.applyDead(r)
	case KindImport:
		return s.applyImport(r.Data)
	case KindManifests:
		return s.writes().Set([]byte{prefixManifests}, r.Data, nil)
	case KindArchived:
		return s.putArchived(r.Queue, r.Offset)
	case KindArchiveRun:
		return s.writes().Set(offsetKey(prefixArchiveRun, r.Queue, r.Offset), r.Data, nil)
	case KindArchiveNote:
		return s.putArchiveNote(r.Data)
	case KindUnarchived:
		return s.forgetArchive(r.Queue.Topic)
	case KindSettings:
		return s.putSettings(r.Data)
	case KindStanding:
		return s.putStanding(Standing(r.Offset))
	default:
		panic(fmt.Sprintf("no apply function for record kind %d", r.Kind))
	}
}
