package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// RestoreRequest says what to restore. The settings of the new store say where to.
type RestoreRequest struct {
	Place config.Place
	From  string // see tier.Choose
	// Adopt leaves the tier's objects where they are, and makes them the new store's. Force does so although
	// their owner may be running.
	Adopt, Force bool
	Partial      bool // see tier.Restoration
	Progress     func(tier.Progress)
}

// Restored describes a new store.
type Restored struct {
	Home     string    `json:"home"`
	Manifest string    `json:"manifest"`
	Broker   string    `json:"broker"`
	UpTo     time.Time `json:"upTo"`
	// Stopped says that the old broker shut down then, so that nothing is lost.
	Stopped      bool     `json:"stopped"`
	Adopted      bool     `json:"adopted"`
	Epoch        uint64   `json:"epoch"`
	Topics       int64    `json:"topics"`
	Groups       int64    `json:"groups"`
	Positions    int64    `json:"positions"`
	Timers       int64    `json:"timers"`
	Transactions int64    `json:"transactions"`
	Leases       int64    `json:"leases"`
	Warnings     []string `json:"warnings"`
}

func withSource(o Options, place config.Place, use func(tier.Source) error) error {
	store, err := o.OpenTier(place, o.FS)
	if err != nil {
		return err
	}
	return errors.Join(use(tier.Source{Store: store, Timeout: o.Config.Tier.Timeout}), store.Close())
}

// Manifests lists those in a place.
func Manifests(ctx context.Context, o Options, place config.Place) (all []tier.Found, err error) {
	err = withSource(o.withDefaults(), place, func(source tier.Source) (err error) {
		all, err = source.List(ctx)
		return err
	})
	return all, err
}

// Restore founds a store from a manifest, as a new group of one. Unless it adopts, it changes nothing in the place.
func Restore(ctx context.Context, o Options, request RestoreRequest) (report Restored, err error) {
	o = o.withDefaults()
	if request.Progress == nil {
		request.Progress = func(tier.Progress) {}
	}
	err = withSource(o, request.Place, func(source tier.Source) error {
		found, identity, err := planRestore(ctx, o, source, request)
		if err != nil {
			return err
		}
		r := &tier.Restoration{
			Source: source, Manifest: &found.Manifest, Partial: request.Partial, Progress: request.Progress,
			Cold: blob.NewDir(o.FS, coldDir(o.Config, identity.Node)),
		}
		if request.Adopt {
			r.Claim = tier.NewClaim(identity.Group, identity.Epoch)
		}
		var gaps []state.Span
		err = restoreInto(o, identity, "restore", func() (err error) {
			if err = writeRestoredLog(ctx, o, identity, r); err == nil {
				err = withRestored(ctx, o, identity, func(s *Store) (err error) { gaps, err = s.mover.Gaps(); return err })
			}
			if err == nil && request.Adopt {
				err = r.Adopt(ctx)
			}
			return err
		})
		report = describeRestored(o.Config, r, identity, gaps)
		return err
	})
	return report, err
}

func planRestore(ctx context.Context, o Options, source tier.Source, request RestoreRequest) (f tier.Found, id replica.Identity, err error) {
	all, err := source.List(ctx)
	if err != nil {
		return f, id, err
	} else if f, err = tier.Choose(all, request.From); err != nil {
		return f, id, fmt.Errorf("%s: %w", source.Store, err)
	}
	// The epoch keeps addresses from being given again, so it is above all that the place knows the broker to have had.
	id = replica.NewIdentity()
	for _, other := range all {
		if other.Home == f.Home || other.Broker == f.Broker {
			id.Epoch = max(id.Epoch, other.Latest.Epoch+1)
		}
	}
	f.Stopped = f.Stopped && f.Latest == f.ID
	switch {
	case id.Epoch > replica.EpochMax:
		err = fmt.Errorf("the store has had its %d takeovers and restores", replica.EpochMax)
	case !request.Adopt:
	case f.Backup:
		err = errors.New("a backup cannot be adopted, since it must stay as it is: leave out --adopt")
	case o.Config.Tier.URL == "" || o.Config.Tier.String() != request.Place.String():
		err = fmt.Errorf("to adopt the objects in %s, the new store's tieredStoreUrl must be that place", source.Store)
	case !f.Stopped && !request.Force:
		err = fmt.Errorf("the broker that owns %s may be running: it left no word of a shutdown after this manifest, which is %v old. "+
			"Adopting takes its history from it. Make sure that it is gone for good, and add --force; or leave out --adopt, to make a copy",
			f.Home, o.Now().Sub(f.Time).Round(time.Second))
	}
	return f, id, err
}

func writeRestoredLog(ctx context.Context, o Options, identity replica.Identity, r *tier.Restoration) error {
	return writeLog(ctx, o, identity, 0, func(appendEntry func([]byte) error) error {
		r.Append = appendEntry
		if err := r.Run(ctx); err != nil {
			return err
		}
		var addresses state.Builder
		addresses.Add(&state.Record{Kind: state.KindLead, Address: broker.RestoredAddress(identity.Epoch, identity.Node)})
		r.Announce("sorting the index")
		return appendEntry(addresses.Finish())
	})
}

func describeRestored(c config.Config, r *tier.Restoration, identity replica.Identity, gaps []state.Span) Restored {
	m := r.Manifest
	report := Restored{
		Home: m.Home, Manifest: m.ID.String(), Broker: m.Broker, UpTo: m.Time, Stopped: m.Stopped, Adopted: r.Claim != tier.ManifestID{}, Epoch: identity.Epoch,
		Topics: r.Topics, Groups: r.Groups, Positions: r.Positions, Timers: r.Timers, Transactions: r.Transactions, Leases: r.Leases, Warnings: []string{},
	}
	warn := func(format string, args ...any) {
		report.Warnings = append(report.Warnings, fmt.Sprintf(format, args...))
	}
	for _, err := range r.Skipped[:min(len(r.Skipped), problemsMax)] {
		warn("%v", err)
	}
	var missing int64
	for _, gap := range gaps {
		missing += gap.To - gap.From
	}
	if missing > 0 {
		warn("up to %d messages are in no object, and reading them gives an error", missing)
	}
	if now := tier.DefaultRetention(c); now < m.Retention {
		warn("the old broker kept messages for %v, and these settings keep them for %v: older ones expire once it starts", m.Retention, now)
	}
	if c.BrokerName != m.Broker {
		warn("the old broker's name was %s, and these settings call it %s: clients know queues by that name", m.Broker, c.BrokerName)
	}
	return report
}
