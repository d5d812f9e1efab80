package cli

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/varvemq/varve/internal/admin"
)

// A place goes to the broker in one of the four forms that it takes.
func FuzzPlace(f *testing.F) {
	for _, seed := range []string{"Latest", "12", "90m ago", "2d", "2026-03-01 09:00", "2026-03-01T09:00:00.5+08:00"} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 1, 9, 0, 0, 0, time.FixedZone("", 3600))
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parsePoint("--from", text, now)
		if _, notTime := time.Parse(time.RFC3339, string(p)); err == nil && notTime != nil && p != admin.Earliest && p != admin.Latest && !isOffset(string(p)) {
			t.Fatalf("it gives %q", p)
		}
	})
}

// Each argument of serve is a setting, its value, or passed on in its order.
func FuzzArguments(f *testing.F) {
	f.Add("-c a.conf --listenPort 1 --listen-port=2 --traceOn --json --config=b -- --x")
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	own.Bool("json", false, "")
	own.StringP("config", "c", "", "")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		settings, rest, _ := splitSettings(args, own)
		for name, value := range settings {
			if !slices.Contains(args, "--"+name+"="+value) && (!slices.Contains(args, "--"+name) || value != "true" && !slices.Contains(args, value)) {
				t.Fatalf("%s=%s was not given", name, value)
			}
		}
		for _, arg := range rest {
			at := slices.Index(args, arg)
			if at < 0 {
				t.Fatalf("%q is out of its order in %q", arg, rest)
			}
			args = args[at+1:]
		}
	})
}
