package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/tier"
)

const (
	// A shutdown waits this long for its last manifest. A group's leader waits less, since its successor writes one too.
	lastManifestPatience   = 20 * time.Second
	leaderManifestPatience = 3 * time.Second
	// It gives up sooner on a tier that leaves a small request unanswered for silencePatience.
	silencePatience = 4 * time.Second
)

// keepManifests spends at most a fifth of the time on them.
func (s *Store) keepManifests() {
	var next time.Time
	s.persist("publishing a manifest", s.options.Config.Tier.ManifestInterval, func(context.Context) (bool, error) {
		began := time.Now()
		if began.Before(next) || s.manifesting.Err() != nil {
			return false, nil
		}
		err := s.mover.Publish(s.manifesting, false)
		if s.manifesting.Err() != nil {
			return false, nil
		} else if err == nil {
			next = began.Add(5 * time.Since(began))
		}
		return false, err
	})
}

// publishLast ends the manifests with one more. A lone broker calls it once its clients are gone, and a
// group's leader before it hands over.
func (s *Store) publishLast(alone bool) {
	if s.options.Manual || s.err() != nil || alone != (len(s.replica.Status().Members) == 1) {
		return
	}
	s.endManifests()
	patience := leaderManifestPatience
	if alone {
		patience = lastManifestPatience
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() { s.cancelOnSilence(ctx, cancel) })
	if err := s.mover.Publish(ctx, alone); err != nil {
		s.options.Logger.Warn("the last manifest has failed, so the tier may lack the newest changes: keep this store's directory", "error", err)
	}
}

// cancelOnSilence tells a tier that hangs from one that is busy with a large manifest.
func (s *Store) cancelOnSilence(ctx context.Context, cancel func()) {
	for s.mover.Tiered() {
		select {
		case <-ctx.Done():
			return
		case <-time.After(tendLayers):
		}
		probe, done := context.WithTimeout(ctx, silencePatience)
		if !s.mover.Answers(probe) {
			cancel()
		}
		done()
	}
}

// Backup implements admin.Node.
func (c *adminNode) Backup(ctx context.Context, put func(admin.BackupFile, []byte) error) (admin.Backup, error) {
	store := c.member.Store()
	if store == nil {
		return admin.Backup{}, errors.New("the store is not open")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(store.life, cancel)()
	m, err := store.mover.Backup(ctx, func(name string, data []byte, p tier.Progress) error {
		return put(admin.BackupFile{Name: name, Done: p.Done, Total: p.Total}, data)
	})
	if err != nil {
		return admin.Backup{}, err
	}
	return admin.Backup{Home: m.Home, Manifest: m.ID.String(), Broker: m.Broker, UpTo: m.Time, Bytes: m.Bytes(), Missing: m.Missing}, nil
}
