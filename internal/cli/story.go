package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
)

// shownBodyBytesMax keeps a story on one screen. --json and `varve message ID` have the whole body.
const shownBodyBytesMax = 512

func (a *app) messageShowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ID|KEY",
		Short: "Tell a message's life: where it was stored, and what each group has done with it",
		Long: `Tell the life of each message that has this offset id, unique id or key, newest first:
where it was stored, whether it was parked and what came of that, and how it stands with each group.
"consumed" means that the group's position is past it, which a reset or a later start also does.`,
		Example: `  varve message show 7F00000100002A9F0000000000000000
  varve message show order-7 --topic orders`,
	}
	topic := cmd.Flags().String("topic", "", "look only in this `topic`")
	count := cmd.Flags().IntP("count", "n", 10, "show at most this `number` of messages, up to 100")
	return a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		if err := checkCount(*count); err != nil {
			return err
		}
		list, err := client.Stories(ctx, args[0], admin.Listing{Topic: *topic, Max: *count})
		if err != nil {
			return err
		}
		return a.print(list, func(p page) {
			for i, story := range list.Stories {
				if i > 0 {
					p.row()
				}
				describeStory(p, story)
			}
			for _, note := range list.Notes {
				p.line("Note: %s", note)
			}
			if list.More {
				p.line("Older messages may have this key too: see --count and --topic.")
			}
		})
	})
}

func describeStory(p page, s admin.Story) {
	p.row("Message:", s.Message.ID)
	p.row("Topic:", s.Message.Topic)
	describeMessage(p, s.Message, shownBodyBytesMax)
	for _, note := range s.Notes {
		p.row("Note:", note)
	}
	p.row()
	p.row("STORED", "ID", "WHAT")
	for _, c := range s.Copies {
		p.row(formatTime(c.Stored), c.ID, formatCopy(c))
	}
	if len(s.Groups) > 0 {
		p.row()
		p.row("GROUP", "STATE")
	} else if s.Copies[len(s.Copies)-1].Kind == "message" {
		p.line("No group reads this topic.")
	}
	for _, fate := range s.Groups {
		p.row(fate.Group, formatFate(fate))
	}
}

func formatCopy(c admin.Copy) string {
	outcome := strings.ReplaceAll(c.State, "-", " ") + " at " + formatTime(c.Changed)
	switch c.Kind {
	case "half":
		if c.State == "undecided" && c.NextCheck.IsZero() {
			outcome = "undecided, to be checked when a producer of that group connects"
		} else if c.State == "undecided" {
			outcome = "undecided, next check at " + formatTime(c.NextCheck)
		}
		return fmt.Sprintf("half message of %s, %s sent: %s", c.ProducerGroup, counted(c.Checks, "check"), outcome)
	case "timer":
		what := "parked"
		if c.Group != "" {
			what = fmt.Sprintf("retry %d of %s parked", c.Reconsumes, c.Group)
		}
		if !c.Due.IsZero() {
			what += " until " + formatTime(c.Due)
		}
		if c.State == "waiting" {
			return what
		}
		return what + ": " + outcome
	case "dead-letter":
		if c.State != "" {
			return "dead letter of " + c.Group + ": " + outcome
		}
		return "dead letter of " + c.Group
	}
	return fmt.Sprintf("in %s, queue %d, offset %d", c.Topic, c.Queue, c.Offset)
}

var fateWords = map[string]string{
	"filtered":       "filtered out by its subscription, as that is now",
	"retry-recalled": "its retry was recalled",
	"broadcast":      "unknown: broadcast consumers keep their own positions",
	"unknown":        "unknown: its newest copy cannot be found",
}

func formatFate(f admin.Fate) string {
	text := cmp.Or(fateWords[f.State], f.State)
	switch {
	case f.State == "in-flight":
		text = fmt.Sprintf("in flight until %s, in delivery %d", formatTime(f.Until), f.Delivery)
	case f.State == "retrying":
		text = "to be retried at " + formatTime(f.Until)
	case f.Delivery > 0:
		text = fmt.Sprintf("waiting: delivery %d ran out at %s", f.Delivery, formatTime(f.Until))
	case f.NoPosition:
		text = "waiting, unless the group starts after it: it has no position in the queue"
	}
	if f.Retries > 0 {
		text += "; retried " + counted(f.Retries, "time")
	}
	if f.Redrives > 0 {
		text += fmt.Sprintf("; dead-lettered %s, redriven %s", counted(f.DeadLetters, "time"), counted(f.Redrives, "time"))
	}
	return text
}
