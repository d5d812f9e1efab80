package released

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var pin = flag.Bool("pin", false, "add what is new to "+pinsDir+"; nothing is ever taken out")

const pinsDir = "testdata/pins"

// A surface lists what programs can depend on, in lines so small that an addition changes none. One that must probe
// for its lines gets the pinned ones, and looks further only with -pin.
var surfaces = map[string]func(t *testing.T, pinned []string) facts{
	"commands": commandSurface,
	"keys":     keySurface,
	"http":     httpSurface,
	"classic":  classicSurface,
	"grpc":     grpcSurface,
	"metrics":  metricSurface,
	"go":       goSurface,
}

func TestWhatWasPublicStillIs(t *testing.T) {
	t.Parallel()
	for name, surface := range surfaces {
		t.Run(name, func(t *testing.T) {
			file := pinsDir + "/" + name + ".txt"
			text, err := os.ReadFile(file)
			ok(t, err)
			pinned := slices.DeleteFunc(lines(text), func(line string) bool { return line == "" })
			present := surface(t, pinned)
			for _, line := range lost(pinned, present) {
				t.Errorf("gone or changed: %s", line)
			}
			if *pin && !t.Failed() {
				writeLines(t, file, slices.Compact(slices.Sorted(slices.Values(present))))
			} else if len(pinned) == 0 {
				t.Error("nothing is pinned")
			}
		})
	}
}

func lost(pinned, present []string) []string {
	has := map[string]bool{}
	for _, line := range present {
		has[line] = true
	}
	return slices.DeleteFunc(slices.Clone(pinned), func(line string) bool { return has[line] })
}

func TestAPinAllowsOnlyAdditions(t *testing.T) {
	got := lost([]string{"a int 1", "b int 1", "c"}, []string{"a int 1", "b int 2", "d"})
	if want := []string{"b int 1", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// following returns what follows a prefix in the lines that have it.
func following(all []string, prefix string) (rests []string) {
	for _, line := range all {
		if rest, has := strings.CutPrefix(line, prefix); has {
			rests = append(rests, rest)
		}
	}
	return rests
}
