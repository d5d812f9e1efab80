package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
)

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore [URL]",
		Short: "Make a store from a tier or a backup",
		Long: `Make a store from the newest manifest at URL, or at tieredStoreUrl, and say up to when
it goes. Give it the settings that varve serve will get. Its directory must be empty.

Every message is copied to the local disk, and nothing at URL is changed. With --adopt,
history stays in the tier and becomes the new store's, which the old broker cannot undo.

A broker that says that it no longer owns its directory in the tier is older than what
is there. Restore from the tier; or, to go on with it and give up what is newer, stop
every other copy and delete manifests/ in that directory.`,
		Example: `  varve restore -c broker.conf --adopt
  varve restore s3://backups/varve --list
  varve restore /mnt/backups --storePathRootDir ./drill`,
	}
	var request node.RestoreRequest
	flags := cmd.Flags()
	list := flags.Bool("list", false, "show the manifests, and restore nothing")
	flags.StringVar(&request.From, "from", "", "restore the manifest, home or broker of this `name`")
	flags.BoolVar(&request.Adopt, "adopt", false, "take the tier's objects over where they are")
	flags.BoolVar(&request.Force, "force", false, "adopt them although their broker did not shut down cleanly")
	flags.BoolVar(&request.Partial, "partial", false, "go on without objects that are missing or damaged")

	return a.configured(cmd, "storePath", func(cmd *cobra.Command, sources config.Sources, args []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		cfg, err := a.loadSettings(sources)
		switch request.Place = cfg.Tier.Place; {
		case err != nil:
		case request.Force && !request.Adopt:
			err = usageError(cmd, errors.New("--force is only for --adopt"))
		case len(args) > 0:
			request.Place, err = placeAt(cfg, args[0])
		case cfg.Tier.URL == "":
			err = usageError(cmd, errors.New("missing URL, and the settings have no tieredStoreUrl"))
		}
		if err != nil {
			return err
		} else if *list {
			return a.listManifests(ctx, cfg, request.Place)
		}
		meter := a.newTransferMeter()
		request.Progress = meter.show
		report, err := node.Restore(ctx, node.Options{Config: cfg}, request)
		if meter.erase(); err != nil {
			return err
		}
		return a.print(report, func(p page) { describeRestored(p, report, cfg) })
	})
}

func describeRestored(p page, r node.Restored, cfg config.Config) {
	p.line("Restored %s into %s, from %s (manifest %s).", r.Broker, cfg.RootDir, r.Home, r.Manifest)
	if r.Stopped {
		p.row("Up to:", formatTime(r.UpTo)+"; the broker then shut down with nothing more")
	} else {
		p.row("Up to:", formatTime(r.UpTo)+"; whatever came later is not in it")
	}
	p.row("Topics:", r.Topics)
	p.row("Groups:", r.Groups)
	p.row("Positions:", r.Positions)
	p.row("Pending timers:", r.Timers)
	p.row("Open transactions:", r.Transactions)
	p.row("Leases:", r.Leases)
	for _, warning := range r.Warnings {
		p.row("Warning:", warning)
	}
}

// listedManifest is an element of `restore --list --json`.
type listedManifest struct {
	Home     string    `json:"home"`
	Manifest string    `json:"manifest"`
	Broker   string    `json:"broker"`
	UpTo     time.Time `json:"upTo,omitzero"`
	Bytes    int64     `json:"bytes"` // that a copy takes
	Stopped  bool      `json:"stopped"`
	Problem  string    `json:"problem,omitempty"`
}

func (a *app) listManifests(ctx context.Context, cfg config.Config, place config.Place) error {
	all, err := node.Manifests(ctx, node.Options{Config: cfg}, place)
	if err != nil {
		return err
	}
	listed := []listedManifest{}
	for _, f := range all {
		m := listedManifest{f.Home, f.ID.String(), f.Broker, f.Time, f.Bytes() + f.TierBytes, f.Stopped && f.Latest == f.ID, ""}
		if f.Err != nil {
			m.Problem = f.Err.Error()
		}
		listed = append(listed, m)
	}
	return a.print(map[string]any{"manifests": listed}, func(p page) {
		p.row("HOME", "MANIFEST", "BROKER", "UP TO", "SIZE", "STOPPED")
		for _, m := range listed {
			p.row(m.Home, m.Manifest, m.Broker, formatTime(m.UpTo), config.FormatBytes(m.Bytes), yesNo(m.Stopped))
		}
		for _, m := range listed {
			if m.Problem != "" {
				p.line("Problem: %s", m.Problem)
			}
		}
	})
}
