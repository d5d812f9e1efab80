package state

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// RunKind says what became of a run's offsets.
type RunKind uint8

// The kinds of run. The numbers are part of the stored format.
const (
	RunWritten RunKind = 0 // its live messages were committed as rows, which Rows and Sum describe
	RunLost    RunKind = 1 // its messages were gone, or unreadable, before they were archived
	RunUnknown RunKind = 2 // the table has its rows, but the messages were gone before their digest was kept
)

// ArchiveRun is what the archive did with some consecutive offsets of a queue. It outlives the messages and their topic.
type ArchiveRun struct {
	Queue    QueueKey
	From, To int64
	Kind     RunKind
	// The rest is for RunWritten.
	Epoch               int64
	Rows                int64     // fewer than the offsets if some had been compacted away
	FirstTime, LastTime int64     // of the rows, by store time
	Sum                 [2]uint64 // of the rows' digests
}

// Record returns the record that stores r, in place of any run that starts where it does.
func (r *ArchiveRun) Record() Record {
	data := appendVarints(nil, r.To, int64(r.Kind), r.Epoch, r.Rows, r.FirstTime, r.LastTime, int64(r.Sum[0]), int64(r.Sum[1]))
	return Record{Kind: KindArchiveRun, Queue: r.Queue, Offset: r.From, Data: data}
}

func (r *ArchiveRun) decode(in *varints) {
	r.To, r.Kind = in.int64(), RunKind(in.upTo(uint64(RunUnknown)))
	r.Epoch, r.Rows, r.FirstTime, r.LastTime = in.int64(), in.int64(), in.int64(), in.int64()
	r.Sum = [2]uint64{in.upTo(1<<64 - 1), in.upTo(1<<64 - 1)}
}

// ArchiveNoteRecord returns the record that keeps a value under a name. An empty value removes it.
func ArchiveNoteRecord(name string, value []byte) Record {
	return Record{Kind: KindArchiveNote, Data: append(append(appendVarints(nil, int64(len(name))), name...), value...)}
}

func splitNote(data []byte) (name, value []byte) {
	in := varints{rest: data}
	name = in.bytes()
	return name, in.rest
}

func noteKey(name string) []byte { return append([]byte{prefixArchiveNote}, name...) }

func (s *Store) putArchiveNote(data []byte) error {
	name, value := splitNote(data)
	if len(value) == 0 {
		return s.writes().Delete(noteKey(string(name)), nil)
	}
	return s.writes().Set(noteKey(string(name)), value, nil)
}

func (s *Store) putArchived(key QueueKey, offset int64) error {
	q := s.queue(key)
	if q == nil || offset <= q.Archived {
		return nil
	}
	q.Archived, s.topics[key.Topic].archived = offset, true
	return s.putHead(q)
}

func (s *Store) forgetArchive(id TopicID) error {
	err := s.deleteAll(idKey(prefixArchiveRun, id))
	if topic := s.topics[id]; topic != nil {
		topic.archived = false
		for q := range topic.queues.all {
			q.Archived = 0
			err = errors.Join(err, s.putHead(q))
		}
	}
	return err
}

// ArchiveNote returns the value that is kept under a name, or nil.
func (s *Store) ArchiveNote(name string) (value []byte, err error) {
	_, err = s.get(noteKey(name), func(in *varints) { value = slices.Clone(in.rest) })
	return value, err
}

// ArchiveRuns visits a queue's runs in order, from the one that holds or follows an offset.
func (s *Store) ArchiveRuns(q QueueKey, from int64, visit func(ArchiveRun) (more bool)) error {
	return s.iterate(s.db, queueKey(prefixArchiveRun, q), func(it *pebble.Iterator) error {
		// A second seek would forget that the first has failed.
		for ok := it.SeekLT(offsetKey(prefixArchiveRun, q, from+1)) || it.Error() == nil && it.First(); ok; ok = it.Next() {
			r := ArchiveRun{Queue: q, From: parseOffset(it.Key())}
			if err := s.decode(it.Key(), it.Value(), r.decode); err != nil || r.To > from && !visit(r) {
				return err
			}
		}
		return nil
	})
}

// LastArchiveRun returns a queue's newest run, if it has any.
func (s *Store) LastArchiveRun(q QueueKey) (run ArchiveRun, found bool, err error) {
	err = s.iterate(s.db, queueKey(prefixArchiveRun, q), func(it *pebble.Iterator) error {
		if found = it.Last(); !found {
			return nil
		}
		run.Queue, run.From = q, parseOffset(it.Key())
		return s.decode(it.Key(), it.Value(), run.decode)
	})
	return run, found, err
}

// ArchivedQueues returns the queues that have runs, in order. The topic may have been deleted.
func (s *Store) ArchivedQueues(topic TopicID) (queues []QueueKey, err error) {
	err = s.iterate(s.db, idKey(prefixArchiveRun, topic), func(it *pebble.Iterator) error {
		for ok := it.First(); ok; ok = it.SeekGE(after(queueKey(prefixArchiveRun, queues[len(queues)-1]))) {
			queues = append(queues, parseQueue(it.Key()[1:]))
		}
		return nil
	})
	return queues, err
}

// EverArchived reports whether the archive has gone through any of a topic's messages.
func (s *Store) EverArchived(id TopicID) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[id] != nil && s.topics[id].archived
}
