//go:build linux

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/test/interop/rig"
)

// shortage is a fault of the disks or the bucket. It returns once it has been felt.
type shortage struct {
	name  string
	begin func(s *soak, leader, follower *rig.Node) (end func())
}

var shortages = []shortage{
	{"fill the leader's disk", func(s *soak, leader, _ *rig.Node) func() { return s.fill(leader) }},
	{"fill a follower's disk", func(s *soak, _, follower *rig.Node) func() { return s.fill(follower) }},
	{"fill every disk", func(s *soak, _, _ *rig.Node) func() { return s.fill(s.Nodes...) }},
	{"the bucket refuses", func(s *soak, _, _ *rig.Node) func() { return s.failBucket("refused", (*outage).refuse) }},
	{"the bucket hangs", func(s *soak, _, _ *rig.Node) func() { return s.failBucket("held", (*outage).hang) }},
	{"the bucket loses replies", func(s *soak, _, _ *rig.Node) func() { return s.failBucket("left unanswered", (*outage).loseReply) }},
}

func (s *soak) fill(nodes ...*rig.Node) (free func()) {
	var frees []func()
	for _, n := range nodes {
		frees = append(frees, s.volumes[n].fill(s.t))
	}
	for _, n := range nodes {
		eventually(s.t, func() error {
			var status struct{ SendsRefused string }
			if err := n.Get("/api/v1/status", &status); err != nil || status.SendsRefused != "" {
				return err
			}
			return fmt.Errorf("%s has not noticed that its disk is full", n)
		})
	}
	return func() {
		for _, free := range frees {
			free()
		}
	}
}

func (s *soak) failBucket(effect string, serve func(*outage, http.ResponseWriter, *http.Request)) (mend func()) {
	o, end := s.bucket.fail(serve)
	eventually(s.t, func() error {
		if o.requests.Load() <= 0 {
			return errors.New("nothing is asked of the bucket")
		}
		return nil
	})
	return func() {
		end()
		s.tally.require("bucket: requests " + effect).Add(o.requests.Load())
	}
}

// faults adds to the rig's. As there, the last follower is never killed.
func (s *soak) faults() []rig.Fault {
	return slices.Concat(rig.Faults, []rig.Fault{
		{Name: "kill a follower", Kills: true, Strike: func(g *rig.Group, _ *rig.Node, followers, _ []*rig.Node) func() {
			return g.Kill(followers[0])
		}},
		{Name: "stop the leader", Kills: true, Strike: func(g *rig.Group, leader *rig.Node, _, _ []*rig.Node) func() {
			leader.Stop()
			return g.Revive
		}},
		{Name: "kill the leader and wipe its disk", Kills: true, Strike: func(g *rig.Group, leader *rig.Node, _, _ []*rig.Node) func() {
			leader.Kill()
			s.volumes[leader].empty(s.t)
			return g.Revive
		}},
	})
}

// harm strikes round after round, and returns what the survivor used in the calms between them. Two rounds in
// three have a shortage under their fault. Each list is dealt out whole before it is shuffled again.
func (s *soak) harm(duration time.Duration) (calms []usage) {
	random, faults, elapsed := seeded("faults"), s.faults(), s.stopwatch()
	nextFault, nextShortage := dealer(random, faults), dealer(random, shortages)
	for _, f := range faults {
		s.tally.require("fault: " + f.Name)
	}
	for _, short := range shortages {
		s.tally.require("fault: " + short.name)
	}
	// Some faults end in the middle of an election, and in a long run others outlast the clients' and the broker's time-outs.
	longest := min(max(duration/90, 4*time.Second), 20*time.Second)
	length := func() time.Duration { return 700*time.Millisecond + time.Duration(random.Int64N(int64(longest))) }

	for round := 0; round < len(faults) || elapsed() < duration; round++ {
		fault, lasts := nextFault(), length()
		leader, followers := s.cast(random, fault)
		s.MakeLeader(leader)
		var undo []func()
		if round%3 != 0 {
			short, ahead := nextShortage(), length()/2
			s.note(elapsed(), short.name, leader, followers, ahead)
			undo = append(undo, short.begin(s, leader, followers[0]))
			time.Sleep(ahead)
		}
		s.note(elapsed(), fault.Name, leader, followers, lasts)
		undo = append(undo, fault.Strike(s.Group, leader, followers, nil))
		time.Sleep(lasts)
		random.Shuffle(len(undo), func(i, j int) { undo[i], undo[j] = undo[j], undo[i] })
		for _, end := range undo {
			end()
			time.Sleep(time.Second)
		}
		mended := elapsed()
		s.recover()
		s.t.Logf("    whole and taking sends %v after it was mended", (elapsed() - mended).Round(100*time.Millisecond))
		s.noteSealing()
		s.replaceNodeJS()
		calms = append(calms, s.measureCalm()...)
	}
	s.t.Logf("faults went on for %v", elapsed().Round(time.Second))
	return calms
}

// cast chooses who leads when a fault strikes, and the order of the others.
func (s *soak) cast(random *rand.Rand, fault rig.Fault) (leader *rig.Node, followers []*rig.Node) {
	nodes := s.Others()
	random.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if fault.Kills {
		nodes = append(slices.DeleteFunc(nodes, func(n *rig.Node) bool { return n == s.survivor }), s.survivor)
	}
	return nodes[0], nodes[1:]
}

func (s *soak) note(at time.Duration, name string, leader *rig.Node, followers []*rig.Node, lasts time.Duration) {
	s.tally.counter("fault: " + name).Add(1)
	s.t.Logf("%s (%v): %s (%s leads; then %v) for %v", time.Now().Format("15:04:05.000"), at.Round(time.Second), name, leader, followers, lasts.Round(time.Millisecond))
}

// recover waits until the group is whole, the survivor leads, and sends are acknowledged again.
func (s *soak) recover() {
	s.AwaitWhole()
	s.MakeLeader(s.survivor)
	enough := s.ledger.acknowledged.Load() + 50
	eventually(s.t, func() error {
		if s.ledger.acknowledged.Load() < enough {
			return errors.New("sends are not acknowledged")
		}
		return nil
	})
}

func (s *soak) noteSealing() {
	for _, n := range s.Nodes {
		var status struct{ Storage struct{ ColdBytes int64 } }
		sealed := s.tally.require("broker: calms with sealed messages on " + n.Name)
		if n.Get("/api/v1/status", &status) == nil && status.Storage.ColdBytes > 0 {
			sealed.Add(1)
		}
	}
}

// killEveryNode has to wait until the survivor is no longer needed.
func (s *soak) killEveryNode() {
	s.Kill(s.Nodes...)()
	s.tally.require("fault: kill every node").Add(1)
	s.recover()
}

// stopwatch leaves out the time in which the machine is paused.
func (s *soak) stopwatch() (elapsed func() time.Duration) {
	var total atomic.Int64
	last := time.Now()
	s.watching.repeat(100*time.Millisecond, func() {
		total.Add(int64(min(time.Since(last), time.Second)))
		last = time.Now()
	})
	return func() time.Duration { return time.Duration(total.Load()) }
}

func dealer[T any](random *rand.Rand, all []T) (next func() T) {
	var order []int
	return func() T {
		if len(order) == 0 {
			order = random.Perm(len(all))
		}
		card := all[order[0]]
		order = order[1:]
		return card
	}
}
