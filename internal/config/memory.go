package config

import "github.com/varvemq/varve/internal/memory"

// assumedMemory is what history's cache takes its share of, if there is no limit.
const assumedMemory = 256 << 20

// Within returns the settings for a process with a memory limit. Keys that differ from their defaults stand.
func (c Config) Within(limit memory.Limit) Config {
	usual := Default()
	if c.ConnectionsMax == usual.ConnectionsMax {
		c.ConnectionsMax = limit.Fit(usual.ConnectionsMax)
	}
	if c.HeldPullsMax == usual.HeldPullsMax {
		c.HeldPullsMax = limit.Fit(usual.HeldPullsMax)
	}
	if c.CompactionMemory == usual.CompactionMemory {
		c.CompactionMemory = int64(limit.Fit(int(usual.CompactionMemory)))
	}
	c.Memory = limit
	return c
}

// CacheBytes returns how much history's cache may take.
func (c Config) CacheBytes() int64 {
	if c.Memory == 0 {
		c.Memory = assumedMemory
	}
	return int64(float64(c.Memory) * c.Tier.CacheShare)
}
