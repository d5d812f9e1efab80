package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

func (a *app) clusterCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:   "cluster",
		Short: "Inspect and change a group of replicas",
		Long:  "Inspect and change a group of replicas. Any node of the group will do as --admin, except for promote.",
		Example: `  varve cluster local
  varve cluster status`,
	},
		a.clusterStatusCommand(), a.clusterAddCommand(), a.clusterRemoveCommand(), a.clusterTransferCommand(), a.clusterPromoteCommand(),
		a.clusterDrainCommand(), a.clusterUndrainCommand(), a.clusterRetireCommand(), a.clusterLocalCommand(),
	)
}

func (a *app) clusterStatusCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:   "status",
		Short: "Show the group's members, its leader and its troubles",
		Long: `Show the group as one node sees it. That needs neither a leader nor a store.
LAG counts the leader's entries that a member has yet to sync.`,
		Example: "  varve cluster status --admin 127.0.0.1:8090",
	}, func(ctx context.Context, client *admin.Client, _ []string) error {
		c, err := client.Cluster(ctx)
		if err != nil {
			return err
		}
		return a.print(c, func(p page) { describeCluster(p, c) })
	})
}

func describeCluster(p page, c admin.Cluster) {
	describeAlarms(p, c.Alarms)
	p.row("Group:", fmt.Sprintf("%s of %s, as %s sees it", c.BrokerName, c.Cluster, c.Self))
	p.row("Leader:", fmt.Sprintf("%s (term %d, epoch %d)", cmp.Or(c.Leader, "none"), c.Term, c.Epoch))
	p.row("Acks:", fmt.Sprintf("replicaAck=%s, minInSyncReplicas=%d", c.Ack, c.InSyncMin))
	describeStanding(p, c.Standing)
	if len(c.Removed) > 0 {
		p.row("Removed:", strings.Join(c.Removed, ", "))
	}
	p.row()
	p.row("MEMBER", "ROLE", "ALIVE", "IN SYNC", "LAG", "PEER", "BROKER", "NAME SERVICE", "ADMIN")
	for _, m := range c.Members {
		inSync, lag := absent, absent
		if m.Lag != nil {
			inSync, lag = yesNo(m.InSync), fmt.Sprint(*m.Lag)
		}
		p.row(m.Name, m.Role, yesNo(m.Alive), inSync, lag,
			cmp.Or(m.Address, absent), cmp.Or(m.Broker, absent), cmp.Or(m.NameService, absent), cmp.Or(m.Admin, absent))
	}
	p.row()
	for _, m := range c.Members {
		if m.Alive {
			p.row(m.Name+":", formatUpkeep(m))
		}
	}
	if others := slices.DeleteFunc(slices.Clone(c.Brokers), func(b admin.Broker) bool { return b.Name == c.BrokerName }); len(others) > 0 {
		p.row()
		p.row("OTHER GROUP", "BROKER")
		for _, b := range others {
			p.row(b.Name, cmp.Or(b.Address, "it has no leader"))
		}
	}
	if len(c.Problems) > 0 {
		p.row()
	}
	for _, problem := range c.Problems {
		p.row("Problem:", problem)
	}
}

func formatUpkeep(m admin.Replica) string {
	if f := m.Fill; f != nil {
		return fmt.Sprintf("filling from %s: %s of %s", f.Source, config.FormatBytes(f.CopiedBytes), config.FormatBytes(f.TotalBytes))
	}
	var parts []string
	if s := m.Scrub; s.TotalBytes > 0 {
		parts = append(parts, fmt.Sprintf("scrubbing: %s of %s", config.FormatBytes(s.CheckedBytes), config.FormatBytes(s.TotalBytes)))
	}
	if m.Scrub.Passes > 0 {
		parts = append(parts, "last scrubbed "+formatTime(m.Scrub.LastPass))
	} else if len(parts) == 0 {
		parts = append(parts, "not scrubbed since it started")
	}
	if m.Repaired > 0 {
		parts = append(parts, counted(m.Repaired, "range")+" repaired")
	}
	if len(m.Damage) > 0 {
		parts = append(parts, counted(len(m.Damage), "range")+" DAMAGED")
	}
	return strings.Join(parts, "; ")
}

func describeStanding(p page, standing admin.Standing) {
	if standing == admin.Draining || standing == admin.Retired {
		p.row("Standing:", standing)
	}
}

func describeAlarms(p page, alarms []string) {
	for _, alarm := range alarms {
		p.line("!!! ALARM: %s", alarm)
	}
	if len(alarms) > 0 {
		p.row()
	}
}
