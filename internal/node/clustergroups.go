package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/namesrv"
	"github.com/varvemq/varve/internal/state"
)

// Brokers implements admin.Node.
func (c *adminNode) Brokers(ctx context.Context) ([]admin.Broker, error) {
	masters, err := c.brokers(ctx)
	brokers := make([]admin.Broker, len(masters))
	for i, master := range masters {
		brokers[i] = admin.Broker{Name: master.Broker, Address: master.Address}
	}
	return brokers, err
}

// PutTopicEverywhere implements admin.Node.
func (c *adminNode) PutTopicEverywhere(ctx context.Context, user auth.Credentials, t state.Topic) (took []admin.Broker, refusals []error, err error) {
	outcomes, err := c.routes.PutTopic(ctx, user, t, nil)
	for _, outcome := range outcomes {
		if outcome.Err == nil {
			took = append(took, admin.Broker{Name: outcome.Broker, Address: outcome.Address})
		} else {
			refusals = append(refusals, fmt.Errorf("%s: %w", outcome.Broker, outcome.Err))
		}
	}
	return took, refusals, clusterError(err)
}

// DrainReport implements admin.Node.
func (c *adminNode) DrainReport(ctx context.Context, quiet time.Duration) (admin.Drain, error) {
	report, err := c.drainReport(ctx, quiet)
	d := admin.Drain{
		BrokerName: c.options.Config.BrokerName, Standing: admin.Standing(report.Standing), Drained: report.Drained,
		Since: report.Since.Truncate(time.Millisecond).UTC(), LastSend: report.LastSend.UTC(), Unread: []admin.Unread{},
		OnlyHere: append([]string{}, report.OnlyHere...), Reasons: append([]string{}, report.Reasons...),
	}
	for _, unread := range report.Unread {
		d.Unread = append(d.Unread, admin.Unread(unread))
	}
	return d, err
}

// Drain implements admin.Node.
func (c *adminNode) Drain(ctx context.Context, force bool) error { return c.drain(ctx, force) }

// Undrain implements admin.Node.
func (c *adminNode) Undrain() error { return c.undrain() }

// Retire implements admin.Node.
func (c *adminNode) Retire(ctx context.Context, quiet time.Duration, force bool) error {
	return c.retire(ctx, quiet, force)
}

// brokers returns the cluster's brokers, by name.
func (r *running) brokers(ctx context.Context) ([]namesrv.Master, error) {
	masters, err := r.routes.Masters(ctx)
	return masters, clusterError(err)
}

func clusterError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, namesrv.ErrComma):
		return &broker.Error{Kind: broker.Invalid, Text: err.Error()}
	}
	return &broker.Error{Kind: broker.Unavailable, Text: err.Error()}
}
