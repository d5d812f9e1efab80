//go:build linux

package main

import (
	"maps"
	"slices"
	"testing"
)

func TestEveryPartOfTheGrowthSuiteCanBeChosen(t *testing.T) {
	listed, known := slices.Sorted(slices.Values(suites[suiteGrowth].parts)), slices.Sorted(maps.Keys(growthParts))
	if !slices.Equal(listed, known) {
		t.Errorf("-phases takes %v, and the suite has %v", listed, known)
	}
}
