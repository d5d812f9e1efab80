//go:build !race

package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"path"
	"strconv"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/delta"
	"github.com/varvemq/varve/internal/lake/iceberg"
	"github.com/varvemq/varve/internal/lake/rows"
)

const (
	withArchive = "seeds: with the archive"
	lakeRoot    = "/lake"
)

var archiveExercised = []string{
	"archive: rows compared", "archive: commits", "archive: merged files", "archive: outages", "archive: failed requests", "archive: lost replies",
}

// archive is what a run has whose topic is written into a table.
type archive struct {
	store      blob.Store    // the whole group's, with no faults
	logged     bool          // it has no put-if-absent
	failing    float64       // the share of its requests that fail,
	failsUntil time.Duration // and until when
	lastData   string
}

func (s *simulation) addArchive(c *config.Config) {
	a := &c.Archive
	a.URL, a.Topics, a.Format = "file://"+lakeRoot, config.TopicPatterns{topic}, pick(s.world, config.Iceberg, config.Delta)
	a.CommitInterval, a.SnapshotsKept = pick(s.world, 300*ms, second), pick(s.world, a.SnapshotsKept, second)
	s.archive = &archive{store: dated{blob.NewDir(simdisk.New(s.random.Uint64()), lakeRoot), s.began}, logged: s.chance(0.4)}
	s.counts[withArchive]++
}

// dated gives files a time, which a simulated disk does not. Those of a commit in progress would else be swept as litter.
type dated struct {
	blob.Store
	made time.Time
}

func (d dated) date(visit func(blob.Info) error) func(blob.Info) error {
	return func(info blob.Info) error { info.Modified = d.made; return visit(info) }
}

func (d dated) List(ctx context.Context, dir string, visit func(blob.Info) error) error {
	return d.Store.List(ctx, dir, d.date(visit))
}

func (d dated) ListAll(ctx context.Context, dir string, visit func(blob.Info) error) error {
	return d.Store.ListAll(ctx, dir, d.date(visit))
}

func (p *process) openArchive(config.Place, disk.FS) (blob.Store, error) {
	store := blobtest.Wrap(p.archive.store)
	slow := blobtest.Wrap(store)
	store.SetRule(p.judgeArchiveRequest)
	slow.SetRule(p.delayArchiveRequest)
	if p.archive.logged {
		return blobtest.WithoutCreate(slow), nil
	}
	return slow, nil
}

// putsData is true of the requests that are made several at once, in an order that is not the seed's to decide.
// So they take no time and draw no dice.
func putsData(r blobtest.Request) bool {
	return r.Kind == blobtest.Put && path.Ext(r.Name) == ".parquet" && path.Base(path.Dir(path.Dir(r.Name))) == lake.DataDir
}

// delayArchiveRequest holds some requests for so long that another leader has committed meanwhile.
func (p *process) delayArchiveRequest(r blobtest.Request) (f blobtest.Fault) {
	if !takesTime(r) || putsData(r) {
		return f
	}
	longest := 5 * ms
	if !p.calm && p.moveRandom.IntN(25) == 0 {
		longest = 4 * second
	}
	return blobtest.Fault{Delay: p.until(time.Duration(p.moveRandom.Int64N(int64(longest))), p.moveTicket)}
}

func (p *process) judgeArchiveRequest(r blobtest.Request) (f blobtest.Fault) {
	a, share, roll := p.archive, 0.01, float64(crc32.ChecksumIEEE([]byte(r.Name)))/math.MaxUint32
	switch {
	case p.ended:
		return blobtest.Fault{Err: errEnded}
	case p.calm:
		share = 0
	case p.now() < a.failsUntil:
		share = a.failing
	}
	if !putsData(r) {
		roll = p.moveRandom.Float64()
	} else if p.bug == forgetfulLake {
		_ = a.store.Delete(p.ctx, a.lastData) // it may never have arrived
		a.lastData = r.Name
	}
	if roll < share/2 {
		f.Err = blobtest.ErrInjected
		p.counts["archive: failed requests"]++
	} else if f.LoseReply = roll < share; f.LoseReply {
		p.counts["archive: lost replies"]++
	}
	if takesTime(r) && !putsData(r) {
		p.note("%v: archive %s %s; %+v", p, r.Kind, path.Dir(r.Name), f)
		p.soon(0, func() {}) // to notice what it proposes next
	}
	return f
}

func (s *simulation) failArchive() {
	s.archive.failing, s.archive.failsUntil = pick(s.world, 0.2, 1), s.now()+s.aWhile()
	s.count("archive: outages", "all")
}

// stepArchive takes the step that the job's goroutine would, or brings its upkeep forward.
func (p *process) stepArchive() {
	if p.settle(); p.store == nil || !p.serving() {
		return
	}
	job, early := p.store.Archive(), p.chance(0.1)
	p.oneAtATime(func() {
		before := job.Status()
		err := p.request(func() (err error) {
			switch {
			case early && p.calm: // a real job's pauses follow the monotonic clock, but here they grow when the clock jumps back
				return job.Flush(p.ctx, topic)
			case early:
				return job.Tend(p.ctx, topic)
			}
			_, err = job.Step(p.ctx)
			return err
		})
		if p.ended { // which of its closing parts has ended the call, and when, is not the seed's to decide
			return
		}
		if p.note("%v: archives; failed: %t", p, err != nil); err != nil && p.logs {
			p.note("%v: log: %v", p, err)
		}
		if after := job.Status(); len(before) > 0 && len(after) > 0 {
			p.counts["archive: commits"] += int(after[0].Commits - before[0].Commits)
			p.counts["archive: merged files"] += int(after[0].MergedFiles - before[0].MergedFiles)
		}
	})
}

// auditArchive waits until no message is owed to the table, and then reads that as another program would.
func (s *simulation) auditArchive() {
	err := errors.New("there is no leader")
	for deadline := s.now() + recoveryPatience; !s.over; s.sleep(300 * ms) {
		if leader := s.leader(); leader != nil {
			status := leader.store.Archive().Status()[0]
			if err = fmt.Errorf("%d messages wait: %w", status.Lag, status.Failure); status.Lag == 0 {
				if err := leader.checkTable(); err != nil {
					s.fail(unarchived, "%v", err)
				}
				return
			}
		}
		if s.now() > deadline {
			s.fail(stuck, "the archive has not caught up: %v", err)
		}
	}
}

// checkTable wants one row for each offset of the leader's queues. Others can only be from a tail that a takeover gave up.
func (p *process) checkTable() error {
	found, filled := map[*send]bool{}, map[slot]bool{}
	err := p.eachRow(func(r *rows.Row) error {
		at := slot{r.Queue, r.Offset}
		number, err := strconv.Atoi(string(r.MessageID))
		if err != nil || number >= len(p.ledger.sends) || !bytes.Equal(r.Body, p.ledger.sends[number].body) {
			return fmt.Errorf("the row for %v is of a message that nobody sent", at)
		}
		sent := p.ledger.sends[number]
		switch known := p.book.offsets[at]; {
		case found[sent]:
			return fmt.Errorf("%v is two rows", sent)
		case sent.unstored:
			return fmt.Errorf("%v is a row, though it was refused as not stored", sent)
		case sent.placed && (sent.slot != at || broker.EpochOf(sent.address) != r.Epoch):
			return fmt.Errorf("%v is at %v, address %d, and its row says %+v", sent, sent.slot, sent.address, r.Identity)
		case r.Epoch == p.identity.Epoch && (known != nil && known != sent || r.Offset >= p.bounds(r.Queue).Max):
			return fmt.Errorf("%v is a row for %v, where its queue does not have it", sent, at)
		}
		found[sent], filled[at] = true, true
		p.counts["archive: rows compared"]++
		return nil
	})
	for queue := range int32(queues) {
		for at, end := (slot{queue, 0}), p.bounds(queue).Max; at.offset < end && err == nil; at.offset++ {
			if known := p.book.offsets[at]; !filled[at] || known != nil && !found[known] {
				err = fmt.Errorf("offset %d of queue %d (%v) has no row", at.offset, queue, known)
			}
		}
	}
	return err
}

func (s *simulation) eachRow(visit func(*rows.Row) error) error {
	ctx, place := context.Background(), lake.PlaceIn(s.archive.store, topic)
	if s.archive.logged {
		place = lake.PlaceIn(s.archive.store, s.config.BrokerName+"/"+topic)
	}
	table := lake.Table(iceberg.Open(place, nil))
	if s.config.Archive.Format == config.Delta {
		table = delta.Open(place, nil)
	}
	snapshot, err := table.Load(ctx)
	if err != nil || !snapshot.Created {
		return err
	}
	reader := rows.NewReader(place, snapshot.Layout)
	return table.Files(ctx, snapshot, func(f lake.File) error { return reader.Rows(ctx, f, visit) })
}
