package cli

import (
	"log/slog"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/memory"
)

// fitMemory sizes the settings for the process's memory limit, if it has one, and says so.
func fitMemory(cfg config.Config, found memory.Found, logger *slog.Logger) config.Config {
	if found.Limit == 0 {
		return cfg
	}
	cfg = cfg.Within(found.Limit)
	logger.Info("caches and budgets are sized for the memory limit", "limitMiB", found.Bytes>>20, "from", found.Source,
		"heapMiB", int64(found.Limit)>>20, "historyCacheMiB", cfg.CacheBytes()>>20, "budgetsPercent", found.Limit.Fit(100),
		"maxConnections", cfg.ConnectionsMax, "maxHeldPulls", cfg.HeldPullsMax)
	if found.Limit.Cramped() {
		logger.Warn("the memory limit is less than a busy broker needs: give it 512 MiB or more")
	}
	return cfg
}
