package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/loadgen"
	"github.com/varvemq/varve/internal/wire"
)

// benchOverheadBytes is a generous guess at what the log adds to each body.
const benchOverheadBytes = 256

type benchReport struct {
	Flush     string         `json:"flushDiskType"`
	BodyBytes int            `json:"bodyBytes"`
	InFlight  int            `json:"inFlight"`
	Queues    int            `json:"queues"`
	Send      loadgen.Result `json:"send"`
	Pull      loadgen.Result `json:"pull"`
}

func (a *app) benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench",
		Short: "Measure a running broker's sends and pulls",
		Long: `Measure a running broker's sends and pulls over the classic protocol. Sending ends
at --count or --duration, whichever comes first; then the messages are pulled back.
The run uses a topic of its own and removes it, but the bytes stay in the commit log
until fileReservedTime. A run that could fill half of the free space is refused.`,
		Example: `  varve bench
  varve bench --in-flight 1 --size 4KB --duration 5s`,
	}
	var load loadgen.SendOptions
	flags := cmd.Flags()
	flags.Int64VarP(&load.Count, "count", "n", 100_000, "send at most this `number` of messages")
	flags.DurationVar(&load.Duration, "duration", 10*time.Second, "send for at most this long")
	size := flags.String("size", "1KB", "`size` of a body")
	flags.IntVar(&load.InFlight, "in-flight", 256, "`number` of sends awaiting an answer at once")
	flags.IntVar(&load.Connections, "connections", 1, "`number` of connections")
	flags.IntVar(&load.Queues, "queues", 8, "`number` of queues")

	return a.online(cmd, func(ctx context.Context, client *admin.Client, _ []string) error {
		bodyBytes, err := config.ParseSize(*size)
		if err != nil {
			return fmt.Errorf("--size: %w", err)
		}
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		load.BodyBytes = int(bodyBytes)
		if err := checkLoad(load, status); err != nil {
			return err
		}
		access := client.Access()
		if access.User != "" {
			ctx = loadgen.AsUser(ctx, auth.Credentials{Name: access.User, Password: auth.Secret(access.Password)})
		}
		ctx, stop := interruptible(wire.WithTLS(ctx, access.TLS))
		defer stop()
		report, err := bench(ctx, client, status, load)
		if errors.Is(err, context.Canceled) {
			return fmt.Errorf("interrupted: %w", err)
		} else if err != nil {
			return err
		}
		return errors.Join(a.print(report, report.describe), report.verdict())
	})
}

func checkLoad(load loadgen.SendOptions, status admin.Status) error {
	for _, limit := range []struct {
		flag       string
		value, max int
	}{
		{"--size", load.BodyBytes, min(status.MessageBytesMax, loadgen.BodyBytesMax)},
		{"--queues", load.Queues, loadgen.QueuesMax},
		{"--connections", load.Connections, loadgen.ConnectionsMax},
		{"--in-flight", load.InFlight, load.Connections * loadgen.SlotsMax},
	} {
		if limit.value < 1 || limit.value > limit.max {
			return fmt.Errorf("%s is %d: want 1 to %d", limit.flag, limit.value, limit.max)
		}
	}
	if load.Count < 1 || load.Duration <= 0 {
		return errors.New("--count and --duration must be above 0")
	}
	if status.SendsRefused != "" {
		return fmt.Errorf("the broker refuses sends: %s", status.SendsRefused)
	}
	if countMax := status.DiskFree / 2 / int64(load.BodyBytes+benchOverheadBytes); load.Count > countMax {
		return fmt.Errorf("%d messages could fill half of the broker's %s of free space: lower --count to %d or less",
			load.Count, config.FormatBytes(status.DiskFree), countMax)
	}
	return nil
}

// bench runs the load in a new topic, and leaves the broker's topics and groups as it found them.
func bench(ctx context.Context, client *admin.Client, status admin.Status, load loadgen.SendOptions) (report benchReport, err error) {
	load.Broker, load.Topic = dialable(status.Broker, client.Host()), "varve-bench-"+rand.Text()[:12]
	report = benchReport{Flush: status.Flush, BodyBytes: load.BodyBytes, InFlight: load.InFlight, Queues: load.Queues}

	lasting := context.WithoutCancel(ctx) // an interrupt must not strand the topic
	queues := int32(load.Queues)
	unarchived := map[string]*string{"archive": new("false")} // else it could not be deleted at once, and would leave a table
	if _, err := client.CreateTopic(lasting, load.Topic, admin.TopicSettings{ReadQueues: &queues, WriteQueues: &queues, Attributes: unarchived}); err != nil {
		return report, err
	}
	defer func() {
		if _, failed := client.DeleteTopic(lasting, load.Topic); failed != nil {
			err = errors.Join(err, fmt.Errorf("topic %s is left behind: %w", load.Topic, failed))
		}
	}()
	if _, missing := client.Group(lasting, loadgen.Group); isNotFound(missing) {
		if _, err := client.CreateGroup(lasting, loadgen.Group, admin.GroupSettings{}); err != nil {
			return report, err
		}
		defer func() {
			if _, failed := client.DeleteGroup(lasting, loadgen.Group); failed != nil && !isNotFound(failed) {
				err = errors.Join(err, fmt.Errorf("group %s is left behind: %w", loadgen.Group, failed))
			}
		}()
	}
	err = report.measure(ctx, dialable(status.NameService, client.Host()), load)
	return report, err
}

func (r *benchReport) measure(ctx context.Context, nameService string, load loadgen.SendOptions) (err error) {
	// Through a tunnel, the broker's own addresses may lead to another broker, or to none.
	if err := loadgen.CheckRoute(ctx, nameService, load.Topic); err != nil {
		return fmt.Errorf("the broker's name service is not at %s from here: %w", nameService, err)
	}
	if r.Send, err = loadgen.Send(ctx, load); err != nil {
		return err
	}
	r.Pull, err = loadgen.Pull(ctx, loadgen.PullOptions{
		Broker: load.Broker, Topic: load.Topic, Queues: load.Queues, Connections: min(load.Connections, load.Queues),
	})
	return err
}

func (r *benchReport) describe(p page) {
	p.line("%s bodies, %d in flight, %s, %s", config.FormatBytes(int64(r.BodyBytes)), r.InFlight, counted(r.Queues, "queue"), r.Flush)
	p.row("", "MESSAGES", "PER SECOND", "P50", "P99", "P99.9")
	row := func(name string, result loadgen.Result) {
		p.row(name, result.Messages, fmt.Sprintf("%.0f", result.Rate),
			result.P50.Round(time.Microsecond), result.P99.Round(time.Microsecond), result.P999.Round(time.Microsecond))
	}
	row("send", r.Send)
	row("pull", r.Pull)
}

// verdict fails a run in which anything was refused or went missing.
func (r *benchReport) verdict() error {
	var problems []error
	for _, failures := range []map[string]int64{r.Send.Failures, r.Pull.Failures} {
		for _, cause := range slices.Sorted(maps.Keys(failures)) {
			problems = append(problems, fmt.Errorf("%s refused: %s", counted(failures[cause], "request"), cause))
		}
	}
	if r.Pull.Messages != r.Send.Messages {
		problems = append(problems, fmt.Errorf("%d messages were acknowledged, but %d came back", r.Send.Messages, r.Pull.Messages))
	}
	return errors.Join(problems...)
}

func isNotFound(err error) bool {
	refusal, ok := errors.AsType[*admin.Error](err)
	return ok && refusal.Status == http.StatusNotFound
}

// dialable turns a wildcard into the host at which the admin port was reached.
func dialable(address, host string) string {
	if at, err := netip.ParseAddrPort(address); err == nil && at.Addr().IsUnspecified() {
		return net.JoinHostPort(host, fmt.Sprint(at.Port()))
	}
	return address
}
