package node

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
)

// storeLock keeps other processes out of a store.
type storeLock struct {
	fs     disk.FS
	config config.Config
	held   []io.Closer
	dirs   map[string]fs.FileInfo // of the log, that are held
}

// lockStore takes the lock file, which also holds on network file systems. But that can be deleted, and a
// copied root may name the same log, so it locks the log's directories and storePathCold too, if there are any yet.
func lockStore(fsys disk.FS, c config.Config) (*storeLock, error) {
	l := &storeLock{fs: fsys, config: c, dirs: map[string]fs.FileInfo{}}
	err := l.take(filepath.Join(c.RootDir, lockFile), c.RootDir)
	for _, dir := range allLogDirs(c) {
		if err == nil {
			err = l.takeLogDir(dir)
		}
	}
	if _, missing := fsys.Stat(c.ColdDir); err == nil && c.ColdDir != "" && missing == nil {
		err = l.take(c.ColdDir, c.ColdDir)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// claimRoot makes the store's directory if need be, and locks it.
func claimRoot(o Options) (*storeLock, error) {
	if err := disk.MakeDir(o.FS, o.Config.RootDir); err != nil {
		return nil, fmt.Errorf("storePathRootDir: %w", err)
	}
	if dir := o.Config.ColdDir; dir != "" {
		if err := disk.MakeDir(o.FS, dir); err != nil {
			return nil, fmt.Errorf("storePathCold: %w", err)
		}
	}
	l, err := lockStore(o.FS, o.Config)
	if err != nil {
		return nil, err
	}
	// This comes before all that could repair, set aside or refill a log of which a part is merely not mounted.
	found, err := commitlog.CheckDirs(o.FS, logDir(o.Config), logSpread(o.Config))
	if found && err == nil {
		err = l.makeLogDirs() // some may be new
	}
	if err == nil {
		err = forgetRestoring(o.FS, o.Config)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *storeLock) take(name, dir string) error {
	held, err := l.fs.Lock(name)
	if errors.Is(err, disk.ErrLocked) {
		return fmt.Errorf("%s is in use: it is %w; stop that one, or choose another directory", dir, disk.ErrLocked)
	} else if err == nil {
		l.held = append(l.held, held)
	}
	return err
}

// takeLogDir locks a directory of the log, if it exists.
func (l *storeLock) takeLogDir(dir string) error {
	info, missing := l.fs.Stat(dir)
	if missing != nil || !info.IsDir() {
		return nil
	}
	for other, its := range l.dirs {
		if os.SameFile(info, its) {
			return fmt.Errorf("%s and %s are one directory: name it only once for the commit log", other, dir)
		}
	}
	l.dirs[dir] = info
	return l.take(dir, dir)
}

// makeLogDirs makes and locks those of the log's writable directories that lockStore did not find.
func (l *storeLock) makeLogDirs() error {
	writable, _ := l.config.LogDirs()
	for _, dir := range writable {
		if l.dirs[dir] != nil {
			continue
		} else if err := disk.MakeDir(l.fs, dir); err != nil {
			return err
		} else if err := l.takeLogDir(dir); err != nil {
			return err
		}
	}
	return nil
}

func (l *storeLock) Close() (err error) {
	for _, held := range l.held {
		err = errors.Join(err, held.Close())
	}
	return err
}
