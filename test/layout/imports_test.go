// Package layout checks the shape of the source tree.
package layout

import (
	"fmt"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"
)

const modulePrefix = "github.com/varvemq/varve/"

// layers runs from the top down. A package may import those in the rows below its own, and
// the ones in its own directory tree.
var layers = [][]string{
	{"cmd/varve"},
	{"internal/cli", "varvetest"},
	{"internal/node"},
	{"internal/remoting", "internal/grpcapi", "internal/namesrv", "internal/admin", "internal/loadgen"},
	{"internal/wire", "internal/tier", "internal/archive", "internal/importer"},
	{"internal/broker"},
	{"internal/filter"},
	{"internal/reader", "internal/heal"},
	{"internal/state", "internal/replica", "internal/lake"},
	{"internal/commitlog", "internal/object", "internal/blob", "internal/audit"},
	{"internal/message", "internal/quickzstd", "internal/cpu", "internal/disk", "internal/config", "internal/peer", "internal/metrics", "internal/logging"},
	{"internal/auth", "internal/certs"},
	{"internal/hmac8", "internal/memory", "internal/fastjson"},
}

// outsiders use the product from outside: they may import any layer, and no layer imports them.
var outsiders = []string{"test", "bench", "examples", "release"}

// place returns the listed package that dir is or is under, and its row; or -1 for none.
func place(dir string) (listed string, row int) {
	for row, packages := range layers {
		for _, listed := range packages {
			if dir == listed || strings.HasPrefix(dir, listed+"/") {
				return listed, row
			}
		}
	}
	return "", -1
}

// violations reads every Go file that is not a test, whatever its build tags.
func violations(t *testing.T, tree fs.FS) (found []string) {
	t.Helper()
	files := 0
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (slices.Contains(outsiders, name) || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case !entry.IsDir() && strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			files++
			found = append(found, violationsInFile(t, tree, name)...)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d Go files; error: %v", files, err)
	}
	return found
}

func violationsInFile(t *testing.T, tree fs.FS, name string) (found []string) {
	t.Helper()
	from, fromRow := place(path.Dir(name))
	if fromRow < 0 {
		return []string{name + " is in no layer"}
	}
	source, err := fs.ReadFile(tree, name)
	if err != nil {
		t.Fatal(err)
	}
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
	if err != nil {
		t.Fatal(err)
	}
	for _, spec := range file.Imports {
		imported, err := strconv.Unquote(spec.Path.Value)
		if err != nil {
			t.Fatal(err)
		}
		dir, ours := strings.CutPrefix(imported, modulePrefix)
		if to, toRow := place(dir); ours && to != from && toRow <= fromRow {
			found = append(found, fmt.Sprintf("%s imports %s, which is not below it", name, dir))
		}
	}
	return found
}

func TestImportsPointDown(t *testing.T) {
	for _, violation := range violations(t, os.DirFS("../..")) {
		t.Error(violation)
	}
}

func TestCheckFindsEachKindOfViolation(t *testing.T) {
	tree := fstest.MapFS{}
	for name, imported := range map[string]string{
		"internal/broker/down.go":     "internal/disk/sub",
		"internal/disk/sub/parent.go": "internal/disk",
		"internal/disk/up_test.go":    "internal/node",
		"bench/main.go":               "internal/cli",

		"internal/cli/outsider.go":   "test/helper",
		"internal/disk/sub/up.go":    "internal/broker",
		"internal/diskette/new.go":   "internal/disk",
		"internal/state/sideways.go": "internal/replica",
	} {
		tree[name] = &fstest.MapFile{Data: fmt.Appendf(nil, "package p\nimport %q", modulePrefix+imported)}
	}
	want := []string{
		"internal/cli/outsider.go imports test/helper, which is not below it",
		"internal/disk/sub/up.go imports internal/broker, which is not below it",
		"internal/diskette/new.go is in no layer",
		"internal/state/sideways.go imports internal/replica, which is not below it",
	}
	if got := violations(t, tree); !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}
