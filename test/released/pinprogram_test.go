package released

import (
	"go/ast"
	"go/types"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/varvemq/varve/internal/cli"
	"github.com/varvemq/varve/internal/config"
)

func commandSurface(*testing.T, []string) (f facts) {
	keys := map[string]bool{}
	for _, k := range config.Keys() {
		keys[k.Name] = true
	}
	var describe func(*cobra.Command)
	describe = func(c *cobra.Command) {
		name, arguments := c.CommandPath(), strings.Fields(c.Use)[1:]
		required := slices.DeleteFunc(slices.Clone(arguments), func(a string) bool { return a[0] == '[' })
		f.add("%s: needs %d arguments", name, len(required))
		for i, a := range arguments {
			if f.add("%s: takes argument %d", name, i+1); strings.Contains(a, "...") {
				f.add("%s: takes any number of arguments", name)
			}
		}
		for _, alias := range c.Aliases {
			f.add("%s: is also %s", name, alias)
		}
		keyFlags := 0
		c.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if keys[flag.Name] { // they are pinned once, as keys
				keyFlags++
				return
			}
			if f.add("%s: --%s %s %q", name, flag.Name, flag.Value.Type(), flag.DefValue); flag.Shorthand != "" {
				f.add("%s: -%s is --%s", name, flag.Shorthand, flag.Name)
			}
		})
		if keyFlags == len(keys) {
			f.add("%s: takes every key", name)
		}
		for _, child := range c.Commands() {
			describe(child)
		}
	}
	describe(cli.Commands())
	return f
}

// keyRow is a row of the manual, which a test of the settings holds to the code.
var keyRow = regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\| [^|]* \\| (?:(\\S+) to (\\S+))? \\| (.*) \\|$")

func keySurface(t *testing.T, pinned []string) (f facts) {
	for _, k := range config.Keys() {
		f.add("default %s=%s", k.Name, k.Default)
		if f.add("variable %s %s", k.Name, k.Env); k.IsBool {
			f.add("switch %s", k.Name)
		}
	}
	for _, s := range config.Default().Describe(nil) {
		if s.Changeable {
			f.add("online %s", s.Name)
		}
	}
	values, spellings := following(pinned, "takes "), following(pinned, "spelling ")
	if *pin {
		values, spellings = moreOfTheManual(t, values, spellings)
	}
	for _, setting := range values {
		if takes(setting) {
			f.add("takes %s", setting)
		}
	}
	for _, name := range spellings {
		if config.Known(name) {
			f.add("spelling %s", name)
		}
	}
	return f
}

func takes(setting string) bool {
	key, value, _ := strings.Cut(setting, "=")
	_, _, err := config.Load(config.Sources{Flags: map[string]string{key: value}})
	return err == nil
}

// moreOfTheManual adds the ends of each range, the words that may be a key's choices, and its other spelling.
func moreOfTheManual(t *testing.T, values, spellings []string) (_, _ []string) {
	manual, err := os.ReadFile(sourceRoot + "/docs/configuration.md")
	ok(t, err)
	for _, row := range keyRow.FindAllStringSubmatch(string(manual), -1) {
		key, meaning := row[1], row[4]
		if row[2] != "" {
			values = append(values, key+"="+row[2], key+"="+row[3])
		} else if !takes(key+"=unheard") && !takes(key+"=true") {
			for _, word := range regexp.MustCompile(`\w+`).FindAllString(meaning, -1) {
				values = append(values, key+"="+word)
			}
		}
		if _, other, has := strings.Cut(meaning, "Also spelt "); has {
			spellings = append(spellings, strings.Trim(other, "`"))
		}
	}
	return values, spellings
}

func goSurface(t *testing.T, _ []string) (f facts) {
	for _, file := range sourceOf(t, "varvetest/*.go") {
		ast.FileExports(file)
		ast.Inspect(file, func(n ast.Node) bool {
			switch n := n.(type) {
			case *ast.FuncDecl:
				f.add("func %s%s%s %s", typesOf(n.Recv), n.Name, typesOf(n.Type.Params), typesOf(n.Type.Results))
				return false
			case *ast.ValueSpec:
				f.add("value %v", n.Names)
			case *ast.TypeSpec:
				structure, is := n.Type.(*ast.StructType)
				if !is {
					f.add("type %s %s", n.Name, types.ExprString(n.Type))
					return false
				}
				f.add("type %s struct", n.Name)
				for _, field := range structure.Fields.List {
					f.add("field %s %v %s", n.Name, field.Names, types.ExprString(field.Type))
				}
			}
			return true
		})
	}
	return f
}

// typesOf leaves the names out, which no caller depends on.
func typesOf(fields *ast.FieldList) string {
	var all []string
	if fields == nil {
		return ""
	}
	for _, field := range fields.List {
		all = append(all, slices.Repeat([]string{types.ExprString(field.Type)}, max(len(field.Names), 1))...)
	}
	return "(" + strings.Join(all, ", ") + ")"
}
