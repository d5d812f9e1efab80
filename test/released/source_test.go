package released

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

const sourceRoot = "../.."

// sourceOf parses the files that match a pattern under the module's root, but for tests.
func sourceOf(t *testing.T, pattern string) (parsed []*ast.File) {
	names, err := filepath.Glob(filepath.Join(sourceRoot, pattern))
	if ok(t, err); len(names) == 0 {
		t.Fatalf("no file matches %s", pattern)
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
			ok(t, err)
			parsed = append(parsed, file)
		}
	}
	return parsed
}

// literalsIn returns the top-level constants that are literals, by PACKAGE.NAME.
func literalsIn(t *testing.T, pattern string) map[string]string {
	found := map[string]string{}
	for _, file := range sourceOf(t, pattern) {
		for _, declaration := range file.Decls {
			if group, is := declaration.(*ast.GenDecl); is && group.Tok == token.CONST {
				for _, spec := range group.Specs {
					spec := spec.(*ast.ValueSpec)
					for i, value := range spec.Values {
						if literal, is := value.(*ast.BasicLit); is {
							found[file.Name.Name+"."+spec.Names[i].Name] = literal.Value
						}
					}
				}
			}
		}
	}
	return found
}
