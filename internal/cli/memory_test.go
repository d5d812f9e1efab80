package cli

import (
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/memory"
)

func TestAMemoryLimitLowersTheDefaultsAndIsLogged(t *testing.T) {
	var log strings.Builder
	logger, cfg := slog.New(slog.NewTextHandler(&log, nil)), config.Default()
	if got := fitMemory(cfg, memory.Found{}, logger); !reflect.DeepEqual(got, cfg) || log.Len() > 0 {
		t.Errorf("without a limit, the settings changed or the log has %q", &log)
	}
	cfg.HeldPullsMax = 77_777
	fitMemory(cfg, memory.Found{Limit: 384 << 20, Source: "/cg/memory.max", Bytes: 512 << 20}, logger)
	const want = "limitMiB=512 from=/cg/memory.max heapMiB=384 historyCacheMiB=115 budgetsPercent=18 maxConnections=3072 maxHeldPulls=77777\n"
	if !strings.HasSuffix(log.String(), want) {
		t.Errorf("the log has %q, and should end in %q", &log, want)
	}
	if fitMemory(cfg, memory.Found{Limit: 96 << 20}, logger); !strings.Contains(log.String(), "level=WARN") {
		t.Errorf("a tiny limit gets no warning: %q", &log)
	}
}
