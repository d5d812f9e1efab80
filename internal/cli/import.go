package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/importer"
	"github.com/varvemq/varve/internal/node"
)

func (a *app) importCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:     "import",
		Short:   "Make a store from another broker's",
		Example: "  varve import rocketmq /home/rocketmq/store -c varve.conf",
	}, a.importRocketMQCommand())
}

func (a *app) importRocketMQCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rocketmq DIR",
		Short: "Make a store from a stopped RocketMQ broker's",
		Long: `Make a store from that of a stopped RocketMQ 4 or 5 broker, whose storePathRootDir is DIR:
messages at their offsets, topics, groups, positions, and whatever is delayed, undecided
or in flight. Give it the settings that varve serve will get. Its directory must be empty.

Nothing in DIR is changed. The import ends by reading the new store back and comparing it.
Until then no broker starts on it; after an interruption, run the command again.`,
		Example: `  varve import rocketmq /home/rocketmq/store -c varve.conf --dry-run
  varve import rocketmq /home/rocketmq/store -c varve.conf
  varve import rocketmq /data/store --commitlog /disk1/commitlog,/disk2/commitlog`,
	}
	var request node.ImportRequest
	flags := cmd.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "read everything and report, but make no store")
	flags.StringSliceVar(&request.LogDirs, "commitlog", nil, "the old broker's commit log `directories`, if not DIR/commitlog")
	flags.BoolVar(&request.Partial, "partial", false, "go on without messages that are damaged or missing")
	flags.StringVar(&request.Scratch, "scratch", "", "keep working files in this `directory`")

	return a.configured(cmd, "storePath", func(cmd *cobra.Command, sources config.Sources, args []string) error {
		ctx, stop := interruptible(cmd.Context())
		defer stop()
		cfg, err := a.loadSettings(sources)
		if err != nil {
			return err
		} else if args[0] == "" {
			return usageError(cmd, errors.New("DIR is empty"))
		}
		meter := a.newTransferMeter()
		request.Root, request.Progress = args[0], meter.show
		report, err := node.Import(ctx, node.Options{Config: cfg}, request)
		if meter.erase(); errors.Is(err, context.Canceled) {
			return errors.New("the import was interrupted: run it again")
		} else if err != nil {
			return err
		}
		return a.print(report, func(p page) { describeImport(p, report, request, cfg) })
	})
}

func describeImport(p page, r importer.Report, request node.ImportRequest, cfg config.Config) {
	if request.DryRun {
		p.line("%s can be imported into %s. Nothing was written.", request.Root, cfg.RootDir)
	} else {
		p.line("Imported %s into %s. Each queue was read back, and has the same offsets and contents.", request.Root, cfg.RootDir)
	}
	p.row("Messages:", fmt.Sprintf("%d in %d queues, %s", r.Messages, len(r.Queues), config.FormatBytes(r.Bytes)))
	p.row("Topics:", r.Topics)
	p.row("Groups:", r.Groups)
	p.row("Positions:", r.Positions)
	p.row("Pending delays and retries:", r.Delays)
	p.row("Pending timers:", r.Timers)
	p.row("Open transactions:", r.Transactions)
	p.row("Abandoned transactions:", r.Abandoned)
	p.row("Leases:", r.Leases)
	if r.Killed {
		p.line("The old broker did not shut down, so consumers may get the last seconds' messages again.")
	}
	for _, warning := range r.Warnings {
		p.line("Warning: %s", warning)
	}
}
