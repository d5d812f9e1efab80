package node_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/node"
)

// live gives the store a history with every kind of record, and checkpoints along the way.
func (r *rig) live() {
	r.t.Helper()
	for round := range int64(3) {
		r.fill(orders, 300, 200)
		r.fill(second, 7, 200)
		r.send(broker.Queue{Topic: "scratch"}, "soon deleted")
		r.ok(r.Broker.CommitAndWait("billing", orders, 100*round))
		r.ok(errOf(r.Broker.Lock("billing", "c1", []broker.Queue{orders})))
		r.ok(r.Broker.CommitAndWait("audit", second, round))
		r.ok(errOf(r.Broker.ResetPositions(broker.Reset{Group: "audit", Topic: "orders", Time: -1})))
		r.ok(r.Checkpoint())
		r.ok(errOf(r.Broker.DeleteTopic("scratch")))
	}
	r.send(second, "after the last checkpoint")
}

// outliveSegments lets expiry take the start of the log away.
func (r *rig) outliveSegments() {
	r.t.Helper()
	r.fill(orders, 500, 1000)
	r.advance(r.config.Retention / 2)
	r.fill(orders, 5, 1000)
	r.advance(r.config.Retention/2 + 1e6)
	r.ok(r.Clean())
	r.equal("segments were released", r.Broker.Status().LogStart > 0, true)
}

func (r *rig) newestCheckpoint() string { return r.newest(r.path("checkpoints"), "*") }
func (r *rig) removeState()             { r.ok(r.fs.RemoveAll(r.path("state"))) }

// largestTable is the one with the queues' chunks, if they are many. Of equals it is the newest.
func (r *rig) largestTable(dir string) (largest string) {
	for _, path := range r.glob(dir, "*.sst") {
		if largest == "" || len(r.read(path)) >= len(r.read(largest)) {
			largest = path
		}
	}
	return largest
}

func (r *rig) flipMiddle(path string) { r.flip(path, len(r.read(path))/2) }

func TestLostOrDamagedIndexIsRebuiltUnaided(t *testing.T) {
	faults := map[string]func(r *rig){
		"state removed":         (*rig).removeState,
		"largest table removed": func(r *rig) { r.ok(r.fs.Remove(r.largestTable(r.path("state")))) },
		"largest table emptied": func(r *rig) { r.write(r.largestTable(r.path("state")), nil) },
		"every table flipped": func(r *rig) {
			for _, table := range r.glob(r.path("state"), "*.sst") {
				r.flip(table, 20)
			}
		},
		"manifest removed": func(r *rig) { r.ok(r.fs.Remove(r.newest(r.path("state"), "MANIFEST-*"))) },
		"manifest flipped": func(r *rig) { r.flipMiddle(r.newest(r.path("state"), "MANIFEST-*")) },
		"manifest's end flipped": func(r *rig) {
			manifest := r.newest(r.path("state"), "MANIFEST-*")
			r.flip(manifest, len(r.read(manifest))-3)
		},
		"newest checkpoint's table too":    func(r *rig) { r.removeState(); r.flipMiddle(r.largestTable(r.newestCheckpoint())) },
		"newest checkpoint's contents too": func(r *rig) { r.removeState(); r.flipMiddle(r.newestCheckpoint() + "/CONTENTS") },
		"a digit of the stamp":             func(r *rig) { r.flip(r.path("state", "STAMP"), len(`{"version":`)) },
		"newest checkpoint removed too":    func(r *rig) { r.removeState(); r.ok(r.fs.RemoveAll(r.newestCheckpoint())) },
	}
	for log, prepare := range map[string]func(*rig){"whole log": func(*rig) {}, "after expiry": (*rig).outliveSegments} {
		original := start(t, func(r *rig) { r.config.PullBytesMax = 1 << 20 })
		prepare(original)
		original.live()
		want := original.contents()
		original.stop()
		for name, inflict := range faults {
			t.Run(log+"/"+name, func(t *testing.T) {
				r := newRig(t)
				r.millis.Store(original.millis.Load())
				r.crash(original.sim.AfterKill())
				inflict(r)
				r.ok(r.open())
				r.says(r.Broker.Status().Findings, "the index was rebuilt")
				r.equal("contents", r.contents(), want)
				granted, err := r.Broker.Lock("billing", "c2", []broker.Queue{orders})
				r.ok(err)
				r.equal("locks given to another client", len(granted), 0)
				r.equal("next offset", r.send(orders, "next").Offset, want.bounds[orders].Max)

				r.stop()
				r.ok(r.open())
				r.equal("findings of the next start", len(r.Broker.Status().Findings), 0)
			})
		}
	}
}

// Parts that start after the index has opened read from it too, and may be the first to meet the damage.
func TestNoDamagedBlockOfTheIndexStopsTheStart(t *testing.T) {
	original := start(t)
	original.live()
	original.ok(original.Checkpoint())
	original.stop()
	for _, table := range original.glob(original.path("state"), "*.sst") {
		for at := 0; at < len(original.read(table)); at += 250 {
			r := newRig(t)
			r.crash(original.sim.AfterKill())
			r.flip(table, at)
			if err := r.open(); err != nil {
				t.Fatalf("with byte %d of %s flipped: %v", at, table, err)
			}
			_ = r.Close() // it may meet the damage
			r.Store = nil
		}
	}
}

func TestIndexIsRebuiltFromTheLogAlone(t *testing.T) {
	r := start(t)
	r.live()
	want := r.contents()
	r.stop()
	r.removeState()
	r.ok(r.fs.RemoveAll(r.path("checkpoints")))
	report := r.check()
	r.says(report.Notes, "makes it again from the log")
	r.equal("problems", report.Problems, []string{})
	r.ok(r.open())
	r.says(r.Broker.Status().Findings, "rebuilt from the whole log")
	r.equal("contents", r.contents(), want)
}

func TestIndexThatCannotBeRebuiltStopsTheStart(t *testing.T) {
	r := start(t)
	r.outliveSegments()
	r.stop()
	r.removeState()
	for _, dir := range r.glob(r.path("checkpoints"), "*") {
		r.flipMiddle(r.largestTable(dir))
	}
	before := r.checksums(append(r.segments(), r.files(r.path("checkpoints"))...))
	r.says(r.open(), "cannot be rebuilt", "no checkpoint is sound")
	r.equal("log and checkpoints", r.checksums(append(r.segments(), r.files(r.path("checkpoints"))...)), before)
	r.says(r.check().Problems, "no sound checkpoint")
}

func TestRunRebuildsAnIndexFoundDamagedByARead(t *testing.T) {
	r := start(t)
	const count = 5000
	r.fill(orders, count, 1)
	want := r.contents()
	r.stop()
	r.flipMiddle(r.largestTable(r.path("state"))) // among the queue's chunks, which a start does not read

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o, ready, ended := r.options(), make(chan node.Addresses, 2), make(chan error, 1)
	o.Ready = func(a node.Addresses) { ready <- a }
	go func() { ended <- node.Run(ctx, o) }()
	var addresses node.Addresses
	select {
	case addresses = <-ready:
	case err := <-ended:
		t.Fatal(err)
	}
	client, err := admin.NewClient(addresses.Admin)
	r.ok(err)
	defer client.Close()
	status, err := client.Status(ctx)
	r.ok(err)
	r.equal("findings at the start", status.Findings, []string{})

	var offset int64
	r.eventually("the whole queue is read", func() bool {
		for offset < count {
			result, err := client.Read(ctx, "orders", admin.Read{Queues: []admin.Cursor{{Offset: &offset}}})
			if err != nil {
				return false
			}
			r.equal("next offset", result.Queues[0].Next, offset+int64(len(result.Queues[0].Messages)))
			offset = result.Queues[0].Next
		}
		return true
	})
	status, err = client.Status(ctx)
	r.ok(err)
	r.says(status.Findings, "the index was rebuilt")
	client.Close()
	cancel()
	r.ok(<-ended)
	r.equal("further calls of Ready", len(ready), 0)
	r.ok(r.open())
	r.equal("contents", r.contents(), want)
}

func TestDamagedTableNeverReachesACheckpoint(t *testing.T) {
	r := start(t)
	r.fill(orders, 5000, 1)
	want := r.contents()
	r.ok(r.Save())
	r.flipMiddle(r.largestTable(r.path("state")))
	r.says(r.Checkpoint(), "the index is damaged")
	r.says(r.Close(), "the index is damaged")
	r.ok(r.open())
	r.says(r.Broker.Status().Findings, "rebuilt from the whole log")
	r.equal("contents", r.contents(), want)
}

func TestDamageInACheckpointIsNotHandedOn(t *testing.T) {
	r := start(t)
	r.fill(orders, 5000, 1)
	r.ok(r.Checkpoint())
	r.flip(r.largestTable(r.newestCheckpoint()), 20)
	for range 2 {
		r.send(orders, "more")
		r.ok(r.Checkpoint())
	}
	r.stop()
	r.equal("notes", r.check().Notes, []string{})
}

func TestTwoCheckpointsAreKeptAndShareNoFile(t *testing.T) {
	r := start(t, onRealDisk)
	r.live()
	r.stop()
	r.equal("checkpoints", len(r.glob(r.path("checkpoints"), "*")), 2)
	seen := map[string]os.FileInfo{}
	for _, path := range append(r.files(r.path("state")), r.files(r.path("checkpoints"))...) {
		info, err := os.Stat(path)
		r.ok(err)
		for other, otherInfo := range seen {
			if os.SameFile(info, otherInfo) {
				t.Errorf("%s and %s are one file", path, other)
			}
		}
		seen[path] = info
	}
	report, err := node.Check(r.config, nil)
	r.ok(err)
	r.equal("notes and problems", append(report.Notes, report.Problems...), []string{})
}

// mapCounter notes which segments are mapped, which is the only way that entries are read.
type mapCounter struct {
	disk.FS
	mapped sync.Map
}

type countedFile struct {
	disk.File
	note func()
}

func (c *mapCounter) OpenReadOnly(name string) (disk.File, error) {
	f, err := c.FS.OpenReadOnly(name)
	if err != nil || !strings.HasSuffix(name, ".seg") {
		return f, err
	}
	return countedFile{f, func() { c.mapped.Store(name, true) }}, nil
}

func (f countedFile) Map(length int64) (disk.Mapping, error) {
	f.note()
	return f.File.Map(length)
}

func TestRecoveryReadsOnlyTheUnsavedTail(t *testing.T) {
	r := start(t)
	r.fill(orders, 2000, 1000)
	r.ok(r.Save())
	saved := len(r.segments())
	r.fill(orders, 300, 1000)
	r.ok(r.Broker.CommitAndWait("billing", orders, 2100))
	want, segments := r.contents(), r.segments()
	r.crash(r.sim.AfterPowerLoss())

	counter := &mapCounter{FS: r.fs}
	r.fs = counter
	r.ok(r.open())
	r.equal("findings", len(r.Broker.Status().Findings), 0)
	var read []string
	for _, segment := range segments {
		if _, mapped := counter.mapped.Load(segment); mapped {
			read = append(read, segment)
		}
	}
	r.equal("segments read", read, segments[saved-1:])
	r.equal("contents", r.contents(), want)
}
