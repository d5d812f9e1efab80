package state

import (
	"bytes"
	"testing"
)

// stored is a value of the index.
type stored interface {
	decode(*varints)
	append([]byte) []byte
}

func FuzzValues(f *testing.F) {
	kinds := []func() stored{
		func() stored { return new(Item) }, func() stored { return new(Bounds) }, func() stored { return new(Object) },
		func() stored { return new(runHead) }, func() stored { return &openRun{spanOf: map[QueueKey]int{}} },
	}
	run := &openRun{spanOf: map[QueueKey]int{}}
	run.add(&Record{Queue: QueueKey{1, 2}, Offset: 3, Time: 4, Data: []byte("twelve bytes")})
	for _, seed := range []stored{&Item{Status: Leased, Due: 9}, &Bounds{Min: 1, Max: 300}, &Object{ID: 5, Name: "a.vo"}, &run.runHead, run} {
		f.Add(seed.append(nil))
	}
	f.Add(appendVarints(nil, 1, 2, 0, 2, 48, 1000, 90, 7, 90, 0, 90, 7)) // a run of the journal
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, kind := range kinds {
			first, second, in := kind(), kind(), &varints{rest: data}
			if first.decode(in); in.bad {
				continue
			}
			in = &varints{rest: first.append(nil)}
			if second.decode(in); in.bad || !bytes.Equal(second.append(nil), first.append(nil)) {
				t.Fatalf("%+v comes back as %+v", first, second)
			}
		}
		// These have no encoder of their own, and must only stay inside their input.
		new(Piece).decode(&varints{rest: data})
		new(marks).decode(&varints{rest: data})
		appendTagged(nil, &varints{rest: data}, [3]byte{})
		loadsJournal(t, data)
	})
}

func loadsJournal(t *testing.T, page []byte) {
	s, in := &Store{topics: map[TopicID]*topicState{1: {}}}, &varints{rest: page}
	for len(in.rest) > 0 && s.loadJournalRun(in) == nil {
		for _, q := range s.unsaved {
			if int64(len(q.tail)) != q.Max*indexEntryBytes {
				t.Fatalf("queue %d ends at %d, with %d bytes of entries", q.key.ID, q.Max, len(q.tail))
			}
		}
	}
}

// The data of a record has decoders of its own, which varve store dump and a restore run.
func FuzzRecordData(f *testing.F) {
	for _, r := range everyKind() {
		f.Add(r.append(nil))
	}
	f.Add(QueueStartRecord(QueueKey{1, 2}, 3).append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		var r Record
		if len(data) == 0 {
			return
		} else if _, err := r.decode(data); err != nil || r.Kind == KindMessage {
			return
		}
		r.Describe()
		var b Builder
		if err := new(Imported).Import(&b, &r, false); err == nil {
			if _, err := readAll(b.Finish()); err != nil {
				t.Fatalf("%+v is imported as a record that cannot be read: %v", r, err)
			}
		}
	})
}
