package broker

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// checkTopicAttribute takes only what the broker really does: a stored promise that it does not keep would lose data.
func checkTopicAttribute(name, value string) error {
	var allowed []string
	switch name {
	case "message.type":
		allowed = []string{"NORMAL", "FIFO", "DELAY", "TRANSACTION", "MIXED", "UNSPECIFIED"}
	case "queue.type":
		allowed = []string{"SimpleCQ"}
	case attributeTier:
		allowed = []string{"true", "false"}
	case attributeCleanup:
		if _, _, ok := parseCleanup(value); !ok {
			return refuse(Invalid, "the attribute %s cannot be %.40q: use delete, compact, or compact_delete for both", name, value)
		}
		return nil
	case attributeMillis, attributeTombstones:
		return checkAmount(name, value, "milliseconds", "for ever")
	case attributeBytes:
		return checkAmount(name, value, "bytes", "for no limit")
	case attributeHours:
		return checkAmount(name, value, "hours", "for the broker's setting")
	default:
		return refuse(Invalid, "unknown topic attribute %.40q", name)
	}
	if !slices.ContainsFunc(allowed, func(known string) bool { return strings.EqualFold(known, value) }) {
		return refuse(Invalid, "the attribute %s cannot be %.40q: this release supports %s", name, value, strings.Join(allowed, ", "))
	}
	return nil
}

// checkAmount refuses 0, which some would mean as "keep nothing" and others as "no limit".
func checkAmount(name, value, unit, minusOne string) error {
	if n, err := strconv.ParseInt(value, 10, 64); err != nil || n < -1 || n == 0 {
		return refuse(Invalid, "the attribute %s cannot be %.40q: give a whole number of %s above 0, or -1 %s", name, value, unit, minusOne)
	}
	return nil
}

func checkAttributes(attributes map[string]string) error {
	bytes := 0
	for name, value := range attributes {
		if bytes += len(name) + len(value); name == "" || !utf8.ValidString(name) || !utf8.ValidString(value) {
			return refuse(Invalid, "the attribute %.40q has no name or is not UTF-8", name)
		}
	}
	if bytes > attributesBytesMax {
		return refuse(Invalid, "the attributes have %d bytes, and the limit is %d", bytes, attributesBytesMax)
	}
	return nil
}
