package released

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"

	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
)

// storedFiles must each be in some specimen. The formats table has those with a version of their own.
var storedFiles = []string{
	"/n0/vote", "/n1/identity", "/n0/audit/refusals-*", "/tier/*/manifests/*.state", "/tier/*/manifests/*.vo", "/tier/*/manifests/*.stopped",
	"/tier/*/manifests/*.claim", "/backups/*/manifests/*.manifest", "/lake/*/metadata/*.metadata.json", "/lake/*/*/_delta_log/*.json",
}

// unstored fits the constants that look like the version of a stored format, and are not.
var unstored = regexp.MustCompile(`^(heal|peer|wire|remoting|namesrv|grpcapi|loadgen)\.|^archive\.markVersion$`)

// storedParts names each kind of record, prefix, status and note of the product, as partsIn does.
func storedParts(t *testing.T) (parts []string) {
	for name, value := range literalsIn(t, "internal/state/*.go") {
		number, _ := strconv.Atoi(value)
		switch {
		case strings.HasPrefix(name, "state.Kind"):
			parts = append(parts, "record "+state.Kind(number).String())
		case strings.HasPrefix(name, "state.prefix"):
			parts = append(parts, "prefix "+value)
		}
	}
	for name, value := range literalsIn(t, "internal/state/item.go") {
		if number, err := strconv.Atoi(value); err == nil && name != "state.claimKeyBytes" {
			parts = append(parts, "status "+state.Status(number).String())
		}
	}
	if len(parts) < 31+33+12 {
		t.Fatalf("the source has only %d kinds, prefixes and statuses: has one gone, or are they named otherwise?", len(parts))
	}
	return append(parts, "record members", "note table", "note commit", "note accepted")
}

func partsIn(t *testing.T, s specimen) map[string]bool {
	found, c := map[string]bool{}, stoppedStore(t, s.files)
	report, err := node.Check(c, nil)
	if ok(t, err); len(report.Problems)+len(report.Notes) > 0 {
		t.Errorf("varve store check finds fault with %s: %+v", s.name, report)
	}
	ok(t, node.Dump(c, 0, func(r node.DumpedRecord) bool { found["record "+r.Kind] = true; return true }))

	index, err := pebble.Open(filepath.Join(c.RootDir, "state"), &pebble.Options{ReadOnly: true, Logger: quiet{pebble.DefaultLogger}})
	ok(t, err)
	defer index.Close()
	keys, err := index.NewIter(nil)
	ok(t, err)
	for more := keys.First(); more; more = keys.Next() {
		if found[fmt.Sprintf("prefix %q", keys.Key()[0])] = true; keys.Key()[0] == 'A' {
			kind, _, _ := strings.Cut(string(keys.Key()[1:]), "/")
			found["note "+kind] = true
		}
	}
	ok(t, keys.Close())

	status := regexp.MustCompile(`^item .*/\d+ (\S+)`)
	for _, line := range s.expected {
		if match := status.FindStringSubmatch(line); match != nil {
			found["status "+match[1]] = true
		}
	}
	return found
}

type quiet struct{ pebble.Logger }

func (quiet) Infof(string, ...any) {}

func TestAllThatIsStoredIsInAReleasedStore(t *testing.T) {
	t.Parallel()
	const advice = "add it to story_test.go, and write this release's stores (see docs/upgrade.md)"
	found, all := map[string]bool{}, files{}
	for _, s := range specimens(t) {
		maps.Copy(found, partsIn(t, s))
		maps.Copy(all, s.files)
	}
	for _, part := range storedParts(t) {
		if !found[part] {
			t.Errorf("no store has the %s: %s", part, advice)
		}
	}
	for _, pattern := range storedFiles {
		if len(all.matching(pattern)) == 0 {
			t.Errorf("no store has a file like %s: %s", pattern, advice)
		}
	}
}

// A format's row makes sure that some store has it in this version, and that the next one is refused.
func TestEachVersionInTheSourceHasAFormat(t *testing.T) {
	t.Parallel()
	versions, tested := map[string]string{}, map[string]bool{}
	for _, pattern := range []string{"internal/*/*.go", "internal/archive/*/*.go"} {
		maps.Copy(versions, literalsIn(t, pattern))
	}
	for _, f := range formats {
		if tested[f.constant] = true; strings.Trim(versions[f.constant], `"`) != fmt.Sprint(known) {
			t.Errorf("%s is %q, and the table of formats knows version %d", f.constant, versions[f.constant], known)
		}
	}
	for name := range versions {
		if strings.HasSuffix(name, "Version") && !unstored.MatchString(name) && !tested[name] {
			t.Errorf("%s has no row in the table of formats", name)
		}
	}
}
