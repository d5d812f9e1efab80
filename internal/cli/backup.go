package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/tier"
)

func (a *app) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup URL",
		Short: "Copy a running broker to a directory, a bucket or HDFS",
		Long: `Copy a running broker to a directory, a bucket or HDFS: its messages from every layer,
topics, groups, positions, timers and transactions. Each backup is whole, in a new
directory under URL, and varve restore makes a store from it.

This command writes the files, not the broker, so a path is on this machine and the
credentials are this command's: objectStoreAccessKey and objectStoreSecretKey from
-c or the environment, or the provider's usual ones.`,
		Example: `  varve backup /mnt/backups
  varve backup s3://backups/varve -c broker.conf`,
	}
	var cfg config.Config
	a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		place, err := placeAt(cfg, args[0])
		if err != nil {
			return err
		}
		done, err := a.backUp(ctx, client, place, cfg.Tier.Timeout)
		if err != nil {
			return err
		}
		return a.print(done, func(p page) {
			p.line("Backed up %s as of %s: %s in %s/%s", done.Broker, formatTime(done.UpTo), config.FormatBytes(done.Bytes), place, done.Home)
			if done.Missing > 0 {
				p.line("Warning: it lacks up to %s that the broker has lost.", counted(done.Missing, "message"))
			}
		})
	})
	connected := cmd.RunE
	cmd.Args = nil // configured checks them, once it has taken the settings out
	return a.configured(cmd, "objectStoreEndpoint", func(cmd *cobra.Command, sources config.Sources, args []string) (err error) {
		if cfg, err = a.loadSettings(sources); err != nil {
			return err
		}
		return connected(cmd, args)
	})
}

// placeAt gives a URL the settings' endpoint and keys. Its error does not repeat the URL, which may hold a secret.
func placeAt(cfg config.Config, url string) (config.Place, error) {
	place := cfg.Tier.Place
	place.URL = url
	if _, err := place.Locate(); err != nil {
		return place, fmt.Errorf("the URL %w", err)
	}
	return place, nil
}

// backUp takes back what it has written if it fails.
func (a *app) backUp(ctx context.Context, client *admin.Client, place config.Place, timeout time.Duration) (admin.Backup, error) {
	store, err := blob.Open(place, disk.OS())
	if err != nil {
		return admin.Backup{}, err
	}
	defer func() { _ = store.Close() }() // each Put was durable
	meter := a.newTransferMeter()
	defer meter.erase()
	var written []string
	done, err := client.Backup(ctx, func(file admin.BackupFile, data []byte) error {
		if !tier.IsBackupFile(file.Name) {
			return fmt.Errorf("the broker sent %.256q, which is no file of a backup", file.Name)
		}
		written = append(written, file.Name)
		defer meter.show(tier.Progress{Step: "backing up", Done: file.Done, Total: file.Total})
		return tier.Retry(ctx, timeout, func(ctx context.Context) error { return store.Put(ctx, file.Name, data) })
	})
	if err == nil {
		return done, nil
	}
	for _, name := range slices.Backward(written) {
		bounded, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		failure := store.Delete(bounded, name)
		if cancel(); failure != nil {
			return done, errors.Join(err, fmt.Errorf("the unfinished backup could not be removed: %w", failure))
		}
	}
	return done, err
}
