package reconcile_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/archive/tampertest"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/lake"
	"github.com/varvemq/varve/internal/lake/rows"
	"github.com/varvemq/varve/internal/lake/rows/typed"
	"github.com/varvemq/varve/internal/state"
)

type faults = reconcile.Faults

func TestRandomDamageIsCountedAndMendedInLittleMemory(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format, func(c *config.Config) { c.Archive.Partition.ByTag = true })
		r.archive(4, day)
		r.Cramp(4, 50, 1000)
		sound, random := r.table.Digests(), rand.New(rand.NewPCG(6, 1))
		for range 3 {
			var want faults
			var add, remove []lake.File
			for _, f := range r.table.List() {
				all := r.table.Read(f)
				some := random.IntN(len(all))
				switch random.IntN(7) {
				case 0:
					r.table.Delete(f)
					want.Missing, want.Files = want.Missing+f.Rows, want.Files+1
					continue
				case 1:
					all, want.Missing = slices.Delete(all, some, some+1), want.Missing+1
				case 2:
					all, want.Duplicated = append(all, all[some:]...), want.Duplicated+int64(len(all)-some)
				case 3:
					all[some].BornTime, want.Altered = 1000, want.Altered+1
				case 4:
					all[some].Offset, want.Missing, want.Foreign = all[some].Offset+100, want.Missing+1, want.Foreign+1
				case 5:
					rival := all[some].Clone()
					rival.Body, all, want.Foreign = []byte("{}"), append(all, rival), want.Foreign+1
				default:
					continue
				}
				add, remove = append(add, r.table.Write(all...)...), append(remove, f)
			}
			r.table.Swap(add, remove...)
			left := r.finds(want).Left
			for commits := 0; left != (faults{Foreign: want.Foreign}); commits++ {
				if left = r.run(reconcile.Repair).Left; commits == 10 {
					t.Fatalf("repairs leave %+v", left)
				}
				r.finds(left)
			}
			for commits := 0; left.Foreign > 0 && commits < 10; commits++ {
				left = r.run(reconcile.Quarantine).Left
			}
			if r.finds(faults{}); !maps.Equal(r.table.Digests(), sound) {
				t.Fatal("the table has other rows than at first")
			}
		}
	})
}

func TestAFileThatIsListedTwiceKeepsItsRows(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.archive(2, 0)
	sound, twice := r.table.Digests(), r.table.List()[0]
	r.table.Swap([]lake.File{twice})
	r.finds(faults{Duplicated: 30})
	if r.run(reconcile.Repair); !maps.Equal(r.table.Digests(), sound) {
		t.Error("the table has other rows than at first")
	}
}

func TestMisleadingFilesAreRewritten(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, topic+".json"), []byte(`{"type": "object", "properties": {"n": {"type": "integer"}, "m": {"type": "integer"}}}`), 0o600); err != nil {
			t.Fatal(err)
		}
		r := start(t, format, func(c *config.Config) { c.Archive.SchemaDir = dir })
		r.archive(4, time.Second)
		r.finds(faults{})
		sound, files := r.table.Digests(), r.table.List()
		var err error
		r.table.Schema, err = rows.LoadSchema(filepath.Join(dir, topic+".json"))
		r.ok(err)
		lies := slices.Concat(r.table.Write(r.table.Read(files[0])...), r.table.Write(r.table.Read(files[1])...))
		tampertest.StatsOf(r.table.Newest().Layout, lies[0], rows.ColumnOffset).Upper = int64(3)
		lies[1].Partition.Start, lies[1].Stats = lies[1].Partition.Start.Add(day), nil
		// A file whose typed columns are null claims to come from the schema that they fit.
		right := r.table.Schema.Fingerprint()
		r.table.Schema, err = typed.Parse("other.json", []byte(`{"type": "object", "properties": {"m": {"type": "integer"}}}`))
		r.ok(err)
		lies = append(lies, r.table.Write(r.table.Read(files[3])...)...)
		r.table.Spoil(lies[2], func(data []byte) []byte {
			return bytes.Replace(data, []byte(r.table.Schema.Fingerprint()), []byte(right), 1)
		})
		r.table.Swap(lies, files[0], files[1], files[3])
		r.finds(faults{Files: 3})
		r.run(reconcile.Repair)
		if r.finds(faults{}); !maps.Equal(r.table.Digests(), sound) {
			t.Error("the table has other rows than at first")
		}
	})
}

func TestAnUnreadableFileStaysUnlessAllOfItIsReplaced(t *testing.T) {
	t.Parallel()
	r := start(t, config.Delta)
	r.archive(2, 30*time.Minute)
	r.advance(3*day - time.Minute)
	r.ok(r.Clean()) // the first commit's messages expire
	r.archive(2, time.Second)
	files := r.table.List()
	mixed := r.table.Write(r.table.Read(files[0], files[1])...)
	forged := r.table.Read(files[2])[0]
	forged.Offset = 500
	withForged := r.table.Edit(files[2], func(all []*rows.Row) []*rows.Row { return append(all, forged) })
	r.table.Swap(mixed, files[0], files[1])
	for _, f := range []lake.File{mixed[0], withForged[0], files[3]} {
		r.table.Spoil(f, tampertest.FlipBit)
	}
	report := r.run(reconcile.Repair)
	if report.Left != (faults{Missing: 30, Files: 2}) {
		t.Errorf("got %+v", report)
	}
	for _, f := range report.BadFiles {
		if f.Repairable != (f.Name == files[3].Name) {
			t.Errorf("got %+v", f)
		}
	}
}

func TestOtherGroupsAndDeletedTopicsAreNoFault(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format)
		other := start(t, format, func(c *config.Config) { c.BrokerName, c.Archive.URL = "other", r.config.Archive.URL })
		r.archive(1, 0)
		_, err := r.Broker.DeleteTopic(topic)
		r.ok(err)
		r.create(nil)
		r.archive(1, 0)
		other.archive(1, 0)
		if report := r.finds(faults{}); report.Messages != 30 || report.Digests != 30 || report.Others != 30 {
			t.Errorf("got %+v", report)
		}

		sound, files := r.table.Digests(), r.table.List()
		all := r.table.Read(files...)
		r.table.Swap(r.table.Write(slices.Concat(all, all)...), files...)
		r.finds(faults{Duplicated: 60})
		r.run(reconcile.Repair)
		other.finds(faults{Duplicated: 30})
		if other.run(reconcile.Repair); !maps.Equal(r.table.Digests(), sound) {
			t.Error("the table has other rows than at first")
		}
		all[0].Epoch, all[1].TopicID, all[2].Queue, all[3].Broker, all[4].Offset = 9, 99, 7, "nobody", -1
		r.table.Swap(r.table.Write(all[:5]...))
		r.finds(faults{Foreign: 5})
	})
}

func TestCompactedMessagesAreHeldToTheirDigests(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.create(map[string]string{"cleanup.policy": "compact"})
	r.archive(1, 0)
	r.advance(time.Hour)
	for more, err := true, error(nil); more; r.ok(err) {
		more, err = r.Mover().Compact(t.Context())
	}
	if report := r.finds(faults{}); report.Digests != 30 {
		t.Fatalf("got %+v", report)
	}
	sound := r.table.Digests()
	without := func(offset int64) func([]*rows.Row) []*rows.Row {
		return func(all []*rows.Row) []*rows.Row {
			return slices.DeleteFunc(all, func(row *rows.Row) bool { return row.Offset == offset })
		}
	}
	r.table.Edit(r.table.List()[0], without(7))
	if r.run(reconcile.Repair); !maps.Equal(r.table.Digests(), sound) {
		t.Error("the rows of live messages are not back")
	}
	r.table.Edit(r.table.List()[0], without(2))
	if report := r.finds(faults{Missing: queues}); report.Lasting != report.Faults || report.Findings[0].From != 2 {
		t.Errorf("got %+v", report)
	}
}

func TestAGapIsRefilledFromMessagesThatWereHealed(t *testing.T) {
	t.Parallel()
	r := start(t, config.Delta)
	r.archive(1, 0)
	r.ok(r.send(5))
	q := state.QueueKey{Topic: r.Store.State().Topic(topic).ID}
	givenUp := state.ArchiveRun{Queue: q, From: 10, To: 15, Kind: state.RunLost}
	term, err := r.Broker.Term()
	r.ok(err)
	r.ok(r.Broker.Log(term, givenUp.Record(), state.Record{Kind: state.KindArchived, Queue: q, Offset: givenUp.To}))
	forged := r.table.Read(r.table.List()[0])[0]
	forged.Queue, forged.Offset = 0, 12
	r.table.Swap(r.table.Write(forged))
	r.finds(faults{Missing: 5, Foreign: 1})
	r.run(reconcile.Quarantine)
	r.run(reconcile.Repair)
	r.finds(faults{})
	r.archive(1, 0)
	r.advance(10 * day)
	r.ok(r.Clean())
	if report := r.finds(faults{}); report.Unchecked != 5 {
		t.Errorf("got %+v", report)
	}
}

func TestAnOutageIsNoFaultOfTheTable(t *testing.T) {
	t.Parallel()
	r := start(t, config.Iceberg)
	r.archive(1, 0)
	down := errors.New("the store is down")
	r.faults.SetRule(func(request blobtest.Request) blobtest.Fault {
		if request.Kind == blobtest.Read && strings.HasSuffix(request.Name, ".parquet") {
			return blobtest.Fault{Err: down}
		}
		return blobtest.Fault{}
	})
	if report, err := r.Reconcile(t.Context(), topic, reconcile.Repair, func(reconcile.Progress) {}); !errors.Is(err, down) {
		t.Errorf("got %+v, %v", report, err)
	}
	r.faults.SetRule(nil)
	r.finds(faults{})
}

func TestCommitsMergesAndExpiryMeanwhileRaiseNoAlarm(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format)
		r.archive(8, 0)
		r.table.Delete(r.table.List()[7])
		steps := map[string]bool{}
		report, err := r.Reconcile(t.Context(), topic, reconcile.Repair, func(p reconcile.Progress) {
			if !steps[p.Step] {
				steps[p.Step] = true
				r.archive(1, time.Minute)
				r.ok(r.Archive().Tend(t.Context(), topic))
			}
		})
		if r.ok(err); report.Faults != (faults{Missing: 30, Files: 1}) || report.Left != (faults{}) {
			t.Errorf("got %+v", report)
		}

		// Another engine compacts the table and deletes its files, and then all messages expire.
		clear(steps)
		report, err = r.Reconcile(t.Context(), topic, reconcile.Verify, func(p reconcile.Progress) {
			if files := r.table.List(); len(steps) == 0 {
				r.table.Swap(r.table.Write(r.table.Read(files...)...), files...)
				r.table.Delete(files[0])
			} else if !steps[p.Step] {
				r.advance(10 * day)
				r.ok(r.Clean())
			}
			steps[p.Step] = true
		})
		if r.ok(err); report.Faults != (faults{}) || report.Digests != int64(r.sent) {
			t.Errorf("got %+v", report)
		}
	})
}

func TestTheScheduledRunReadsWhatIsNewAndRepairs(t *testing.T) {
	tampertest.EachFormat(t, func(t *testing.T, format config.TableFormat) {
		r := start(t, format)
		step := func(want faults) (rowsRead int64) {
			t.Helper()
			before := r.Status()[0].RowsRead
			r.ok(r.Step(t.Context()))
			after := r.Status()[0]
			if after.Left != want {
				t.Fatalf("want %+v, got %+v", want, after)
			}
			return after.RowsRead - before
		}
		r.archive(9, time.Second)
		step(faults{})
		r.archive(1, time.Second)
		if read := step(faults{}); read < 30 || read >= 300 { // an old file may have its turn
			t.Errorf("read %d rows, of which 30 are new", read)
		}
		r.ok(r.Archive().Tend(t.Context(), topic))
		if read := step(faults{}); read != 300 || len(r.table.List()) != 1 {
			t.Errorf("read %d rows after a merge of 300", read)
		}

		sound := r.table.Digests()
		for _, tamper := range []func(lake.File){
			r.table.Delete,
			func(f lake.File) { r.table.Swap(nil, f) },
			func(f lake.File) { r.table.Swap(r.table.Write(r.table.Read(f)[0])) },
			func(f lake.File) { r.table.Delete(f); r.finds(faults{Missing: f.Rows, Files: 1}) },
		} {
			tamper(r.table.List()[0])
			if step(faults{}); !maps.Equal(r.table.Digests(), sound) {
				t.Fatal("the table has other rows than at first")
			}
			step(faults{})
		}

		// Rot changes neither a file's size nor its time.
		r.RereadEvery(2)
		step(faults{})
		rotten := r.table.List()[0]
		info, err := os.Stat(r.table.Path(rotten))
		r.ok(err)
		r.table.Spoil(rotten, tampertest.FlipBit)
		r.ok(os.Chtimes(r.table.Path(rotten), info.ModTime(), info.ModTime()))
		step(faults{})
		step(faults{})
		r.finds(faults{})

		forged := r.table.Read(r.table.List()[0])[0]
		forged.Broker = "nobody"
		r.table.Swap(r.table.Write(forged))
		step(faults{Foreign: 1})
		step(faults{Foreign: 1})
	})
}
