//go:build !race

package sim

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/test/features"
)

const (
	ms     = time.Millisecond
	second = time.Second
	root   = "/store"
)

// layout is the group that a run starts with.
type layout struct {
	name              string
	voters, nonVoters int
	spares            int // machines that an operator may add
}

var (
	lone    = layout{"lone", 1, 0, 0}
	growing = layout{"growing", 1, 0, 2}
	pair    = layout{"pair", 1, 1, 0}
	three   = layout{"three", 3, 0, 1}
	layouts = []layout{lone, growing, growing, pair, pair, pair, three, three, three, three, three, three,
		{"three and a non-voter", 3, 1, 0}, {"three and a non-voter", 3, 1, 1}, {"five", 5, 0, 0}, {"five", 5, 0, 1}}
)

// options says what to run. Only the seed is needed.
type options struct {
	seed  uint64
	trace io.Writer
	logs  bool // the trace has the nodes' own logs too
	bug   plantedBug
}

// result is what a run came to.
type result struct {
	Seed    uint64
	Setting string
	Counts  map[string]int
	Failure *violation
}

// simulation is one run.
type simulation struct {
	*world
	bug      plantedBug
	logs     bool
	layout   layout
	config   config.Config // what the group is held to
	machines []*machine
	weather  weather
	ledger   ledger
	operator operator
	calm     bool // the faults have stopped
	closing  int  // processes that have ended, and are not yet closed

	history          *features.History // nil in a run without the features
	layers           *layers           // nil in a run that seals nothing
	archive          *archive          // nil in a run that archives nothing
	stepsOpen        int
	drained, audited bool
}

func simulate(t *testing.T, o options) (r result) {
	cryptotest.SetGlobalRandom(t, o.seed)
	synctest.Test(t, func(*testing.T) {
		w := &world{random: rand.New(rand.NewPCG(o.seed, 0)), began: time.Now(), trace: o.trace, counts: map[string]int{}}
		s := &simulation{world: w, bug: o.bug, logs: o.logs, ledger: newLedger()}
		s.choose(o.seed)
		s.run()
		r = result{o.seed, s.setting(), w.counts, w.failure}
	})
	return r
}

// choose draws the layout and the settings.
func (s *simulation) choose(seed uint64) {
	c := config.Default()
	s.layout = pick(s.world, layouts...)
	c.RootDir, c.DefaultQueues = root, queues
	c.SegmentBytes = pick[int64](s.world, 12<<10, 24<<10, 64<<10)
	c.Ack = pick(s.world, config.AckQuorum, config.AckQuorum, config.AckAll, config.AckLeader)
	c.Flush = pick(s.world, config.SyncFlush, config.SyncFlush, config.AsyncFlush)
	c.Retention = pick(s.world, c.Retention, c.Retention, 300*ms, 2*second)
	c.FillRate = pick(s.world, c.FillRate, 200<<10)
	c.ScrubInterval = pick(s.world, 2*second, 8*second)
	if s.bug != noBug {
		s.layout, c.Ack = three, config.AckQuorum
	}
	if s.layout.voters >= 3 && s.chance(0.2) {
		c.InSyncMin = pick(s.world, 2, s.layout.voters)
	}
	if s.bug >= firstFeatureBug || s.bug == noBug && s.chance(*featuresFlag) {
		s.history = features.NewHistory(&c, featureUnit)
	}
	if s.bug == forgetfulTier || s.bug == noBug && seed%*layersFlag == 0 {
		s.addLayers(&c)
	}
	if s.bug == forgetfulLake || s.bug == noBug && seed%*archiveFlag == 0 {
		s.addArchive(&c)
	}
	s.config = c

	listed := s.layout.voters + s.layout.nonVoters
	var peers []config.Peer
	for i := range listed + s.layout.spares {
		m := &machine{simulation: s, name: fmt.Sprint("n", i), disk: simdisk.New(s.random.Uint64()), inUse: i < listed}
		m.address = m.name + ":1"
		peers = append(peers, config.Peer{Name: m.name, Address: m.address, NonVoter: i >= s.layout.voters && i < listed})
		s.machines = append(s.machines, m)
	}
	for _, m := range s.machines {
		if m.allPeers, m.peers = peers, peers; m.inUse && listed == 1 {
			m.peers = nil
		} else if m.inUse {
			m.peers = peers[:listed]
		}
	}
}

// moves reports whether the run has jobs that copy history to a store, and wait for the log on the way.
func (s *simulation) moves() bool { return s.layers != nil || s.archive != nil }

func (s *simulation) setting() string {
	c := s.config
	return fmt.Sprintf("%s, replicaAck=%s, %s, minInSyncReplicas=%d, retention %v", s.layout.name, c.Ack, c.Flush, c.InSyncMin, c.Retention)
}

func (s *simulation) run() {
	s.note("%s", s.setting())
	s.counts["seeds: "+s.layout.name]++
	s.counts[fmt.Sprintf("seeds: replicaAck=%s, %s", s.config.Ack, s.config.Flush)]++
	for _, m := range s.machines {
		m.downUntil = s.between(0, 300*ms)
		s.repeat(50*ms, 250*ms, m.supervise)
	}
	if s.history == nil {
		s.repeat(5*ms, 120*ms, s.actAsClient)
	} else {
		s.counts[withFeatures]++
		s.repeat(5*ms, 300*ms, s.actAsClient)
		s.repeat(5*ms, 120*ms, s.useFeatures)
	}
	if s.layers != nil {
		s.repeat(5*ms, 300*ms, s.writeTable)
	}
	s.repeat(100*ms, 300*ms, s.review)
	s.after(0, s.storm)
	for !s.over {
		time.Sleep(100 * ms) // no ticket is zero
	}
	for _, m := range s.machines {
		m.end(killed)
	}
	for s.closing > 0 {
		time.Sleep(100 * ms)
	}
	if s.finish(); s.history != nil {
		s.judgeFeatures()
	}
}

// repeat runs an event again and again, with a pause before each time.
func (s *simulation) repeat(low, high time.Duration, event func()) {
	s.after(0, func() {
		for s.sleep(s.between(low, high)); !s.over; s.sleep(s.between(low, high)) {
			event()
		}
	})
}

// running returns the processes whose stores are open.
func (s *simulation) running() (open []*process) {
	for _, m := range s.machines {
		if p := m.process; p != nil && p.store != nil && p.store == p.member.Store() {
			open = append(open, p)
		}
	}
	return open
}

// leader returns the process that serves the latest term of the latest epoch, or nil.
func (s *simulation) leader() *process {
	for _, p := range s.running() {
		if p.book == s.ledger.latest && p.status.Term >= p.book.term && p.serving() {
			return p
		}
	}
	return nil
}

func (s *simulation) inUse() []*machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return !m.inUse })
}

func (s *simulation) machineOf(member replica.Member) *machine {
	if member.Name == "" {
		return s.machines[0] // it has always been alone
	}
	return s.machines[slices.IndexFunc(s.machines, func(m *machine) bool { return m.name == member.Name })]
}
