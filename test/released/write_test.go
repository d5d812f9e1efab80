package released

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

var release = flag.String("write", "", "write this build's stores into "+storesDir+", under this new name")

const (
	// releaseBytesMax keeps the repository small, since every release adds its own.
	releaseBytesMax = 300 << 10

	ordersSchema   = `{"type": "object", "properties": {"total": {"type": "integer"}, "note": {"type": "string"}}}`
	commonSettings = "mappedFileSizeCommitLog=1MiB\nfileReservedTime=3650d\nhotReservedTime=1h\ncoldReservedTime=5h\n" +
		"cleanResourceInterval=24h\ncheckpointInterval=24h\ntieredStoreUrl=file:///tier\narchiveUrl=file:///lake\n"
	backups = "/backups"
)

// newReleaseDir refuses one that exists: what a release has written is never written again.
func newReleaseDir(parent, name string) (string, error) {
	dir := filepath.Join(parent, name)
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists, and a released store must stay as it is: give -write another name", dir)
	}
	return dir, err
}

func TestAReleasesStoresAreNotOverwritten(t *testing.T) {
	parent := t.TempDir()
	if ok(t, errOf(newReleaseDir(parent, "v1"))); errOf(newReleaseDir(parent, "v1")) == nil {
		t.Error("the same name was taken twice")
	}
}

// Without -write the stores are written to a temporary directory, so that the generator cannot rot.
func TestWriteStores(t *testing.T) {
	dir := t.TempDir()
	if *release == "" {
		t.Parallel()
	} else {
		var err error
		ok(t, os.MkdirAll(storesDir, 0o755))
		dir, err = newReleaseDir(storesDir, *release)
		ok(t, err)
		defer func() {
			if t.Failed() {
				ok(t, os.RemoveAll(dir))
			}
		}()
	}
	writeLines(t, filepath.Join(dir, "orders.json"), []string{ordersSchema})
	whole := writeWhole(t, dir)
	total := 0
	for _, s := range []specimen{whole, writeTrimmed(t, dir), writePair(t, dir, whole)} {
		if *release != "" {
			packed := s.files.pack(t)
			total += len(packed)
			ok(t, os.WriteFile(filepath.Join(dir, s.name+packedExt), packed, 0o644))
			writeLines(t, filepath.Join(dir, s.name+expectedExt), s.expected)
		}
	}
	if total > releaseBytesMax {
		t.Errorf("the stores take %d bytes, and may take %d", total, releaseBytesMax)
	}
}

func blankDisk(settings string) files {
	return files{
		clockFile:      fmt.Append(nil, time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC).UnixMilli()),
		leaderSettings: []byte(commonSettings + "storePathRootDir=/n0\n" + settings),
	}
}

// writeWhole keeps the log from its first entry. Its Delta tables are committed through the log, and the last commit
// is logged but not put.
func writeWhole(t *testing.T, schemas string) specimen {
	blank := blankDisk("archiveFormat=delta\n")
	blank[noPutIfAbsent] = nil
	s := newSite(t, blank, schemas).start()
	s.live(func() {})
	s.send(orders, `{"total":15}`)
	s.lake.SetRule(func(r blobtest.Request) blobtest.Fault {
		if r.Kind == blobtest.Put && strings.Contains(r.Name, "_delta_log") {
			return blobtest.Fault{Err: blobtest.ErrInjected}
		}
		return blobtest.Fault{}
	})
	if err := s.Archive().Flush(t.Context(), "orders"); !errors.Is(err, blobtest.ErrInjected) {
		t.Fatalf("the last commit ended with %v", err)
	}
	return s.preserve("whole")
}

// writeTrimmed has let go of its oldest segments, so it needs its checkpoints. It has two directories for the log,
// Iceberg tables, and a backup.
func writeTrimmed(t *testing.T, schemas string) specimen {
	s := newSite(t, blankDisk("storePathCommitLog=/n0/log-a,/n0/log-b\n"), schemas).start()
	s.live(func() { ok(t, s.Release()) })
	if s.Log().Start().Index == 0 {
		t.Fatal("no segment has gone")
	}
	place := blob.NewDir(s.disk, backups)
	ok(t, errOf(s.Mover().Backup(t.Context(), func(name string, data []byte, _ tier.Progress) error { return place.Put(t.Context(), name, data) })))
	return s.preserve("trimmed")
}

// writePair restores another specimen, moves its archive, grows it into a pair, and drains that.
func writePair(t *testing.T, schemas string, from specimen) specimen {
	f := from.files.without("/n0", "/lake", noPutIfAbsent)
	f[leaderSettings] = blankDisk("")[leaderSettings]
	s := newSite(t, f, schemas)
	s.restore(node.RestoreRequest{Place: config.Place{URL: "file:///tier"}, Adopt: true})
	s.start().archive()
	ctx, leader, n0, n1 := t.Context(), s.member(leaderSettings), peerAddress(leaderSettings), peerAddress(followerSettings)
	ok(t, leader.Name(ctx, "n0", n0))
	ok(t, leader.Add(ctx, "n1", n1, true))
	settings := fmt.Sprintf("%sstorePathRootDir=/n1\nreplicaPeers=n0-%s;n1-%s\nreplicaId=n1\n", commonSettings, n0, n1)
	ok(t, disk.WriteFileAtomic(s.disk, followerSettings, []byte(settings)))
	ok(t, s.startNode(followerSettings))
	s.awaitFollower()
	s.await("the replicas are compared", s.Broker.Audit)
	s.send(orders, `{"total":16}`)
	s.spread()
	ok(t, s.Broker.SetStanding(state.Draining))
	s.awaitFollower()
	s.await("the contacts are kept", func() bool { return s.has("/n0/contacts") })
	return s.preserve("pair")
}

// live leaves one round of messages only in the tier, one in cold objects too, and one in the log.
func (s *site) live(afterSealing func()) {
	s.setUp()
	s.loseSomeOfTheArchive()
	for _, age := range []string{"tiered", "cold"} {
		s.trade(age)
		s.archive()
		s.pass(4 * time.Hour)
		s.tendLayers()
		afterSealing()
	}
	s.fillKeyRun()
	s.trade("hot")
	s.consume()
	s.archive()
	s.finish(s.Mover().Compact)
	q := s.State().Bounds(state.QueueKey{Topic: s.State().Topic("orders").ID})
	cold, _, err := s.State().PieceAfter(state.Cold, state.QueueKey{Topic: s.State().Topic("orders").ID}, 0)
	if ok(s.t, err); q.Min >= cold.From || cold.From >= q.Hot || q.Hot >= q.Max {
		s.t.Fatalf("a layer has no message of its own: the cold one starts at %d in %+v", cold.From, q)
	}
}

func (s *site) archive() {
	for _, topic := range s.Reconciler().Topics() {
		ok(s.t, s.Archive().Flush(s.t.Context(), topic))
	}
}

func (s *site) tendLayers() {
	s.finish(s.Mover().Compact)
	for range 3 { // a dead object goes once neither manifest names it
		s.finish(s.Upload)
		s.finish(s.Mover().TendCold)
		ok(s.t, s.Mover().Publish(s.t.Context(), false))
		s.finish(s.TendTier)
		s.pass(time.Minute)
	}
}

// loseSomeOfTheArchive lets messages expire, in the tier too, one after it was archived and one before.
func (s *site) loseSomeOfTheArchive() {
	clicks := broker.Queue{Topic: "clicks"}
	archived := func(on string) { s.putTopic("clicks", 1, map[string]string{"archive": on, "retention.ms": "1000"}) }
	archived("true")
	s.send(clicks, "expired, and archived")
	s.archive()
	archived("false")
	s.send(clicks, "expired, and lost")
	s.finish(s.Upload)
	s.pass(time.Minute)
	ok(s.t, s.Broker.Expire())
	s.putTopic("clicks", 1, map[string]string{"archive": "true", "retention.ms": "-1"})
	s.send(clicks, "kept")
	s.archive()
	ok(s.t, errOf(s.Reconciler().Reconcile(s.t.Context(), "clicks", reconcile.Accept, func(reconcile.Progress) {})))
}

// preserve stops the site. What it expects is what the store showed before, and what its tables hold once it is back.
func (s *site) preserve(name string) specimen {
	s.pass(0)
	expected := s.observe()
	s.stop()
	kept := filesOn(s.t, s.disk, "/")
	kept[clockFile] = fmt.Append(nil, s.millis.Load())
	again := newSite(s.t, kept, s.schemas).start()
	defer again.stop()
	compare(s.t, again.observe(), expected)
	return specimen{name, kept, slices.Sorted(slices.Values(append(expected, again.observeTables()...)))}
}
