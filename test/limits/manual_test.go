package limits

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// statedLimits returns, as PAGE: FIRST CELL, the rows of each table that has a column Limit or lies under a heading Limits.
func statedLimits(t *testing.T) (rows []string) {
	pages, err := filepath.Glob("../../docs/*.md")
	ok(t, err)
	for _, page := range pages {
		text, err := os.ReadFile(page)
		ok(t, err)
		var underHeading, inTable, ofLimits bool
		for line := range strings.Lines(string(text)) {
			first, _, _ := strings.Cut(line[1:], " |")
			switch first = strings.TrimSpace(first); {
			case line[0] == '#':
				underHeading, inTable = strings.HasPrefix(strings.TrimLeft(line, "# "), "Limits"), false
			case line[0] != '|':
				inTable = false
			case !inTable:
				inTable, ofLimits = true, strings.Contains(line, "| Limit |") || underHeading && first != "Key"
			case ofLimits && line[1] != '-' && !strings.HasPrefix(first, "**"):
				rows = append(rows, filepath.Base(page)+": "+first)
			}
		}
	}
	return rows
}

// testsInTree names them as DIRECTORY.NAME, without the word Test.
func testsInTree(t *testing.T) map[string]bool {
	found, declaration := map[string]bool{}, regexp.MustCompile(`\nfunc Test(\w+)\(`)
	visit := func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, "_test.go") {
			return err
		}
		text, err := os.ReadFile(name)
		for _, match := range declaration.FindAllSubmatch(text, -1) {
			found[filepath.Base(filepath.Dir(name))+"."+string(match[1])] = true
		}
		return err
	}
	ok(t, filepath.WalkDir("../../internal", visit))
	ok(t, filepath.WalkDir("../limits", visit))
	return found
}

func TestEachStatedLimitIsAccountedFor(t *testing.T) {
	stated, tests, accounted := statedLimits(t), testsInTree(t), map[string]bool{}
	for _, p := range slices.Concat(classicProbes, frameProbes, grpcProbes, httpProbes, fileProbes, inflationProbes) {
		accounted[p.row] = true
	}
	ledger, err := os.ReadFile("testdata/tested.txt")
	ok(t, err)
	for line := range strings.Lines(string(ledger)) {
		row, names, _ := strings.Cut(line, " => ")
		for _, name := range strings.Fields(names) {
			if accounted[row] = true; !tests[name] {
				t.Errorf("there is no test %s for %s", name, row)
			}
		}
	}
	for _, row := range stated {
		if !accounted[row] {
			t.Errorf("%q needs a probe, or a line in testdata/tested.txt", row)
		}
	}
	for row := range accounted {
		if !slices.Contains(stated, row) {
			t.Errorf("%q is not in the manual", row)
		}
	}
}
