package node

import (
	"context"
	"errors"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
)

// writeLog applies each entry as fill appends it, so that the progress shown is most of the work. It saves the index
// after every saveBytes of log.
func writeLog(ctx context.Context, o Options, identity replica.Identity, saveBytes commitlog.Pos, fill func(appendEntry func([]byte) error) error) (err error) {
	dir, options := logDir(o.Config), unwatchedLogOptions(o, identity)
	if err := commitlog.Create(o.FS, dir, options); err != nil {
		return err
	}
	log, _, err := commitlog.Open(o.FS, dir, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	bulk := stateOptions(o, o.FS, identity, log, func(error) {})
	bulk.Bulk = true
	store, _, err := state.Open(bulk)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	err = fill(func(payload []byte) error {
		entries := []commitlog.Entry{{Index: log.End().Index + 1, Term: 1, Type: commitlog.TypeRecords, Payload: payload}}
		if err := log.Append(entries); err != nil {
			return err
		}
		if _, err := store.Apply(entries); err != nil || store.Progress().UnsavedBytes < saveBytes {
			return err
		}
		return store.Save() // on a full disk this fails, whereas a later Apply would wait for ever
	})
	if err != nil {
		return err
	} else if err := store.Save(); err != nil {
		return err
	} else if _, err := log.Sync(); err != nil {
		return err
	} else if err := store.EndBulk(ctx); err != nil {
		return err
	}
	return replica.ResetCommit(o.FS, o.Config.RootDir, log.End().Index, false)
}

// withRestored opens the store as a broker would, which takes in its cold objects, but starts none of its jobs.
func withRestored(ctx context.Context, o Options, identity replica.Identity, use func(*Store) error) error {
	o.Manual, o.Network, o.Config.Tier.URL = true, nil, ""
	s, err := openStore(ctx, o, identity, noMember)
	if err != nil {
		return err
	}
	return errors.Join(use(s), s.Close())
}
