package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/tier"
)

func (a *app) tierCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:   "tier",
		Short: "Inspect and verify the cold layer and the tier",
		Example: `  varve tier status
  varve tier verify --deep`,
	}, a.tierStatusCommand(), a.tierVerifyCommand())
}

func (a *app) tierStatusCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "status",
		Short:   "Show what the tier holds, what it has yet to get, and what is failing",
		Example: "  varve tier status",
	}, func(ctx context.Context, client *admin.Client, _ []string) error {
		s, err := client.TierStatus(ctx)
		if err != nil {
			return err
		}
		return a.print(s, func(p page) { describeTier(p, s) })
	})
}

func describeTier(p page, s admin.TierStatus) {
	switch {
	case s.Tier.Place != "":
		p.row("Tier:", s.Tier.Place)
		p.row("Directory:", s.Home)
		p.row("Level:", s.Level)
		p.row("Objects:", formatLayer(s.Tier))
		p.row("To delete:", fmt.Sprintf("%s, %s", counted(s.Tier.DeadObjects, "object"), config.FormatBytes(s.Tier.DeadBytes)))
		p.row("Backlog:", formatBacklog(s.Backlog))
		p.row("Manifest:", formatManifest(s))
		p.row("Scrub:", formatTierScrub(s.Scrub))
		for _, damage := range s.Scrub.Damage {
			p.row("Damaged:", damage)
		}
	case s.Tier.Objects > 0:
		p.row("Tier:", "tieredStoreUrl is not set, so these cannot be read: "+formatLayer(s.Tier))
	default:
		p.row("Tier:", "none; tieredStoreUrl turns it on")
	}
	p.row("Cold:", s.Cold.Place)
	p.row("Cold objects:", formatLayer(s.Cold))
	if s.Barred != "" {
		p.row("Barred:", s.Barred)
	}
	for _, t := range s.Troubles {
		next := "trying again now"
		if wait := time.Until(t.NextTry); wait > 0 {
			next = "next try in " + wait.Round(100*time.Millisecond).String()
		}
		p.row("Failing:", fmt.Sprintf("%s, %s in a row, %s: %s", t.Job, counted(t.Failures, "time"), next, t.Error))
	}
}

func formatLayer(l admin.Layer) string {
	return fmt.Sprintf("%s, %s, of which %s is no longer needed", counted(l.Objects, "object"), config.FormatBytes(l.Bytes), config.FormatBytes(l.Wasted))
}

func formatBacklog(b admin.Backlog) string {
	if b.Messages == 0 {
		return "none"
	}
	return fmt.Sprintf("%s in %s, about %s; the oldest has waited %s",
		counted(b.Messages, "message"), counted(b.Queues, "queue"), config.FormatBytes(b.Bytes), since(b.Oldest))
}

func formatTierScrub(s admin.TierScrub) string {
	text := "off"
	if s.IntervalMs > 0 {
		text = fmt.Sprintf("%s, %s read since the start, %d due", counted(s.Objects, "object"), config.FormatBytes(s.Bytes), s.Due)
	}
	return fmt.Sprintf("%s; %d known to be damaged or missing", text, s.Damaged)
}

func formatManifest(s admin.TierStatus) string {
	if s.Manifest.IsZero() {
		return "none is known"
	}
	text := fmt.Sprintf("restores up to %s (%s ago)", formatTime(s.Manifest), since(s.Manifest))
	if s.ManifestCurrent {
		text += ", and nothing has changed since"
	}
	return text
}

func since(t time.Time) time.Duration { return max(time.Since(t), 0).Round(time.Second) }

func (a *app) tierVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check a node's cold objects and the tier's",
		Long: `Check that each of the addressed node's cold objects, and each of the tier's, is there
and has its size. List those that are damaged, the offsets that no layer has and, on
the leader, the litter: uploads that were never logged.

It exits 1 on damage or a gap, but not for litter. The broker repairs what it can from
other copies, so run it again to see what is left.`,
		Example: `  varve tier verify
  varve tier verify --deep --sweep`,
	}
	var request admin.Verification
	cmd.Flags().BoolVar(&request.Deep, "deep", false, "download every object, and check every byte that is needed")
	cmd.Flags().BoolVar(&request.Sweep, "sweep", false, "delete the litter now, however young; needs the leader")
	return a.online(cmd, func(ctx context.Context, client *admin.Client, _ []string) error {
		meter := a.newTransferMeter()
		v, err := client.Verify(ctx, request, func(p admin.VerifyProgress) {
			meter.show(tier.Progress{Step: "verifying the " + p.Layer + " layer", Done: p.Done, Total: p.Total})
		})
		if meter.erase(); err == nil {
			err = a.print(v, func(p page) { describeVerdict(p, v) })
		}
		if err != nil {
			return err
		}
		return damageIn(v)
	})
}

func describeVerdict(p page, v admin.Verdict) {
	for _, l := range v.Layers {
		p.line("%s: %s, %s; %d damaged", l.Layer, counted(l.Objects, "object"), config.FormatBytes(l.Bytes), l.Damaged)
		for _, problem := range l.Problems {
			p.line("damaged: %s", problem)
		}
	}
	for _, gap := range v.Gaps {
		p.line("gap: no layer has offsets %d to %d of topic %s, queue %s", gap.From, gap.To-1, gap.Topic, gap.Queue)
	}
	for _, litter := range v.Litter {
		p.line("litter: %s, %s, from %s", litter.Name, config.FormatBytes(litter.Bytes), formatTime(litter.Modified))
	}
	switch amount := fmt.Sprintf("%s, %s", counted(v.LitterObjects, "object"), config.FormatBytes(v.LitterBytes)); {
	case v.Swept:
		p.line("swept %s", amount)
	case v.LitterObjects > 0:
		p.line("litter in all: %s; it is swept once it is an hour old, or now with --sweep", amount)
	case !v.LitterKnown && len(v.Layers) > 1:
		p.line("litter was not looked for: only the leader can tell it")
	}
}

func damageIn(v admin.Verdict) error {
	var found []string
	for _, l := range v.Layers {
		if l.Damaged > 0 {
			found = append(found, counted(l.Damaged, "damaged "+l.Layer+" object"))
		}
	}
	if v.Missing > 0 {
		found = append(found, "gaps of up to "+counted(v.Missing, "message"))
	}
	if len(found) == 0 {
		return nil
	}
	return errors.New("found " + strings.Join(found, " and "))
}
