package archive_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/archive"
	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
)

const topic = "orders"

// rig is a store in memory that archives only when asked to, into a place without put-if-absent.
type rig struct {
	*archive.Job
	t      *testing.T
	faults *blobtest.Faulty
}

func withRig(t *testing.T, requestTimeout time.Duration, test func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, faults: blobtest.Wrap(blobtest.WithoutCreate(blob.NewDir(simdisk.New(2), "/lake")))}
		o := node.Options{Config: config.Default(), FS: simdisk.New(1), ManualLayers: true}
		o.OpenArchive = func(config.Place, disk.FS) (blob.Store, error) { return r.faults, nil }
		o.Config.RootDir, o.Config.SegmentBytes, o.Config.CleanInterval = "/store", 32<<20, time.Hour
		a := &o.Config.Archive
		a.URL, a.Format, a.Topics, a.Timeout = "file:///lake", config.Delta, config.TopicPatterns{topic}, requestTimeout
		store, err := node.OpenStore(t.Context(), o)
		r.ok(err)
		defer func() { r.ok(store.Close()) }()
		r.Job = store.Archive()
		_, err = r.Broker.PutTopic(state.Topic{
			Name: topic, ReadQueues: 1, WriteQueues: 1, Perm: state.PermRead | state.PermWrite, Attributes: map[string]string{"archive.partition": "day+tag"},
		}, nil)
		r.ok(err)
		test(t, r)
	})
}

func (r *rig) ok(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) says(err error, cause string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("got %v, want %q", err, cause)
	}
}

// send stores one message for each of so many partitions.
func (r *rig) send(partitions int) {
	host := netip.MustParseAddrPort("127.0.0.1:10911")
	s := broker.Send{Topic: []byte(topic), BornHost: host, StoreHost: host, Batch: true}
	for i := range partitions {
		s.Body = (&message.BatchItem{Body: []byte("b"), Properties: message.AppendProperty(nil, message.PropertyTags, fmt.Sprint(i))}).Append(s.Body)
	}
	_, err := r.Broker.SendAndWait(&s)
	r.ok(err)
}

func TestAnUnansweredRequestIsGivenUpAndRepeatedWithin30Seconds(t *testing.T) {
	const timeout = 7 * time.Second
	withRig(t, timeout, func(t *testing.T, r *rig) {
		r.send(1)
		asked := make(chan time.Time, 1)
		r.faults.SetRule(func(blobtest.Request) blobtest.Fault { asked <- time.Now(); return blobtest.Fault{Hang: true} })
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go r.Run(ctx)
		var longest time.Duration
		for last, i := <-asked, 0; i < 20; i++ {
			next := <-asked
			longest, last = max(longest, next.Sub(last)-timeout), next
		}
		// Upkeep has its own attempts, which cut into the pauses.
		if r.says(r.Status()[0].Failure, "archiveRequestTimeout"); longest < 10*time.Second || longest > 30*time.Second {
			t.Errorf("the pauses grow to %v", longest)
		}
		r.faults.SetRule(nil)
		time.Sleep(timeout + 30*time.Second)
		if synctest.Wait(); r.Status()[0].Lag > 0 {
			t.Errorf("once it is answered: %+v", r.Status())
		}
	})
}

func TestTheWorkOnATableEndsAfter30Minutes(t *testing.T) {
	withRig(t, time.Hour, func(t *testing.T, r *rig) {
		r.send(1)
		r.faults.SetRule(blobtest.Always(blobtest.Fault{Delay: 16 * time.Minute}))
		began := time.Now()
		_, err := r.Step(t.Context())
		if r.says(err, "deadline"); time.Since(began) != 30*time.Minute {
			t.Errorf("it ends after %v", time.Since(began))
		}
		r.faults.SetRule(nil)
		time.Sleep(30 * time.Second)
		if _, err := r.Step(t.Context()); err != nil || r.Status()[0].Lag > 0 {
			t.Errorf("the next try: %+v, and %v", r.Status(), err)
		}
	})
}

func TestAMergeTakesAThousandFilesAndTheNextFollowsAtOnce(t *testing.T) {
	withRig(t, time.Minute, func(t *testing.T, r *rig) {
		for range 8 { // which are worth merging while a partition still grows
			r.send(126)
			r.ok(r.Flush(t.Context(), topic))
		}
		for _, want := range []int64{1000, 1008} {
			if more, err := r.Step(t.Context()); err != nil || !more || r.Status()[0].MergedFiles != want {
				t.Fatalf("want %d files merged, got %+v, %v and %v", want, r.Status(), more, err)
			}
		}
	})
}

func TestACommitThatIsTooLargeToLogIsNotMade(t *testing.T) {
	withRig(t, time.Minute, func(t *testing.T, r *rig) {
		plain, dense := make([]byte, 64<<20+1), make([]byte, 8<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(dense) // it has no failure
		for name, c := range map[string]struct{ tooLarge, fits []byte }{"plain": {plain, plain[1:]}, "dense": {dense, dense[1<<10:]}} {
			r.says(r.Publish(t.Context(), topic, name, c.tooLarge), "too many to log")
			if _, err := r.faults.Stat(t.Context(), name); err == nil {
				t.Errorf("the %s one is put", name)
			}
			// The put fails, so that the next turn has to take the commit from the log.
			r.faults.SetRule(blobtest.Always(blobtest.Fault{Err: blobtest.ErrInjected}, blobtest.Put))
			r.says(r.Publish(t.Context(), topic, name, c.fits), "injected")
			r.faults.SetRule(nil)
			r.ok(r.Flush(t.Context(), topic))
			if info, err := r.faults.Stat(t.Context(), name); err != nil || info.Size != int64(len(c.fits)) {
				t.Errorf("the %s one that fits has %d bytes: %v", name, info.Size, err)
			}
		}
	})
}

func TestACommitEndsWithTheMessageThatReaches512MiB(t *testing.T) {
	withRig(t, time.Minute, func(t *testing.T, r *rig) {
		r.send(1)
		r.ok(r.Flush(t.Context(), topic))
		r.send(3)
		for before, want := range map[int]int64{512<<20 - 1<<10: 3, 512<<20 - 1: 1, 512 << 20: 0} {
			taken, full, err := r.RowsAfter(t.Context(), topic, before)
			if r.ok(err); taken != want || full != (want < 3) {
				t.Errorf("after %d bytes it takes %d messages, and is full: %t", before, taken, full)
			}
		}
	})
}
