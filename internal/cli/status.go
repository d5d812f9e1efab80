package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

func (a *app) statusCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "status",
		Short:   "Show a running broker's addresses, contents and health",
		Example: "  varve status --admin 127.0.0.1:8080",
	}, func(ctx context.Context, client *admin.Client, _ []string) error {
		s, err := client.Status(ctx)
		if err != nil {
			return err
		}
		return a.print(s, func(p page) { describeStatus(p, s) })
	})
}

func describeStatus(p page, s admin.Status) {
	describeAlarms(p, s.Alarms)
	p.row("Broker:", fmt.Sprintf("%s of %s, at %s", s.BrokerName, s.Cluster, s.Broker))
	p.row("Name service:", s.NameService)
	p.row("gRPC:", s.GRPC)
	p.row("Started:", fmt.Sprintf("%s (%s ago)", formatTime(s.Started), time.Since(s.Started).Round(time.Second)))
	p.row("Store:", s.Directory)
	p.row("Flush:", s.Flush)
	p.row("Role:", formatRole(s))
	describeStanding(p, s.Standing)
	if s.NotReady != "" {
		p.row("Not ready:", s.NotReady)
	}
	if s.StoreOpen {
		describeContents(p, s)
	}
	for _, problem := range s.Problems {
		p.row("Problem:", problem)
	}
	if s.StoreOpen {
		describeStorage(p, s.Storage)
	}
}

func describeStorage(p page, s admin.Storage) {
	p.row()
	p.row("PATH", "HOLDS", "DISK USED", "DISK FREE", "STATE")
	for _, path := range s.Paths {
		condition := "ok"
		if path.Pressed {
			condition = "short of space"
		}
		p.row(path.Directory, strings.Join(path.Roles, ", "), config.FormatBytes(path.Used), config.FormatBytes(path.Free), cmp.Or(path.Refusal, condition))
	}
	p.row()
	p.row("TOPIC", "HOT", "COLD", "TIER")
	row := func(name string, s admin.Space) {
		p.row(name, config.FormatBytes(s.Hot), config.FormatBytes(s.Cold), config.FormatBytes(s.Tier))
	}
	rest := s.Space
	for _, t := range s.Topics {
		row(t.Topic, t.Space)
		rest = admin.Space{Hot: rest.Hot - t.Hot, Cold: rest.Cold - t.Cold, Tier: rest.Tier - t.Tier}
	}
	if s.OtherTopics > 0 {
		row(fmt.Sprintf("(%d more)", s.OtherTopics), rest)
	}
	row("(all)", s.Space)
}

func formatRole(s admin.Status) string {
	role := fmt.Sprintf("%s: %s in a group of %d", s.Node, s.Role, s.Members)
	switch {
	case s.Members == 1 && s.Role == admin.RoleLeader:
		return "alone, with no replica"
	case s.Role == admin.RoleLeader:
		return role
	case s.Role == admin.RoleRemoved:
		return s.Node + ": removed from its group"
	case s.Leader == "":
		return role + ", which has no leader"
	}
	return role + ", led by " + s.Leader
}

func describeContents(p page, s admin.Status) {
	p.row("Topics:", s.Topics)
	p.row("Groups:", s.Groups)
	p.row("Messages:", s.Messages)
	p.row("Timers:", s.Timers)
	p.row("Transactions:", s.Transactions)
	p.row("In flight:", s.InFlight)
	p.row("Held pulls:", s.HeldPulls)
	p.row("Log:", fmt.Sprintf("%s in %s; term %d, index %d",
		config.FormatBytes(s.Log.Bytes), counted(s.Log.Segments, "segment"), s.Log.Term, s.Log.AppliedIndex))
	p.row("Disk:", fmt.Sprintf("%s used, %s free", config.FormatBytes(s.DiskUsed), config.FormatBytes(s.DiskFree)))
	switch {
	case s.Leader == "":
		p.row("Sends:", "refused: there is no leader")
	case s.Leader != s.Node:
		p.row("Sends:", "passed to "+s.Leader)
	case s.SendsRefused != "":
		p.row("Sends:", "refused: "+s.SendsRefused)
	default:
		p.row("Sends:", "accepted")
	}
	for _, finding := range s.Findings {
		p.row("Finding:", finding)
	}
}
