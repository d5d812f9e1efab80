//go:build linux

package migration

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// section is what the manual says under one heading.
type section struct {
	t        *testing.T
	settings []string
	commands []string
}

var (
	heading = regexp.MustCompile(`(?m)^#+ `)
	block   = regexp.MustCompile("(?s)(<!-- run by test/migration -->\n```sh|```properties)\n(.*?)\n```")
)

// The headings that have commands.
const (
	importing      = "Importing a store"
	intoAGroup     = "Into a group of three"
	backFromImport = "Back to the old store"
	movingLive     = "Moving live"
	backFromLive   = "Back from a live move"
	copyingUsers   = "Users and ACLs"
)

func readPage(t *testing.T) map[string]*section {
	t.Helper()
	page, err := os.ReadFile("../../docs/migration.md")
	must(t, err)
	sections := map[string]*section{}
	for _, text := range heading.Split(string(page), -1) {
		s := &section{t: t}
		for _, found := range block.FindAllStringSubmatch(text, -1) {
			if lines := strings.Split(found[2], "\n"); strings.HasSuffix(found[1], "sh") {
				s.commands = append(s.commands, lines...)
			} else {
				s.settings = append(s.settings, lines...)
			}
		}
		if title, _, _ := strings.Cut(text, "\n"); len(s.commands) > 0 {
			sections[title] = s
		}
	}
	return sections
}

// follow returns a section, all of whose commands the test must take.
func follow(t *testing.T, title string) *section {
	t.Helper()
	s := readPage(t)[title]
	if s == nil {
		t.Fatalf("the page has no commands under %q", title)
	}
	t.Cleanup(func() {
		if len(s.commands) > 0 && !t.Failed() {
			t.Errorf("under %q, these were not run: %q", title, s.commands)
		}
	})
	return s
}

// next takes the next command, which must be the kind that the test expects.
func (s *section) next(prefix string) (command string) {
	s.t.Helper()
	if len(s.commands) == 0 || !strings.HasPrefix(s.commands[0], prefix) {
		s.t.Fatalf("want a command that starts with %q, and the page goes on with %q", prefix, s.commands)
	}
	command, s.commands = s.commands[0], s.commands[1:]
	return command
}

func TestEverySectionWithCommandsIsFollowed(t *testing.T) {
	for title := range readPage(t) {
		switch title {
		case importing, intoAGroup, backFromImport, movingLive, backFromLive, copyingUsers:
		default:
			t.Errorf("no test follows %q", title)
		}
	}
}
