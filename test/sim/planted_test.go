//go:build !race

package sim

import (
	"slices"
	"testing"

	"github.com/varvemq/varve/test/features"
)

// plantedBug is put into a group of three from outside, to show that the simulation can fail.
type plantedBug int

const (
	noBug          plantedBug = iota
	earlyAnswer               // nodes run with replicaAck=leader, and are held to quorum
	skippedSync               // syncing a segment does nothing
	wipedNodeVotes            // a wiped disk gets its old identity back, with an empty log
	forgetfulTier             // an object is acknowledged and read back, and lost when the next comes
	forgetfulLake             // so is a data file of the archive

	fastSchedule    // what falls due is judged by a clock that runs ahead
	unsentCheck     // a check is said to have left, and did not
	noKeyIndex      // nodes index no keys
	forgottenRecall // these are answered with success, and not carried out
	forgottenCommit
	forgottenRollback
	forgottenSendBack
	forgottenRedrive
	forgottenAck

	firstFeatureBug = fastSchedule
)

var forgotten = map[plantedBug]features.Kind{
	forgottenRecall: features.Recall, forgottenCommit: features.Commit, forgottenRollback: features.Rollback,
	forgottenSendBack: features.SendBack, forgottenRedrive: features.Redrive, forgottenAck: features.Ack,
}

func TestPlantedBugsAreCaught(t *testing.T) {
	const seedsMax = 200
	for _, test := range []struct {
		name string
		bug  plantedBug
		as   []string
	}{
		{"an early answer", earlyAnswer, []string{early}},
		{"a skipped sync", skippedSync, []string{lost, forgot}},
		{"a wiped node that votes", wipedNodeVotes, []string{lost, diverged}},
		{"a tier that loses what it took", forgetfulTier, []string{lost}},
		{"an archive that loses what it took", forgetfulLake, []string{unarchived}},
		{"a schedule that runs ahead", fastSchedule, []string{string(features.Timers)}},
		{"a check that is counted and not sent", unsentCheck, []string{string(features.Transactions)}},
		{"keys that are not indexed", noKeyIndex, []string{string(features.Keys)}},
		{"a forgotten recall", forgottenRecall, []string{string(features.Timers)}},
		{"a forgotten commit", forgottenCommit, []string{string(features.Transactions)}},
		{"a forgotten rollback", forgottenRollback, []string{string(features.Transactions)}},
		{"a forgotten send-back", forgottenSendBack, []string{string(features.Retries)}},
		{"a forgotten redrive", forgottenRedrive, []string{string(features.Retries)}},
		{"a forgotten ack", forgottenAck, []string{string(features.Leases)}},
	} {
		t.Run(test.name, func(t *testing.T) {
			for seed := uint64(1); seed <= seedsMax; seed++ {
				if r := simulate(t, options{seed: seed, bug: test.bug}); r.Failure != nil && slices.Contains(test.as, r.Failure.Kind) {
					t.Logf("seed %d: %s %s", seed, r.Failure.Kind, r.Failure.Text)
					return
				}
			}
			t.Errorf("%d seeds did not catch it", seedsMax)
		})
	}
}
