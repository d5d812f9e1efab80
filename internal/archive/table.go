package archive

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"reflect"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/state"
)

const (
	commitAttemptsMax = 12
	conflictWait      = 10 * time.Millisecond
	tableNote         = "table/"
	noteVersion       = 1
)

// table is a topic's table, for one turn of one term.
type table struct {
	*Job
	term  broker.Term
	name  string       // of the topic
	topic *state.Topic // nil if it has been deleted
	memo  *topicMemo
	home  string // the format and the place, as the settings give them
	kept  keptTable

	lake     lake.Table
	snapshot lake.Snapshot
	marks    Marks
	schema   *rows.Schema
}

// keptTable is what the replicated state says of a table. It is empty until the table has been created.
type keptTable struct {
	Version  int             `json:"version"`
	Home     string          `json:"home"`
	Broker   string          `json:"broker"`   // the name in its rows, which outlasts a change of brokerName
	TopicIDs []state.TopicID `json:"topicIds"` // the lives of the topic that it has rows of
}

func (j *Job) keptTable(topic string) (kept keptTable, err error) {
	data, err := j.State.ArchiveNote(tableNote + topic)
	if err == nil && data != nil {
		if err = json.Unmarshal(data, &kept); err == nil && kept.Version != noteVersion {
			err = fmt.Errorf("%w: its record has version %d", state.ErrVersion, kept.Version)
		}
	}
	return kept, err
}

func (t *table) keep(kept keptTable) error {
	kept.Version = noteVersion
	data, err := json.Marshal(kept)
	if err == nil {
		err = t.Broker.Log(t.term, state.ArchiveNoteRecord(tableNote+t.name, data))
	}
	if err == nil {
		t.kept = kept
	}
	return err
}

// open needs the turn. It changes nothing but to finish a commit that was logged.
func (j *Job) open(ctx context.Context, topic string) (t *table, err error) {
	t = &table{Job: j, name: topic}
	if t.term, err = j.Broker.Term(); err != nil {
		return nil, err
	} else if t.kept, err = j.keptTable(topic); err != nil {
		return nil, err
	}
	t.topic = j.State.Topic(topic)
	j.withMemo(topic, func(m *topicMemo) { t.memo = m })
	if j.shared == nil {
		shared := j.formats.catalog != nil
		if !shared {
			if shared, err = blob.CanCreate(ctx, j.Store, ""); err != nil {
				return nil, err
			}
		}
		j.shared = &shared
	}
	if *j.shared {
		t.lake, t.home = j.formats.open(lake.PlaceIn(j.Store, TableName(topic)), lake.PublishIfAbsent(j.Store))
	} else {
		t.lake, t.home = j.formats.open(lake.PlaceIn(j.Store, TableName(j.Config.BrokerName)+"/"+TableName(topic)), t.publishLogged)
		if err := t.finishLogged(ctx); err != nil {
			return nil, err
		}
	}
	return t, t.load(ctx)
}

func (t *table) load(ctx context.Context) error {
	snapshot, err := t.lake.Load(ctx)
	if err != nil {
		return err
	}
	if version := snapshot.Marks[markVersion]; version != "" && version != formatVersion {
		return fmt.Errorf("%w: a later release has written it, with %s %.20q", state.ErrVersion, markVersion, version)
	} else if owner := snapshot.Marks[markTopic]; owner != "" && owner != t.name {
		return fmt.Errorf("%s is the table of topic %.255q, whose name this store or catalog takes for the same", t.lake.Place().URL, owner)
	}
	if err := t.take(snapshot); err != nil {
		t.memo.marksChecked = 0
		return err
	}
	if token := snapshot.Marks[markCommit+t.broker()]; token != t.memo.token {
		t.memo.token = token
		t.memo.strangers++
		// Whoever made that commit may have stopped short of the version hint, by which readers find it.
		t.withMemo(t.name, func(m *topicMemo) { m.upkeep.sinceTidy = commitsPerTidy })
	}
	return nil
}

func (t *table) take(snapshot lake.Snapshot) (err error) {
	t.snapshot = snapshot
	t.marks, err = ParseMarks(snapshot.Marks)
	if snapshot.Created {
		t.withMemo(t.name, func(m *topicMemo) { m.url = t.lake.Place().URL })
	}
	return err
}

// broker returns the name that this broker's rows bear.
func (t *table) broker() string {
	if t.kept.Broker == "" || t.hasMoved() && !t.hasRowsOf(t.kept.Broker) {
		return t.Config.BrokerName
	}
	return t.kept.Broker
}

// commit makes a change on the snapshot. It passes over the commits of other groups and engines, unless they touch
// what the change rests on; and never over one under this broker's name, which only a deposed leader can have made.
func (t *table) commit(ctx context.Context, change lake.Change) error {
	token, layout, strangers := rand.Text(), t.snapshot.Layout, t.memo.strangers
	change.Marks = maps.Collect(maps.All(change.Marks))
	change.Marks[markCommit+t.broker()] = token
	for attempt := 1; ; attempt++ {
		if err := t.confirm(); err != nil {
			return err
		}
		change.Time = t.Now()
		next, err := t.lake.Commit(ctx, t.snapshot, change)
		if err == nil {
			return t.committed(next, token)
		} else if !errors.Is(err, lake.ErrConflict) || attempt == commitAttemptsMax {
			return err
		}
		if err := sleep(ctx, randomWait(conflictWait*time.Duration(attempt*attempt))); err != nil {
			return err
		} else if err := t.load(ctx); err != nil {
			return err
		}
		if t.memo.token == token { // a request was repeated, and met itself
			t.memo.strangers = strangers
			return t.committed(t.snapshot, token)
		} else if t.memo.strangers != strangers || !reflect.DeepEqual(layout, t.snapshot.Layout) {
			return err
		} else if err := t.checkPresent(ctx, change.Remove); err != nil {
			return err
		}
	}
}

// randomWait draws whole milliseconds from crypto/rand, which a simulation can seed.
func randomWait(longest time.Duration) time.Duration {
	millis, _ := rand.Int(rand.Reader, big.NewInt(longest.Milliseconds())) // it has no failure
	return time.Duration(millis.Int64()) * time.Millisecond
}

func (t *table) committed(next lake.Snapshot, token string) error {
	t.memo.token = token
	t.withMemo(t.name, func(m *topicMemo) {
		m.counters.Commits++
		m.upkeep.sinceMerge++
		m.upkeep.sinceTidy++
		m.lastCommit = t.Now()
	})
	return t.take(next)
}

// confirm fails unless this node still leads in the same term, and the topic is still to be written.
func (t *table) confirm() error {
	term, err := t.Broker.Term()
	if err != nil {
		return err
	} else if term != t.term {
		return errDeposed
	} else if topic := t.State.Topic(t.name); topic != nil && t.Broker.ArchiveMode(topic) != broker.Archived {
		return ErrPaused
	}
	return nil
}

var errDeposed = &broker.Error{Kind: broker.NotLeader, Text: "this node has lost the lead of its group"}

// checkPresent fails with a conflict if another engine has removed any of the files, or deleted rows of one.
func (t *table) checkPresent(ctx context.Context, files []lake.File) error {
	if len(files) == 0 {
		return nil
	}
	masked := map[string]bool{}
	for _, f := range files {
		masked[f.Name] = f.Masked
	}
	err := t.lake.Files(ctx, t.snapshot, func(f lake.File) error {
		if was, found := masked[f.Name]; found && was == f.Masked {
			delete(masked, f.Name)
		}
		return nil
	})
	if err == nil && len(masked) > 0 {
		err = fmt.Errorf("%w: %d of the files to replace have been rewritten", lake.ErrConflict, len(masked))
	}
	return err
}
