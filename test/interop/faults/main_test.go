// Package faults runs groups of real varve processes through kills, pauses and partitions, under the official
// RocketMQ clients, in namespaces of their own. Start it as root with ./run.
package faults

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/rig"
)

const patience = rig.Patience

var must, eventually = rig.Must, rig.Eventually

// workDir holds binaries, stores and logs.
var workDir = isolate.WorkDir

func TestMain(m *testing.M) {
	flag.Parse()
	isolate.Main(func() error { return runIsolated(m) })
}

func runIsolated(m *testing.M) error {
	if err := errors.Join(rig.MakeSwitch(), startDrivers()); err != nil {
		return err
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	return stopDrivers()
}

// mentions returns an error unless text has every part.
func mentions(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no mention of %q in %q", part, text[max(0, len(text)-2000):])
		}
	}
	return nil
}
