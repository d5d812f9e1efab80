package released

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/peer"
)

// The files that describe a specimen's disk.
const (
	leaderSettings   = "/n0.conf"
	followerSettings = "/n1.conf"       // if there is a follower
	clockFile        = "/clock"         // when the disk was last used, in milliseconds
	noPutIfAbsent    = "/no-conditions" // if it is there, the archive's store has no put-if-absent
)

// patience only keeps a broken node from hanging a test.
const patience = time.Minute

// site runs the nodes of one disk. Its clock moves only when told to, and so do the layers and the archive.
type site struct {
	*node.Store // the leader's; nil while stopped
	t           *testing.T
	disk        *simdisk.Disk
	schemas     string
	millis      atomic.Int64
	lake        *blobtest.Faulty

	mu      sync.Mutex
	members map[string]*node.Member // by peer address
	inbox   chan func()
	halts   []func()
}

func newSite(t *testing.T, f files, schemas string) *site {
	s := &site{t: t, disk: f.onDisk(t), members: map[string]*node.Member{}, inbox: make(chan func(), 4096)}
	millis, err := strconv.ParseInt(string(f[clockFile]), 10, 64)
	ok(t, err)
	s.millis.Store(millis)
	s.schemas, err = filepath.Abs(schemas)
	ok(t, err)
	t.Cleanup(s.stop)
	return s
}

func (s *site) has(name string) bool { return errOf(s.disk.Stat(name)) == nil }

func (s *site) now() time.Time { return time.UnixMilli(s.millis.Load()) }

func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func loadSettings(t *testing.T, text []byte, more map[string]string) config.Config {
	flags := map[string]string{}
	for _, line := range lines(text) {
		key, value, _ := strings.Cut(line, "=")
		flags[key] = value
	}
	maps.Copy(flags, more)
	c, _, err := config.Load(config.Sources{Flags: flags})
	ok(t, err)
	return c
}

func (s *site) options(settings string) node.Options {
	text, err := disk.ReadFile(s.disk, settings)
	ok(s.t, err)
	return node.Options{
		Config: loadSettings(s.t, text, map[string]string{"archiveSchemaDir": s.schemas}),
		FS:     s.disk, Now: s.now, Network: s, ManualLayers: true,
		Logger: slog.New(slog.NewTextHandler(s.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		OpenArchive: func(place config.Place, fsys disk.FS) (blob.Store, error) {
			store, err := blob.Open(place, fsys)
			if s.has(noPutIfAbsent) {
				store = blobtest.WithoutCreate(store)
			}
			s.lake = blobtest.Wrap(store)
			return s.lake, err
		},
	}
}

func peerAddress(settings string) string {
	return map[string]string{leaderSettings: "127.0.0.1:1", followerSettings: "127.0.0.1:2"}[settings]
}

func (s *site) member(settings string) *node.Member { return s.reach(peerAddress(settings)) }

func (s *site) startNode(settings string) error {
	ctx, cancel := context.WithCancel(context.Background())
	member, err := node.OpenMember(ctx, s.options(settings))
	if err != nil {
		cancel()
		return err
	}
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := member.Tend(ctx); err != nil {
				s.t.Errorf("the node of %s has failed: %v", settings, err)
				return
			}
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.members) == 0 {
		running.Go(func() { s.deliver(ctx) })
	}
	s.members[peerAddress(settings)] = member
	s.halts = append(s.halts, func() {
		cancel()
		running.Wait()
		if err := member.Close(); err != nil {
			s.t.Errorf("closing the node of %s: %v", settings, err)
		}
	})
	return nil
}

// start returns once the leader serves.
func (s *site) start() *site {
	s.t.Helper()
	if ok(s.t, s.startNode(leaderSettings)); s.has(followerSettings) {
		ok(s.t, s.startNode(followerSettings))
	}
	s.await("the leader serves", func() bool {
		s.Store = s.member(leaderSettings).Store()
		return s.Store != nil && s.Broker.Serving()
	})
	return s
}

func (s *site) stop() {
	for _, halt := range s.halts {
		halt()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Store, s.halts, s.members = nil, nil, map[string]*node.Member{}
}

// pass moves the clock, and does what the timers and transactions then ask for.
func (s *site) pass(d time.Duration) {
	s.t.Helper()
	s.millis.Add(d.Milliseconds())
	s.await("nothing is due", func() bool {
		more, err := s.Broker.RunDue()
		ok(s.t, err)
		due, _, err := s.Broker.Overdue()
		ok(s.t, err)
		return !more && due == 0
	})
}

// finish repeats a step while it has more to do.
func (s *site) finish(step func(context.Context) (more bool, err error)) {
	s.t.Helper()
	for more := true; more; {
		var err error
		more, err = step(s.t.Context())
		ok(s.t, err)
	}
}

func (s *site) reach(address string) *node.Member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[address]
}

func (s *site) deliver(ctx context.Context) {
	for {
		select {
		case receive := <-s.inbox:
			receive()
		case <-ctx.Done():
			return
		}
	}
}

// Send implements peer.Network.
func (s *site) Send(to string, from peer.Origin, m *raftpb.Message) {
	if member := s.reach(to); member != nil {
		m = proto.CloneOf(m)
		select {
		case s.inbox <- func() { member.Receive(from, m) }:
		default:
		}
	}
}

// Call implements peer.Network.
func (s *site) Call(_ context.Context, to, method string, request []byte) ([]byte, error) {
	if member := s.reach(to); member != nil {
		return member.Answer(method, request)
	}
	return nil, errors.New("it is not running")
}
