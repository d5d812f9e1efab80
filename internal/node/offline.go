package node

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/replica"
)

// stopped is a store that no broker has open. Nothing here changes it.
type stopped struct {
	options  Options
	identity replica.Identity
	log      *commitlog.Log
	recovery commitlog.Recovery
}

func withStopped(c config.Config, use func(stopped) error) error {
	s := stopped{options: Options{Config: c}.withDefaults()}
	var err error
	if s.identity, err = replica.ReadIdentity(s.options.FS, c.RootDir); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is not a Varve store: it has no identity file", c.RootDir)
	} else if err != nil {
		return err
	}
	lock, err := lockStore(s.options.FS, c)
	if err != nil {
		return err
	}
	defer lock.Close()
	if s.log, s.recovery, err = commitlog.OpenReadOnly(s.options.FS, logDir(c), logOptions(c, s.identity, nil)); err != nil {
		return err
	}
	return errors.Join(use(s), s.log.Close())
}
