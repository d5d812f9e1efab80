package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/varvemq/varve/test/interop/rig"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "seed of the first round's schedule; each further round takes the next")
	roundsFlag = flag.Int("rounds", 2, "rounds, each on a new group: of three for an odd seed, and of five for an even one")
	faultsFlag = flag.Int("faults", len(rig.Faults), "faults in each round; the default is one of each kind")
)

func TestHistoriesUnderFaultsAreLinearizable(t *testing.T) {
	t.Parallel()
	atOnce := make(chan struct{}, 2)
	for round := range *roundsFlag {
		seed := *seedFlag + uint64(round)
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			atOnce <- struct{}{}
			t.Cleanup(func() { <-atOnce })
			runRound(t, seed)
		})
	}
}

// runRound repeats its faults and their lengths for one seed. How the processes interleave is up to the machine.
func runRound(t *testing.T, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	g := newGroup(t, 5-2*int(seed%2), "checkpointInterval=3s").start()
	w := startWorkload(g, random)
	w.awaitAcks(10)

	var order []int
	for len(order) < *faultsFlag {
		order = append(order, random.Perm(len(rig.Faults))...)
	}
	for _, kind := range order[:*faultsFlag] {
		leader := g.LeaderAmong(g.Nodes...)
		followers := g.Others(leader)
		random.Shuffle(len(followers), func(i, j int) { followers[i], followers[j] = followers[j], followers[i] })
		// Some faults end in the middle of an election, and most after it.
		length := time.Duration(700+random.IntN(4000)) * time.Millisecond
		t.Logf("%s: %s (%s leads; then %v) for %v", time.Now().Format("15:04:05.000"), rig.Faults[kind].Name, leader, followers, length)
		undo := rig.Faults[kind].Strike(g.Group, leader, followers, followers[:len(followers)/2-1])
		time.Sleep(length)
		undo()
		w.awaitAcks(3)
	}

	h, stored := w.finish(g)
	status, err := g.AwaitWhole().Status()
	must(t, err)
	t.Logf("%d nodes, %d faults, %d terms: %d sends (%d of unknown outcome), %d stored; %d reads, %d commits, %d position queries",
		len(g.Nodes), *faultsFlag, status.Term, len(h.sends), len(h.sends)-len(acknowledged(h.sends)), stored.count(), len(h.reads), len(h.commits), len(h.queries))
	if err := checkReceipts(h.sends, stored); err != nil {
		t.Error(err)
	}
	if result := h.check(stored); result != porcupine.Ok {
		page := filepath.Join(g.Dir, "history.html")
		must(t, h.draw(stored, page))
		t.Fatalf("the history is %s; see %s", result, page)
	}
	requireDoctoringIsNoticed(t, h, stored)
}

// requireDoctoringIsNoticed shows that a recorded history has enough in it for the checker to judge.
func requireDoctoringIsNoticed(t *testing.T, h history, stored contents) {
	t.Helper()
	firstRead := slices.IndexFunc(h.reads, func(r read) bool { return len(r.bodies) > 0 && !r.whole })
	firstCommit := slices.IndexFunc(h.commits, func(c commit) bool { return !c.failed })
	if firstRead < 0 || firstCommit < 0 {
		t.Fatal("no read or no commit ever succeeded")
	}

	misread := h
	misread.reads = slices.Clone(h.reads)
	misread.reads[firstRead].offset++
	forgotten, after := h, h.commits[firstCommit].end.Add(time.Nanosecond)
	forgotten.queries = append(slices.Clone(h.queries), query{span: span{after, after}, queue: h.commits[firstCommit].queue})
	for name, doctored := range map[string]history{"a read moved by one offset": misread, "a forgotten position": forgotten} {
		if result := doctored.check(stored); result != porcupine.Illegal {
			t.Errorf("with %s, the history is %s", name, result)
		}
	}
}
