package config

import (
	"maps"
	"testing"
)

// What an online change stores must be taken again at the next start, and mean the same.
func FuzzOnlineChange(f *testing.F) {
	f.Add("maxMessageSize=2*1.5MB\nfileReservedTime=1d2h\nmessageDelayLevel=1s 5m\nlogLevel=unset\ndiskMaxUsedSpaceRatio=0.5")
	f.Fuzz(func(t *testing.T, text string) {
		change, err := ParseChange([]byte(text))
		if err != nil {
			return
		}
		online, err := Online{}.Changed(change, Default())
		if err != nil || len(online) == 0 {
			return
		} else if _, err := Default().With(online); err != nil {
			t.Fatalf("%v is not taken again: %v", online, err)
		} else if again, err := (Online{}).Changed(Change{Set: online}, Default()); err != nil || !maps.Equal(again, online) {
			t.Fatalf("%v becomes %v, %v", online, again, err)
		}
	})
}
