package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
)

func (a *app) sendCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "send TOPIC [BODY]",
		Short: "Send a message, and print where it is stored",
		Long: `Send a message, and print where it is stored. With no BODY, the body is all of
stdin or of --file; with --lines, each of their lines that is not empty is a message.
A topic that does not exist is created, if autoCreateTopicEnable allows it.`,
		Example: `  varve send orders '{"id": 7}' --tag paid --key order-7
  varve send reminders 'pay up' --delay 30m
  varve send images --file photo.jpg
  seq 100 | varve send numbers --lines --queue 0`,
	}
	flags := cmd.Flags()
	file := flags.StringP("file", "f", "", "read this `file` instead of stdin")
	lines := flags.BoolP("lines", "l", false, "send one message a line")
	tag := flags.String("tag", "", "the message's `tag`")
	keys := flags.StringArray("key", nil, "a `key` of the message; may be repeated")
	pairs := flags.StringArray("property", nil, "a property, as `name=value`; may be repeated")
	queue := flags.Int32("queue", 0, "send to the queue with this `number`, not one that the broker picks")
	addTimer := timerFlags(cmd)

	return a.online(cmd, func(ctx context.Context, client *admin.Client, args []string) error {
		properties, err := parsePairs("--property", *pairs)
		if err = errors.Join(err, checkText("--tag", *tag), checkText("--key", *keys...)); err != nil {
			return err
		}
		m := admin.Send{Tag: *tag, Keys: *keys, Properties: properties, Queue: given(cmd, "queue", *queue)}
		if err := addTimer(&m); err != nil {
			return err
		}
		send := func(body []byte) error { return a.send(ctx, client, args[0], m, body) }
		if len(args) == 2 {
			if flags.Changed("file") || *lines {
				return usageError(cmd, errors.New("BODY cannot be given with --file or --lines"))
			}
			return send([]byte(args[1]))
		}

		status, err := client.Status(ctx) // for the limit, and to fail before anyone types
		if err != nil {
			return err
		}
		input := a.stdin
		if flags.Changed("file") && *file != "-" {
			opened, err := os.Open(*file)
			if err != nil {
				return err
			}
			defer func() { _ = opened.Close() }()
			input = opened
		} else if isTerminal(input) {
			a.note("Reading from the terminal; end with Ctrl-D.")
		}
		if *lines {
			return sendLines(input, status.MessageBytesMax, send)
		}
		return sendWhole(input, status.MessageBytesMax, send)
	})
}

// timerFlags adds --delay and --at, and returns a function that applies them.
func timerFlags(cmd *cobra.Command) func(*admin.Send) error {
	flags := cmd.Flags()
	delayText := flags.String("delay", "", "deliver it only after this `duration`, such as 90s, 30m or 2d")
	atText := flags.String("at", "", "deliver it only at this `time`, such as 2026-03-01T09:00; at once if that has passed")
	return func(m *admin.Send) error {
		switch {
		case flags.Changed("delay") && flags.Changed("at"):
			return usageError(cmd, errors.New("give --delay or --at, not both"))
		case flags.Changed("delay"):
			delay, err := config.ParseDuration(*delayText)
			if err != nil || delay < 0 {
				return fmt.Errorf("--delay is %q: want a duration such as 90s, 30m or 2d", *delayText)
			}
			m.DelayMs = new(delay.Milliseconds())
			if delay%time.Millisecond != 0 {
				*m.DelayMs++
			}
		case flags.Changed("at"):
			at, ok := parseTime(*atText, time.Local)
			if !ok {
				return fmt.Errorf("--at is %q: want a time such as 2026-03-01T09:00", *atText)
			}
			m.DeliverAt = &at
		}
		return nil
	}
}

func (a *app) send(ctx context.Context, client *admin.Client, topic string, m admin.Send, body []byte) error {
	if len(body) == 0 {
		return errors.New("the body is empty; to delete a key of a compacted topic, send any body with the property VARVE_TOMBSTONE=true")
	}
	m.Binary = body // base64 has a known size, unlike escaped text
	r, err := client.Send(ctx, topic, m)
	if err != nil {
		return err
	}
	return a.print(r, func(p page) {
		switch {
		case !r.Due.IsZero():
			p.line("parked for %s until %s; to take it back: varve timer recall %s", r.Topic, formatTime(r.Due), r.ID)
		case r.Parked:
			p.line("parked for %s; to follow it: varve message show %s", r.Topic, r.ID)
		default:
			p.line("sent to %s: queue %d, offset %d, id %s", r.Topic, r.Queue, r.Offset, r.ID)
		}
	})
}

func sendWhole(input io.Reader, bytesMax int, send func([]byte) error) error {
	body, err := io.ReadAll(io.LimitReader(input, int64(bytesMax)+1))
	if err != nil {
		return err
	}
	if len(body) > bytesMax {
		return fmt.Errorf("the body is over the broker's maxMessageSize of %d bytes", bytesMax)
	}
	return send(body)
}

// sendLines stops at the first line that fails, so that what was sent is a prefix of the input.
func sendLines(input io.Reader, bytesMax int, send func([]byte) error) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, bytesMax+len("\r\n"))
	number := 1
	for ; lines.Scan(); number++ {
		if len(lines.Bytes()) == 0 {
			continue
		}
		if err := send(lines.Bytes()); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the broker's maxMessageSize of %d bytes", number, bytesMax)
	}
	return lines.Err()
}
