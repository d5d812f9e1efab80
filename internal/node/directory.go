package node

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

const (
	lockFile      = "varve.lock"
	placementFile = "log-placement"
)

// logDir returns the first of the log's directories. logOptions has the others.
func logDir(c config.Config) string {
	writable, _ := c.LogDirs()
	return writable[0]
}

func logSpread(c config.Config) commitlog.Spread {
	writable, readOnly := c.LogDirs()
	return commitlog.Spread{Writable: writable[1:], ReadOnly: readOnly, Placement: filepath.Join(c.RootDir, placementFile)}
}

func allLogDirs(c config.Config) []string { return slices.Concat(c.LogDirs()) }

func logOptions(c config.Config, identity replica.Identity, logger *slog.Logger) commitlog.Options {
	return commitlog.Options{SegmentBytes: c.SegmentBytes, Salt: identity.Node, Logger: logger, Spread: logSpread(c)}
}

// unwatchedLogOptions is for a log that is written before its store is open, and so has to measure the disks itself.
func unwatchedLogOptions(o Options, identity replica.Identity) commitlog.Options {
	options := logOptions(o.Config, identity, o.Logger)
	options.Room = func(dir string) int64 { return broker.RoomNow(o.Config, o.FS, dir) }
	return options
}

// identify reads the node's identity, or founds a store. The identity is written after the log, so once it
// exists, a missing log is a lost one and is never made afresh.
func identify(o Options, lock *storeLock) (replica.Identity, error) {
	c := o.Config
	identity, err := replica.ReadIdentity(o.FS, c.RootDir)
	if !errors.Is(err, fs.ErrNotExist) {
		return identity, err
	}
	identity = replica.NewIdentity()
	if err = checkVacant(o.FS, c); err == nil {
		err = lock.makeLogDirs()
	}
	if err == nil {
		err = commitlog.Create(o.FS, logDir(c), unwatchedLogOptions(o, identity))
	}
	if err != nil {
		return identity, fmt.Errorf("%s has no identity file, and a new store cannot be made there: %w", c.RootDir, err)
	}
	return identity, identity.Write(o.FS, c.RootDir)
}

// checkVacant refuses to found a store over anything that it would later replace or delete as its own.
// All of these are made after the identity, so an interrupted founding leaves none.
func checkVacant(fsys disk.FS, c config.Config) error {
	if err := checkNotRestoring(fsys, c); err != nil {
		return err
	}
	paths := logBallasts(c)
	for _, name := range append(state.Directories(), disk.BallastName, replica.VoteFile, placementFile) {
		paths = append(paths, filepath.Join(c.RootDir, name))
	}
	for _, path := range paths {
		if _, err := fsys.Stat(path); err != nil {
			continue
		}
		if inside, err := fsys.List(path); err != nil || len(inside) > 0 {
			return fmt.Errorf("%s is in the way: if it is part of a Varve store, restore the identity file, and otherwise give Varve a directory of its own", path)
		}
	}
	return nil
}

// logBallasts returns the paths of the ballast files in the log's directories.
func logBallasts(c config.Config) (paths []string) {
	for _, dir := range allLogDirs(c) {
		paths = append(paths, filepath.Join(dir, disk.BallastName))
	}
	return paths
}
