package filter

import (
	"slices"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/message"
)

func FuzzTags(f *testing.F) {
	f.Add("paid || \tshipped|||| é ", "|é")
	f.Fuzz(func(t *testing.T, expression, other string) {
		filter, _ := Compile("TAG", expression)
		if filter == nil { // it is refused, or takes everything
			return
		}
		tags := Tags(expression)
		for _, tag := range append(tags, other) {
			want := slices.Contains(tags, tag)
			if !message.ValidText(tag) {
				continue
			} else if filter.Match(message.AppendProperty(nil, message.PropertyTags, tag)) != want || want && !filter.MayMatch(message.TagHash(tag)) {
				t.Fatalf("%q should match: %v", tag, want)
			} else if want && (strings.Contains(tag, "||") || !strings.Contains(expression, tag)) {
				t.Fatalf("%q is no tag of it", tag)
			}
		}
	})
}
