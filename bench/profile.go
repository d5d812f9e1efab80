//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// startProfile has perf sample Varve until stop, if -profile asks for that. A later step of the same name replaces the file.
func (s *station) startProfile(ctx context.Context, step string) (stop func() error, err error) {
	if s.opts.profile == "" || s.warming || !s.isVarve() {
		return func() error { return nil }, nil
	}
	if err := os.MkdirAll(s.opts.profile, 0o750); err != nil {
		return nil, fmt.Errorf("-profile: %w", err)
	}
	path := filepath.Join(s.opts.profile, strings.NewReplacer(", ", "-", " ", "-", "/", "-").Replace(strings.ToLower(step))+".perf")
	stop, err = attachPerf(ctx, s.processes[0].cmd.Process.Pid, path)
	if err != nil {
		return nil, fmt.Errorf("-profile: %w", err)
	}
	log.Printf("  to see this step's profile: perf report --input=%s", path)
	return stop, nil
}

// attachPerf returns once perf is sampling, which it says by answering a command.
func attachPerf(ctx context.Context, pid int, path string) (stop func() error, err error) {
	perf := exec.CommandContext(ctx, "perf", "record", "-g", "--freq=999", "--no-buildid", "--no-bpf-event",
		"--control=fd:0,1", "--output="+path, "--pid="+strconv.Itoa(pid))
	var printed strings.Builder
	perf.Stderr = &printed
	commands, commandsErr := perf.StdinPipe()
	answers, answersErr := perf.StdoutPipe()
	if err := errors.Join(commandsErr, answersErr); err != nil {
		return nil, err
	}
	if err := perf.Start(); err != nil {
		return nil, err
	}
	// If perf has failed, so do these, and Wait tells why.
	_, _ = io.WriteString(commands, "ping\n")
	_, _ = answers.Read(make([]byte, 16))
	return func() error {
		_, _ = io.WriteString(commands, "stop\n")
		if err := perf.Wait(); err != nil {
			return fmt.Errorf("-profile: perf: %w\n%s", err, &printed)
		}
		return nil
	}, nil
}
