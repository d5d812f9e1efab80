package delta

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/internal/lake"
)

const forever = 200 * 365 * 24 * time.Hour

var intervalUnits = map[string]time.Duration{
	"week": 7 * 24 * time.Hour, "day": 24 * time.Hour, "hour": time.Hour, "minute": time.Minute, "second": time.Second,
	"millisecond": time.Millisecond, "microsecond": time.Microsecond,
}

// retention returns from when on removed files and the log are kept. The table's properties can only make that earlier.
func (h *head) retention(upkeep lake.Upkeep) (filesSince, logSince time.Time, err error) {
	files, errFiles := h.interval("delta.deletedFileRetentionDuration")
	log, errLog := h.interval("delta.logRetentionDuration")
	if strings.EqualFold(h.metadata.Properties["delta.enableExpiredLogCleanup"], "false") {
		log = forever
	}
	return upkeep.Now.Add(-max(files, upkeep.SnapshotsKept)), upkeep.Now.Add(-max(log, upkeep.SnapshotsKept)), errors.Join(errFiles, errLog)
}

// interval reads a property such as "interval 1 week 2 days". It is 0 if it is not set.
func (h *head) interval(property string) (total time.Duration, err error) {
	text := h.metadata.Properties[property]
	for words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval")); len(words) > 0; words = words[2:] {
		count, err := strconv.ParseFloat(words[0], 64)
		var unit time.Duration
		if len(words) > 1 && err == nil && count >= 0 {
			unit = intervalUnits[strings.TrimSuffix(words[1], "s")]
		}
		if unit == 0 {
			return 0, fmt.Errorf(`its %s is %.40q, and should be like "interval 30 days"`, property, text)
		}
		total += time.Duration(min(count*float64(unit), float64(forever-total)))
	}
	return total, nil
}
