//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
)

const (
	nameObjects = "Tiered objects of 16 KiB"
	// objectMessages fill a block, and a block fills an object. Thousands of the usual size would take terabytes.
	objectMessages = 16
)

// withSmallObjects has this program serve in place of Varve's own, since no setting gives the size of objects.
func withSmallObjects(v varve) varve {
	v.binary = "/proc/self/exe"
	v.args = append([]string{
		"--tieredStoreUrl=./" + tierDir, forceReads, fmt.Sprint("--tieredStoreGroupCommitCount=", objectMessages), "--tieredStoreGroupCommitTimeout=1s",
	}, v.args...)
	return v
}

// serveSmallObjects is varve serve, for arguments of the form --key=value. It returns only if it fails.
func serveSmallObjects(args []string) error {
	sources := config.Sources{Flags: map[string]string{}}
	for _, arg := range args {
		key, value, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		sources.Flags[key] = value
	}
	settings, _, err := config.Load(sources)
	if err != nil {
		return err
	}
	return node.Run(context.Background(), node.Options{Config: settings, Logger: slog.Default(), ObjectBytes: objectMessages * bodyBytes})
}

// growObjects ends once all is uploaded and has been read back from the tier.
func (s *station) growObjects(ctx context.Context, size int64) (func() error, error) {
	load, err := s.newBulkLoad(ctx, bodyBytes, size*objectMessages)
	if err == nil {
		err = fill(ctx, load)
	}
	if err == nil {
		err = s.await(ctx, func(ctx context.Context) error {
			status, err := readTierStatus(ctx)
			if err == nil && status.Backlog.Messages > 0 {
				err = errors.Join(fmt.Errorf("%d messages wait for the tier", status.Backlog.Messages), sleep(ctx, tierPoll))
			}
			return err
		})
	}
	if err == nil {
		err = s.audit(ctx, nameObjects, load.Topic, load.Count)
	}
	return func() error {
		status, err := readTierStatus(ctx)
		if err == nil && int64(status.Tier.Objects) < size*9/10 {
			err = fmt.Errorf("the tier has %d objects in place of about %d", status.Tier.Objects, size)
		}
		return err
	}, err
}
