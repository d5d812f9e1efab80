package broker

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/state"
)

// The attributes of a topic that say what it keeps.
const (
	attributeCleanup    = "cleanup.policy"
	attributeMillis     = "retention.ms"
	attributeBytes      = "retention.bytes"
	attributeHours      = "reserve.time"
	attributeTombstones = "delete.retention.ms"
	attributeTier       = "tier.required"
)

// Forever is the retention of a topic that has no limit in time.
const Forever = time.Duration(math.MaxInt64)

const defaultTombstoneLife = 24 * time.Hour

// Policy is what a topic keeps.
type Policy struct {
	Keep       time.Duration
	Bytes      int64 // of each queue; 0 means no limit
	Compact    bool
	Tombstones time.Duration // how long the deletion of a key stays visible
	// TierOptional lets messages expire, or be compacted away, before the tier has them.
	TierOptional bool
}

// Policy returns what a topic keeps now.
func (b *Broker) Policy(t *state.Topic) Policy { return PolicyOf(t, b.defaultRetention()) }

// PolicyOf returns what a topic keeps on a broker whose own retention is usual.
func PolicyOf(t *state.Topic, usual time.Duration) Policy {
	p := Policy{Keep: usual, Tombstones: defaultTombstoneLife}
	if len(t.Attributes) == 0 {
		return p
	}
	number := func(name string) (int64, bool) {
		n, err := strconv.ParseInt(t.Attributes[name], 10, 64)
		return n, err == nil
	}
	if millis, set := number(attributeMillis); set {
		p.Keep = durationOf(millis, time.Millisecond)
	} else if hours, _ := number(attributeHours); hours > 0 {
		p.Keep = durationOf(hours, time.Hour)
	}
	if bytes, _ := number(attributeBytes); bytes > 0 {
		p.Bytes = bytes
	}
	if millis, set := number(attributeTombstones); set {
		p.Tombstones = durationOf(millis, time.Millisecond)
	}
	p.TierOptional = strings.EqualFold(t.Attributes[attributeTier], "false")
	var deletes bool
	if p.Compact, deletes, _ = parseCleanup(t.Attributes[attributeCleanup]); !deletes {
		p.Keep, p.Bytes = Forever, 0
	}
	return p
}

// defaultRetention never gets shorter when a tier is turned on, nor when one that still holds messages is turned off:
// that may be a mistake, and expiry cannot be undone.
func (b *Broker) defaultRetention() time.Duration {
	c := b.Config()
	if c.Tier.Retention <= c.Retention {
		return c.Retention
	} else if c.Tier.URL != "" {
		return c.Tier.Retention
	} else if some, err := b.state.HasPieces(state.Tier); some || err != nil {
		return c.Tier.Retention
	}
	return c.Retention
}

// Retention returns how long a topic's messages are kept.
func (b *Broker) Retention(id state.TopicID) time.Duration {
	if topic := b.state.TopicByID(id); topic != nil {
		return b.Policy(topic).Keep
	}
	return b.defaultRetention()
}

func durationOf(count int64, unit time.Duration) time.Duration {
	if count < 0 || count > int64(Forever/unit) {
		return Forever
	}
	return time.Duration(count) * unit
}

// parseCleanup takes other separators than the comma, at which mqadmin splits its attributes.
func parseCleanup(text string) (compacts, deletes, ok bool) {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return strings.ContainsRune(", _+|", r) })
	for _, word := range words {
		switch word {
		case "compact", "compaction":
			compacts = true
		case "delete":
			deletes = true
		default:
			return false, true, false
		}
	}
	return compacts, deletes || !compacts, len(words) > 0
}

func compacts(t *state.Topic) bool {
	if len(t.Attributes) == 0 {
		return false
	}
	compacts, _, _ := parseCleanup(t.Attributes[attributeCleanup])
	return compacts
}
