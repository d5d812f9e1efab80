package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

var errNothingToChange = errors.New("nothing to change: give at least one setting")

func (a *app) topicCommand() *cobra.Command {
	return parentCommand(&cobra.Command{
		Use:   "topic",
		Short: "Create, change, inspect and delete topics",
		Example: `  varve topic create orders --queues 4
  varve topic list`,
	}, a.topicCreateCommand(), a.topicUpdateCommand(), a.topicListCommand(), a.topicShowCommand(), a.topicDeleteCommand())
}

func (a *app) topicCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Long: `Create a topic, by default readable and writable, with defaultTopicQueueNums queues.
It is safe to repeat, and fails if the topic exists with other settings.

With --all-groups, every other group of the cluster then takes the same settings,
even one that has the topic already.`,
		Example: `  varve topic create orders --queues 4
  varve topic create orders --all-groups`,
	}
	read := topicFlags(cmd)
	everywhere := cmd.Flags().Bool("all-groups", false, "create it on every group of the cluster; the queues are for each group")
	return a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		settings, err := read()
		if err != nil {
			return err
		}
		if !*everywhere {
			return a.printTopicSummary(client.CreateTopic(ctx, args[0], settings))
		}
		t, err := client.CreateTopicEverywhere(ctx, args[0], settings)
		if err != nil {
			return err
		}
		return a.print(t, func(p page) {
			for _, b := range t.Brokers {
				p.line("topic %s on %s: queues %s, perm %s", t.Name, b.Name, formatQueues(t.Topic), formatPerm(t.Topic))
			}
		})
	})
}

func (a *app) topicUpdateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update TOPIC",
		Short:   "Change the given settings of a topic, and keep the others",
		Example: "  varve topic update orders --queues 16",
	}
	read := topicFlags(cmd)
	removed := cmd.Flags().StringArray("remove-attribute", nil, "remove the attribute with this `name`; may be repeated")
	return a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		settings, err := read()
		if err != nil {
			return err
		}
		for _, name := range *removed {
			settings.Attributes[name] = nil
		}
		if reflect.DeepEqual(settings, admin.TopicSettings{Attributes: map[string]*string{}}) {
			return usageError(cmd, errNothingToChange)
		}
		before, err := client.Topic(ctx, args[0])
		if err != nil {
			return err
		}
		t, err := client.UpdateTopic(ctx, args[0], settings)
		if err == nil {
			a.warnOfHiddenMessages(before, t.ReadQueues)
		}
		return a.printTopicSummary(t, err)
	})
}

func (a *app) warnOfHiddenMessages(before admin.TopicDetail, readQueues int32) {
	var hidden int64
	for _, q := range before.Queues {
		if q.Queue >= readQueues && q.Queue < before.ReadQueues {
			hidden += q.Max - q.Min
		}
	}
	if hidden > 0 {
		fmt.Fprintf(a.stderr, "warning: consumers no longer see the dropped queues, which hold %d of the messages; --read-queues %d shows them again\n",
			hidden, before.ReadQueues)
	}
}

// topicFlags adds the flags of a topic's settings, and returns a function that reads them.
func topicFlags(cmd *cobra.Command) func() (admin.TopicSettings, error) {
	flags := cmd.Flags()
	queues := flags.Int32("queues", 0, "`number` of queues")
	readQueues := flags.Int32("read-queues", 0, "`number` of queues that consumers see, if not --queues")
	writeQueues := flags.Int32("write-queues", 0, "`number` of queues that producers see, if not --queues")
	perm := flags.String("perm", "", "what clients may do: rw, r, w or none")
	ordered := flags.Bool("ordered", false, "mark the topic as ordered")
	attributes := flags.StringArray("attribute", nil, "set an attribute, as `name=value`; may be repeated")

	return func() (admin.TopicSettings, error) {
		both := given(cmd, "queues", *queues)
		settings := admin.TopicSettings{
			ReadQueues:  cmp.Or(given(cmd, "read-queues", *readQueues), both),
			WriteQueues: cmp.Or(given(cmd, "write-queues", *writeQueues), both),
			Ordered:     given(cmd, "ordered", *ordered),
			Attributes:  map[string]*string{},
		}
		if flags.Changed("perm") {
			if !slices.Contains([]string{"rw", "r", "w", "none"}, *perm) {
				return settings, fmt.Errorf("--perm is %q: want rw, r, w or none", *perm)
			}
			settings.Readable, settings.Writable = new(strings.Contains(*perm, "r")), new(strings.Contains(*perm, "w"))
		}
		pairs, err := parsePairs("--attribute", *attributes)
		for name, value := range pairs {
			settings.Attributes[name] = &value
		}
		return settings, err
	}
}

func (a *app) printTopicSummary(t admin.TopicDetail, err error) error {
	if err != nil {
		return err
	}
	return a.print(t, func(p page) {
		keeps := ""
		if len(t.Attributes) > 0 {
			keeps = "; keeps " + formatPolicy(t.Policy)
		}
		p.line("topic %s: queues %s, perm %s%s", t.Name, formatQueues(t.Topic), formatPerm(t.Topic), keeps)
	})
}

func (a *app) topicListCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "list",
		Short:   "List the topics",
		Example: "  varve topic list",
	}, func(ctx context.Context, client *admin.Client, _ []string) error {
		list, err := client.Topics(ctx)
		if err != nil {
			return err
		}
		return a.print(list, func(p page) {
			p.row("TOPIC", "QUEUES", "PERM", "MESSAGES", "KEEPS")
			for _, t := range list.Topics {
				p.row(t.Name, formatQueues(t), formatPerm(t), t.Messages, formatPolicy(t.Policy))
			}
		})
	})
}

func (a *app) topicShowCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "show TOPIC",
		Short:   "Show a topic's settings and what each queue holds",
		Example: "  varve topic show orders",
	}, func(ctx context.Context, client *admin.Client, args []string) error {
		t, err := client.Topic(ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(t, func(p page) {
			p.row("Topic:", t.Name)
			p.row("Queues:", formatQueues(t.Topic))
			p.row("Perm:", formatPerm(t.Topic))
			p.row("Ordered:", yesNo(t.Ordered))
			for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
				p.row("Attribute:", name+"="+t.Attributes[name])
			}
			p.row("Keeps:", formatPolicy(t.Policy))
			if t.Policy.Compact {
				p.row("Deletions:", "visible "+formatLife(t.Policy.DeletionMs))
			}
			p.row("Messages:", t.Messages)
			p.row("Space:", fmt.Sprintf("%s hot, %s cold, %s in the tier", config.FormatBytes(t.Space.Hot), config.FormatBytes(t.Space.Cold), config.FormatBytes(t.Space.Tier)))
			p.row("Groups:", cmp.Or(strings.Join(t.Groups, ", "), absent))
			p.row()
			p.row("QUEUE", "MIN", "MAX", "OLDEST", "NEWEST")
			for _, q := range t.Queues {
				p.row(q.Queue, q.Min, q.Max, formatTime(q.Oldest), formatTime(q.Newest))
			}
		})
	})
}

func (a *app) topicDeleteCommand() *cobra.Command {
	return a.online(&cobra.Command{
		Use:     "delete TOPIC",
		Short:   "Delete a topic and its messages",
		Example: "  varve topic delete orders",
	}, func(ctx context.Context, client *admin.Client, args []string) error {
		deleted, err := client.DeleteTopic(ctx, args[0])
		if err != nil {
			return err
		}
		return a.print(deleted, func(p page) { p.line("deleted topic %s", deleted.Name) })
	})
}

func formatQueues(t admin.Topic) string {
	if t.ReadQueues == t.WriteQueues {
		return fmt.Sprint(t.ReadQueues)
	}
	return fmt.Sprintf("%dr/%dw", t.ReadQueues, t.WriteQueues)
}

func formatPerm(t admin.Topic) string {
	perm := ""
	if t.Readable {
		perm += "r"
	}
	if t.Writable {
		perm += "w"
	}
	return cmp.Or(perm, "none")
}
