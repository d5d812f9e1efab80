//go:build linux

// Package soak keeps a group of three, with every feature on, under faults and the official clients for a long time.
// It then accounts for every message, and judges whether the broker leaks. Start it as root with ./run.
package soak

import (
	"context"
	"errors"
	"flag"
	"testing"
	"time"

	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/rig"
	"github.com/varvemq/varve/test/stores"
)

var (
	durationFlag = flag.Duration("duration", 30*time.Minute, "how long faults go on; never less than it takes for one of each kind")
	seedFlag     = flag.Uint64("seed", 1, "seed of the faults and the load; an odd one archives to Iceberg, and an even one to Delta")
	leakFlag     = flag.Bool("leak", false, "run a broker that leaks, which must fail the test")
)

var must, eventually = rig.Must, rig.Eventually

func TestMain(m *testing.M) {
	flag.Parse()
	isolate.Repository = "../.."
	installed := stores.InstallS3(context.Background()) // while there is a network
	isolate.Main(func() error {
		if err := errors.Join(installed, rig.MakeSwitch()); err != nil {
			return err
		} else if m.Run() != 0 {
			return errors.New("the soak failed")
		}
		return nil
	})
}

// soak is one run.
type soak struct {
	*site
	ledger    *ledger
	tally     *tally
	consumers []*consumer
	lookups   []*lookup

	sending, receiving, watching *crew
}

func TestSoak(t *testing.T) {
	s := &soak{site: newSite(t), ledger: newLedger(), tally: newTally(), sending: newCrew(t), receiving: newCrew(t), watching: newCrew(t)}
	defer s.tally.print()
	s.watch()
	s.startConsumers()
	s.startProducers()
	s.startLookups()

	usage := s.harm(*durationFlag)
	s.requireFlat(usage)
	s.killEveryNode()

	s.sending.stop()
	s.settle()
	s.account()
	s.tally.requireAll(t)
}
