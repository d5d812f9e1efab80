//go:build linux

package main

import (
	"maps"
	"slices"
	"testing"

	"github.com/varvemq/varve/internal/lake/rows/typed"
	"github.com/varvemq/varve/internal/loadgen"
)

func TestEveryPartOfTheArchiveSuiteCanBeChosen(t *testing.T) {
	listed, known := slices.Sorted(slices.Values(suites[suiteArchive].parts)), slices.Sorted(maps.Keys(archiveParts))
	if !slices.Equal(listed, known) {
		t.Errorf("-phases takes %v, and the suite has %v", listed, known)
	}
}

func TestAnEventFillsEveryColumnOfItsSchema(t *testing.T) {
	schema, err := typed.Parse("event.json", eventSchema)
	if err != nil {
		t.Fatal(err)
	}
	if sums, fits := schema.NewTally().Sums(loadgen.NewEvents(eventSeed).Append(nil, 0)); !fits || len(sums) != 26 || slices.Contains(sums, 0) {
		t.Errorf("it gives the columns %v", sums)
	}
}
