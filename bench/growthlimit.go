//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const limitBytes = 512 << 20

var limitTable = table{fmt.Sprintf("A backlog under a memory limit of %d MiB, page cache included", limitBytes>>20), []string{
	"Backlog", "Log, GiB", "Messages", "Messages/s", "Broker CPU, µs/message", "Peak anonymous memory, MiB", "Peak of all memory, MiB",
}}

// memoryGroup is a cgroup inside this process's own.
type memoryGroup struct{ dir, peakFile string }

func newMemoryGroup(bytes int64) (g memoryGroup, err error) {
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return g, err
	}
	var parent, limitFile string
	for line := range strings.Lines(string(own)) {
		line = strings.TrimSpace(line)
		if _, path, found := strings.Cut(line, ":memory:"); found {
			parent, limitFile, g.peakFile = "/sys/fs/cgroup/memory"+path, "memory.limit_in_bytes", "memory.max_usage_in_bytes"
		} else if path, found := strings.CutPrefix(line, "0::"); found && parent == "" {
			parent, limitFile, g.peakFile = "/sys/fs/cgroup"+path, "memory.max", "memory.peak"
		}
	}
	if parent == "" {
		return g, errors.New("this process is in no memory cgroup")
	}
	if g.dir, err = os.MkdirTemp(parent, "varve-bench-"); err != nil {
		return g, fmt.Errorf("making a cgroup, which needs root: %w", err)
	}
	if err := os.WriteFile(filepath.Join(g.dir, limitFile), []byte(strconv.FormatInt(bytes, 10)), 0o600); err != nil {
		return g, errors.Join(fmt.Errorf("%s does not let its children limit memory: %w", parent, err), os.Remove(g.dir))
	}
	return g, nil
}

// launcher starts a program inside the group, where it must be before it looks for a limit.
func (g memoryGroup) launcher() []string {
	return []string{"/bin/sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(g.dir, "cgroup.procs")}
}

func (g memoryGroup) peak() (int64, error) {
	text, err := os.ReadFile(filepath.Join(g.dir, g.peakFile))
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
}

// outgrowMemory builds a backlog twenty times the limit, and drains it. The broker is told nothing.
func (g *growthSuite) outgrowMemory(ctx context.Context) (rows [][]string, err error) {
	group, err := newMemoryGroup(limitBytes)
	if err != nil {
		return nil, err
	}
	confined := g.varve
	confined.launcher = group.launcher()
	err = g.with(ctx, confined, func(s *station) error {
		said, err := os.ReadFile(s.logPath(nodeName(0)))
		if err != nil {
			return err
		} else if !strings.Contains(string(said), group.dir) {
			return errors.New("the broker's log does not name the limit")
		}
		load, err := s.newLoad(ctx, bodyBytes, 0)
		if err != nil {
			return err
		}
		load.Keyed, load.InFlight = true, bulkInFlight
		var logBytes int64
		step := func(name string, work func() error) error {
			used, err := s.record(ctx, name, work)
			peak, peakErr := group.peak()
			if err := errors.Join(err, peakErr); err != nil {
				return err
			}
			f := figure{messages: load.First, span: used.elapsed, usage: used}
			rows = append(rows, []string{
				name, formatNumber(float64(logBytes) / gibibyte), formatCount(f.messages), formatNumber(f.rate()), formatNumber(f.cpuMicros()),
				formatMebibytes(f.peakAnon), formatMebibytes(peak),
			})
			return nil
		}
		if err := step("Built", func() (err error) {
			logBytes, err = fillLog(ctx, g.opts.shrunk(bigLogBytes), func(count int64) error {
				load.Count = count
				defer func() { load.First += count }()
				return fill(ctx, load)
			})
			return err
		}); err != nil {
			return err
		}
		return step("Drained", func() error { return s.audit(ctx, "Drained", load.Topic, load.First) })
	})
	return rows, errors.Join(err, os.Remove(group.dir))
}
