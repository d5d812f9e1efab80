//go:build !race

package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/test/features"
)

var (
	seedsFlag    = flag.Uint64("seeds", 0, "how many seeds to run (default 300, or 20 with -short)")
	firstFlag    = flag.Uint64("first", 1, "the first seed")
	seedFlag     = flag.Uint64("seed", 0, "run only this seed")
	traceFlag    = flag.Bool("events", false, "with -seed, print every event and the nodes' logs")
	twiceFlag    = flag.Bool("twice", false, "run each seed twice, and compare the traces")
	featuresFlag = flag.Float64("features", 0.3, "the share of seeds with timers, transactions, retries, pops and searches")
	layersFlag   = flag.Uint64("layers", 4, "every nth seed seals, uploads and compacts")
	archiveFlag  = flag.Uint64("archive", 15, "every nth seed archives its topic")
	forFlag      = flag.Duration("for", 0, "begin no seed after this long")
	workersFlag  = flag.Int("workers", runtime.NumCPU(), "how many processes run seeds")
	workerFlag   = flag.Bool("worker", false, "read seeds from the standard input, and print the results as JSON")
)

const (
	// A run has gone badly wrong, and stops, once this many seeds and this share of them have failed.
	failuresMax, failingShareMax = 20, 0.01
	progressInterval             = time.Minute
)

// exercised must all happen in a run of seedsToExerciseAll, or its passing would mean little.
var exercised = []string{
	"acknowledged messages", "acknowledged positions", "acknowledged topics", "acknowledged locks", "delivered messages", "position reads",
	"reads from a deposed leader",
	"elections", "truncations", "releases of segments", "digests compared", "early answers taken back, as their mode allows",
	"partitions", "lost packets", "late packets", "repeated packets", "pauses", "stalled disks", "clock jumps",
	string(killed), string(powerLost), string(stopped), string(syncFailed), "power losses on every node",
	"crashes inside a step", "crashes inside a fill", "crashes inside a founding",
	"wiped disks", "wipes of the only other copy", "damaged segments", "damaged entries on many nodes", "missing segments", "damaged index files", "damaged votes and marks",
	"fills under a new id", "fills of a replica left behind", "repairs",
	"additions and changes of role", "removals", "hand-overs", "namings of a lone broker", "takeovers",
}

// exercisedRarely must happen in ten times as many.
var exercisedRarely = []string{"crashes inside a repair", "crashes inside a takeover"}

var layersExercised = []string{"layers: fills of sealed history", "layers: damaged cold objects", "crashes inside the cold layer"}

const seedsToExerciseAll = 300

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(1) // a goroutine that an event wakes then waits for that event to block
	// A heap of a fixed size is seldom collected, and is not given back to the system and faulted in again between seeds.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(256 << 20)
	os.Exit(m.Run())
}

func TestSeedsKeepEveryPromise(t *testing.T) {
	count := *seedsFlag
	if count == 0 && testing.Short() {
		count = 20
	} else if count == 0 {
		count = seedsToExerciseAll
	}
	switch {
	case *workerFlag:
		serveSeeds(t)
	case *seedFlag > 0:
		report(t, runSeed(t, *seedFlag))
	default:
		runMany(t, *firstFlag, count)
	}
}

func TestOneSeedGivesTheSameTraceTwice(t *testing.T) {
	seeds := uint64(16)
	if testing.Short() {
		seeds = 4
	}
	for seed := range seeds {
		report(t, simulateTwice(t, seed+1))
	}
}

func runSeed(t *testing.T, seed uint64) result {
	if *twiceFlag {
		return simulateTwice(t, seed)
	} else if *traceFlag {
		return simulate(t, options{seed: seed, trace: os.Stdout, logs: true})
	}
	return simulate(t, options{seed: seed})
}

func simulateTwice(t *testing.T, seed uint64) result {
	var once, again strings.Builder
	r := simulate(t, options{seed: seed, trace: &once})
	simulate(t, options{seed: seed, trace: &again})
	a, b := strings.Split(once.String(), "\n"), strings.Split(again.String(), "\n")
	for i := 0; i < min(len(a), len(b)) && r.Failure == nil; i++ {
		if a[i] != b[i] {
			r.Failure = &violation{unsettled, fmt.Sprintf("line %d of the trace differs:\n\t%s\n\t%s", i+1, a[i], b[i])}
		}
	}
	return r
}

func report(t *testing.T, r result) {
	t.Helper()
	if r.Failure != nil {
		t.Errorf("seed %d (%s): %s %s\n\treplay: go test ./test/sim -run Seeds -v -seed %d -features %v -layers %d -archive %d -events",
			r.Seed, r.Setting, r.Failure.Kind, r.Failure.Text, r.Seed, *featuresFlag, *layersFlag, *archiveFlag)
	}
}

// runMany hands out seeds in order, so a run that stops early has left out none before the last that it began.
func runMany(t *testing.T, first, count uint64) {
	seeds, results := make(chan uint64), make(chan result)
	for range *workersFlag {
		go superviseWorker(t, seeds, results)
	}
	defer close(seeds)
	progress := time.NewTicker(progressInterval)
	defer progress.Stop()

	sum := tally{began: time.Now(), first: first, next: first, counts: map[string]int{}}
	for {
		offer := seeds
		if sum.next == first+count || sum.hopeless() || *forFlag > 0 && time.Since(sum.began) > *forFlag {
			if offer = nil; len(sum.running) == 0 {
				break
			}
		}
		select {
		case offer <- sum.next:
			sum.running = append(sum.running, sum.next)
			sum.next++
		case r := <-results:
			sum.add(r)
			report(t, r)
		case <-progress.C:
			t.Log(&sum)
		}
	}
	var table strings.Builder
	for _, what := range slices.Sorted(maps.Keys(sum.counts)) {
		fmt.Fprintf(&table, "\n%10d  %s", sum.counts[what], what)
	}
	t.Logf("%v%s", &sum, &table)
	for _, what := range sum.wanted() {
		if sum.counts[what] == 0 {
			t.Errorf("in %d seeds there were no %s", sum.ended(), what)
		}
	}
}

// tally is what a run of many seeds has come to so far.
type tally struct {
	began           time.Time
	first, next     uint64
	running, failed []uint64
	counts          map[string]int
}

func (y *tally) add(r result) {
	y.running = slices.DeleteFunc(y.running, func(seed uint64) bool { return seed == r.Seed })
	for what, n := range r.Counts {
		y.counts[what] += n
	}
	if r.Failure != nil {
		y.failed = append(y.failed, r.Seed)
	}
}

func (y *tally) ended() int { return int(y.next-y.first) - len(y.running) }

func (y *tally) hopeless() bool {
	return len(y.failed) >= failuresMax && float64(len(y.failed)) >= failingShareMax*float64(y.ended())
}

func (y *tally) String() string {
	return fmt.Sprintf("%d seeds in %v, of which %d failed %v; to go on from here: -first %d",
		y.ended(), time.Since(y.began).Round(second), len(y.failed), y.failed, slices.Min(append([]uint64{y.next}, y.running...)))
}

// wanted returns what must have happened in so many seeds.
func (y *tally) wanted() []string {
	if y.ended() < seedsToExerciseAll {
		return nil
	}
	wanted := slices.Clone(exercised)
	if y.ended() >= 10*seedsToExerciseAll {
		wanted = append(wanted, exercisedRarely...)
	}
	if y.counts[withFeatures] >= seedsToExerciseAll/5 {
		wanted = append(wanted, features.Exercised...)
	}
	if y.counts[withLayers] >= seedsToExerciseAll/5 {
		wanted = slices.Concat(wanted, features.LayersExercised, layersExercised)
	}
	if y.counts[withArchive] >= seedsToExerciseAll/15 {
		wanted = append(wanted, archiveExercised...)
	}
	return wanted
}
