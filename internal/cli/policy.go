package cli

import (
	"fmt"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

// formatPolicy completes "the topic keeps ...".
func formatPolicy(p admin.Policy) string {
	text := "all "
	if p.Compact {
		text = "the latest of each key "
	}
	if text += formatLife(p.RetentionMs); p.RetentionBytes >= 0 {
		text += ", up to " + config.FormatBytes(p.RetentionBytes) + " a queue"
	}
	return text
}

// formatLife takes the largest unit that leaves a whole number.
func formatLife(millis int64) string {
	if millis < 0 {
		return "for ever"
	}
	for _, unit := range []struct {
		name   string
		millis int64
	}{{"d", 86_400_000}, {"h", 3_600_000}, {"m", 60_000}, {"s", 1000}} {
		if millis%unit.millis == 0 {
			return fmt.Sprintf("for %d%s", millis/unit.millis, unit.name)
		}
	}
	return fmt.Sprintf("for %dms", millis)
}
