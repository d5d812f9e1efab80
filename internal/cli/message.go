package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

func (a *app) messageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "message ID",
		Short: "Print the message with an id, or with `show` tell its life",
		Long:  "Print the message with an id: the one that `varve send` prints, which clients call the offset message id.",
		Example: `  varve message 7F00000100002A9F0000000000000000
  varve message show order-7`,
	}
	cmd.AddCommand(a.messageShowCommand())
	return a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		m, err := client.Message(ctx, args[0])
		if refusal, ok := errors.AsType[*admin.Error](err); ok && (refusal.Status == http.StatusBadRequest || refusal.Status == http.StatusNotFound) {
			return fmt.Errorf("%w; for a unique id or a key, use `varve message show`", err)
		} else if err != nil {
			return err
		}
		return a.print(m, func(p page) {
			p.row("Topic:", m.Topic)
			p.row("Queue:", m.Queue)
			p.row("Offset:", m.Offset)
			describeMessage(p, m, math.MaxInt)
		})
	})
}

func describeMessage(p page, m admin.Message, bodyBytesMax int) {
	p.row("Unique key:", cmp.Or(m.UniqueKey, absent))
	p.row("Tag:", cmp.Or(m.Tag, absent))
	p.row("Keys:", cmp.Or(strings.Join(m.Keys, " "), absent))
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		p.row("Property:", name+"="+m.Properties[name])
	}
	p.row("Born:", formatTime(m.Born)+" at "+m.BornHost)
	p.row("Stored:", formatTime(m.Stored))
	if m.BodyError != "" {
		p.row("Note:", m.BodyError)
	}
	body := string(m.Bytes())
	if len(body) > bodyBytesMax {
		body = fmt.Sprintf("%s... (%s in all)", body[:bodyBytesMax], config.FormatBytes(int64(len(body))))
	}
	p.row("Body:", body)
}
