package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

const (
	// The layers are tended this often while there is nothing to do, and a job that fails waits up to backOffMax.
	tendLayers = time.Second
	backOffMax = 30 * time.Second
	// coldBackOffMax keeps a tier that cannot confirm an eviction from holding up what else falls due.
	coldBackOffMax = 4 * time.Second
	// scrubPollMax is how often the catalog is searched for objects that are due for the scrub.
	scrubPollMax = time.Minute
)

var notInObjectName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// coldRoot holds a directory for each log that the node has had, since another log can give an offset to another message.
func coldRoot(c config.Config) string { return cmp.Or(c.ColdDir, filepath.Join(c.RootDir, "cold")) }

func coldDir(c config.Config, node uint64) string {
	return filepath.Join(coldRoot(c), fmt.Sprintf("%016x", node))
}

// tierHome is a store's own directory in the tier. A new store under an old name can so never touch the old one's objects.
func tierHome(c config.Config, group uint64) string {
	return fmt.Sprintf("%s-%016x", notInObjectName.ReplaceAllString(c.BrokerName, "_"), group)
}

// openReader touches no sealed object, and so succeeds while the tier is down.
func (s *Store) openReader() (err error) {
	o := s.options
	stores := [2]blob.Store{state.Cold: s.openCold()}
	if o.Config.Tier.URL != "" {
		if stores[state.Tier], err = o.OpenTier(o.Config.Tier.Place, o.FS); err != nil {
			return err
		}
		s.closers, stores[state.Tier] = append(s.closers, stores[state.Tier]), s.meter.Wrap(stores[state.Tier])
	}
	s.sealed = reader.NewSealed(reader.SealedOptions{
		State: s.state, Stores: stores, Level: o.Config.Tier.Level, Timeout: o.Config.Tier.Timeout,
		CacheBytes: o.Config.CacheBytes(), CacheLife: o.Config.Tier.CacheLife, Inline: o.Manual, Used: s.meter.Used,
		Filling: s.filling, Behind: s.behind,
		Damaged: func(damage *reader.ObjectError) {
			s.Broker.Note(damage.Error())
			s.healing.objects.Add(damage.Layer, damage.Object)
		},
	})
	s.closers, s.reader = append(s.closers, s.sealed), reader.New(reader.NewHot(s.log, s.state), s.sealed)
	return nil
}

func (s *Store) openMover(ctx context.Context) error {
	o := s.options
	s.mover = tier.New(tier.Parts{
		Config: o.Config, Log: s.log, State: s.state, Reader: s.reader, Sealed: s.sealed, Broker: s.Broker,
		Space: s.space, Meter: &s.meter,
		Home: tierHome(o.Config, s.identity.Group), Group: s.identity.Group, Epoch: s.identity.Epoch, Now: o.Now, Logger: o.Logger, ObjectBytes: o.ObjectBytes,
	})
	s.Broker.AddHold(s.mover.Hold())
	s.openMenders()
	if err := s.checkColdMounted(); err != nil {
		return err
	}
	return s.mover.Reconcile(context.WithoutCancel(ctx))
}

// Reader returns the reader of all layers, for checks.
func (s *Store) Reader() *reader.Reader { return s.reader }

// Mover returns what moves history between the layers, for a caller that takes its steps.
func (s *Store) Mover() *tier.Mover { return s.mover }

// TendCold takes one step of the cold layer, and releases the segments that it has made needless.
func (s *Store) TendCold(ctx context.Context) (more bool, err error) {
	if more, err = s.mover.TendCold(ctx); more {
		err = errors.Join(err, s.Release())
	}
	return more, err
}

// TendTier takes one step of merging and deleting in the tier.
func (s *Store) TendTier(ctx context.Context) (more bool, err error) {
	horizon, err := s.mover.Horizon(ctx)
	if err != nil {
		return false, err
	}
	// A replica that lags may yet be promoted, and its catalog still names what died after its last entry.
	for _, f := range s.replica.Status().Followers {
		horizon = min(horizon, f.Match+1)
	}
	return s.mover.TendTier(ctx, horizon)
}

func (s *Store) startLayers() {
	s.mover.Go = s.running.Go
	s.every(func() error { s.sealed.Tidy(); return nil })
	s.startMenders()
	s.persistWithin("sealing", tendLayers, coldBackOffMax, s.TendCold)
	s.persist("compaction", s.options.Config.CompactionInterval, s.mover.Compact)
	s.watchPlace()
	s.watchColdMount()
	if !s.mover.Tiered() {
		return
	}
	s.keepManifests()
	s.persist("uploading to the tier", tier.UploadPoll, s.Upload)
	s.persist("tending the tier", tendLayers, s.TendTier)
	if interval := s.options.Config.Tier.ScrubInterval; interval > 0 {
		s.persist("scrubbing the tier", min(max(interval/4, tick), scrubPollMax), func(ctx context.Context) (bool, error) { return false, s.mover.ScrubTier(ctx) })
	}
	s.persist("sweeping the tier", tier.LitterAge, func(ctx context.Context) (bool, error) {
		if !s.Broker.Serving() {
			return false, nil
		}
		_, err := s.mover.Sweep(ctx)
		return false, err
	})
}

// watchPlace reports a tier that lacks the catalog's objects, or that is no longer set. It asks until they are found.
func (s *Store) watchPlace() {
	found := false
	s.persist("looking for the tier's objects", tendLayers, func(ctx context.Context) (_ bool, err error) {
		if !found || s.mover.Misplaced() {
			err = s.mover.CheckPlace(ctx)
			found = err == nil
		}
		return false, err
	})
}

// Upload takes one step of copying to the tier, unless another copy of the store owns its home there.
func (s *Store) Upload(ctx context.Context) (more bool, err error) {
	if err := s.mover.CheckOwner(ctx); err != nil {
		return false, err
	}
	return s.mover.Upload(ctx)
}
