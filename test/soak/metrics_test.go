//go:build linux

package soak

import (
	"strconv"
	"strings"
	"time"

	"github.com/varvemq/varve/test/interop/rig"
)

// No fault here damages data, and the broker mends much by itself, which would hide a loss from the final accounts.
var alarms = []string{
	"varve_diverged", "varve_damaged_parts", "varve_repairs_total", "varve_tier_damaged_objects", "varve_transactions_abandoned_total",
	"varve_archive_lost_messages_total", "varve_archive_faulty_rows", "varve_archive_bad_files", "varve_archive_repaired_rows_total", "varve_archive_unfit_rows_total",
}

// signs are counters of work that no client sees.
var signs = map[string]string{
	"rocketmq_tiered_store_messages_dispatch_total": "tier: messages uploaded",
	"rocketmq_tiered_store_messages_out_total":      "tier: messages served from it",
	"varve_tier_scrubbed_bytes_total":               "tier: bytes scrubbed",
	"varve_archive_commits_total":                   "archive: commits",
	"varve_archive_merged_files_total":              "archive: files merged",
	"varve_archive_verifications_total":             "archive: verifications",
	"varve_retries_total":                           "broker: retries",
	"varve_pop_redeliveries_total":                  "broker: pops delivered again",
	"varve_scrub_passes_total":                      "broker: scrubs",
}

// scrape returns a node's metrics, each summed over its labels.
func scrape(n *rig.Node) (map[string]float64, error) {
	text, err := n.Fetch("/metrics")
	if err != nil {
		return nil, err
	}
	sums := map[string]float64{}
	for line := range strings.Lines(string(text)) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
		if err != nil {
			return nil, err
		}
		sums[line[:strings.IndexAny(line, "{ ")]] += value
	}
	return sums, nil
}

// watch scrapes every node throughout. What a node counts between its last scrape and a kill is missed.
func (s *soak) watch() {
	scrapes := s.tally.require("broker: scrapes")
	for _, label := range signs {
		s.tally.require(label)
	}
	for _, n := range s.Nodes {
		last := map[string]float64{}
		s.watching.repeat(2*time.Second, func() {
			now, err := scrape(n)
			if err != nil {
				return
			}
			scrapes.Add(1)
			for _, name := range alarms {
				if now[name] > last[name] {
					s.t.Errorf("%s: %s has %s at %v", time.Now().Format(time.TimeOnly), n, name, now[name])
				}
			}
			for name, value := range now {
				if label := signs[name]; label != "" && value < last[name] {
					s.tally.counter(label).Add(int64(value))
				} else if label != "" {
					s.tally.counter(label).Add(int64(value - last[name]))
				}
				last[name] = value
			}
		})
	}
}
