package archive

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/state"
)

// Pinned is a table between two of this broker's commits. Until it is released, this job neither merges nor deletes
// the table's files, but goes on appending.
type Pinned struct {
	Topic    string
	Table    lake.Table // only to read: see Commit
	Snapshot lake.Snapshot
	Marks    Marks
	Broker   string       // the name that this broker's rows bear
	Schema   *rows.Schema // for a Writer; nil if there is none

	job       *Job
	term      broker.Term
	strangers int
	lastRuns  map[state.QueueKey]state.ArchiveRun
	release   sync.Once
}

// Pin returns a topic's table, with the kept digests of exactly the rows that this broker has committed to it.
// The topic may be paused or deleted. It fails with ErrOff, ErrNoTable or ErrTableGone, and on a node that does not lead.
func (j *Job) Pin(ctx context.Context, topic string) (p *Pinned, err error) {
	err = j.withTable(ctx, topic, func(ctx context.Context, t *table) (err error) {
		if err := t.checkThere(); err != nil {
			return err
		} else if t.kept.Home == "" {
			return ErrNoTable
		}
		if t.topic != nil && t.Broker.ArchiveMode(t.topic) == broker.Archived {
			err = t.establish(ctx)
		} else if t.hasMoved() {
			err = fmt.Errorf("it is %s, and the settings now lead to %s", t.kept.Home, t.home)
		} else if _, err = t.claim(); err == nil {
			t.schema, err = t.loadSchema()
		}
		if err == nil && t.topic != nil && slices.Contains(t.kept.TopicIDs, t.topic.ID) {
			err = t.settle(ctx)
		}
		if err != nil {
			return err
		}
		lastRuns, err := t.lastRuns()
		if err == nil {
			p = t.pin(lastRuns)
		}
		return err
	})
	return p, err
}

// PinToRead is Pin for whoever only wants the rows, whichever store wrote them. It has no runs, and cannot commit.
func (j *Job) PinToRead(ctx context.Context, topic string) (p *Pinned, err error) {
	err = j.withTable(ctx, topic, func(_ context.Context, t *table) error {
		if !t.snapshot.Created {
			return ErrNoTable
		}
		p = t.pin(nil)
		p.strangers = -1
		return nil
	})
	return p, err
}

// Recreate makes a table that is gone again, empty, so that its rows count as missing. It is for a person to ask for.
func (j *Job) Recreate(ctx context.Context, topic string) error {
	return j.withTable(ctx, topic, func(ctx context.Context, t *table) error {
		if t.topic == nil || t.Broker.ArchiveMode(t.topic) != broker.Archived {
			return ErrPaused
		}
		return t.establish(ctx)
	})
}

func (t *table) pin(lastRuns map[state.QueueKey]state.ArchiveRun) *Pinned {
	t.withMemo(t.name, func(m *topicMemo) { m.pins++ })
	return &Pinned{
		Topic: t.name, Table: t.lake, Snapshot: t.snapshot, Marks: t.marks, Broker: t.broker(), Schema: t.schema,
		job: t.Job, term: t.term, strangers: t.memo.strangers, lastRuns: lastRuns,
	}
}

// lastRuns copies the runs that later commits may lengthen.
func (t *table) lastRuns() (map[state.QueueKey]state.ArchiveRun, error) {
	runs := map[state.QueueKey]state.ArchiveRun{}
	for _, id := range t.kept.TopicIDs {
		queues, err := t.State.ArchivedQueues(id)
		for i := 0; i < len(queues) && err == nil; i++ {
			runs[queues[i]], _, err = t.State.LastArchiveRun(queues[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return runs, nil
}

// Release may be called more than once.
func (p *Pinned) Release() {
	p.release.Do(func() { p.job.withMemo(p.Topic, func(m *topicMemo) { m.pins-- }) })
}

// Spans returns the queues that have runs, in order, each with the offset at which those end.
func (p *Pinned) Spans() []state.Span {
	spans := make([]state.Span, 0, len(p.lastRuns))
	for q, run := range p.lastRuns {
		spans = append(spans, state.Span{Queue: q, To: run.To})
	}
	slices.SortFunc(spans, func(a, b state.Span) int { return state.CompareQueues(a.Queue, b.Queue) })
	return spans
}

// Runs visits a queue's runs as they were at the snapshot, from the one that holds or follows an offset. They leave no
// offset out between the first and the last.
func (p *Pinned) Runs(q state.QueueKey, from int64, visit func(state.ArchiveRun) (more bool)) error {
	last := p.lastRuns[q]
	if last.To <= from {
		return nil
	}
	return p.job.State.ArchiveRuns(q, from, func(run state.ArchiveRun) bool {
		if run.From < last.From {
			return visit(run)
		}
		visit(last)
		return false
	})
}

// Source returns a reader of the broker's messages, as the rows that they are in this table.
func (p *Pinned) Source() *Source { return &Source{reader: p.job.Reader, broker: p.Broker} }

// NewWriter returns a writer of files like the table's. It is lean, since the job's own may be at work beside it.
func (p *Pinned) NewWriter(place lake.Place) (*rows.Writer, error) {
	return rows.NewWriter(place, p.Snapshot.Layout, rows.Options{Schema: p.Schema, Lean: true})
}

// Commit adds and removes files in the table as it is by now. It fails with lake.ErrConflict if a file to remove is no
// longer there, if the layout has changed, or if another leader may have committed since the snapshot.
func (p *Pinned) Commit(ctx context.Context, add, remove []lake.File) error {
	return p.job.withTable(ctx, p.Topic, func(ctx context.Context, t *table) error {
		if t.term != p.term {
			return errDeposed
		} else if t.memo.strangers != p.strangers || !reflect.DeepEqual(t.snapshot.Layout, p.Snapshot.Layout) {
			return fmt.Errorf("%w since it was read", lake.ErrConflict)
		} else if err := t.checkPresent(ctx, remove); err != nil {
			return err
		}
		// Another pin of the same snapshot would make the same repair.
		t.memo.strangers++
		p.strangers++
		return t.commit(ctx, lake.Change{Add: add, Remove: remove})
	})
}
