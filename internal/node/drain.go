package node

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/state"
)

const (
	// DefaultDrainQuiet is two of the clients' route polls.
	DefaultDrainQuiet = time.Minute
	// reasonsMax bounds the backlogs and topics that a report spells out; its fields have them all.
	reasonsMax = 10
	// drainWatchPause is how often a node looks at its group's standing.
	drainWatchPause = time.Second
)

var standingNames = map[state.Standing]string{state.Serving: "serving", state.Draining: "draining", state.Retired: "retired"}

// drainReport says whether a group can be removed with nothing lost.
type drainReport struct {
	Standing string
	Since    time.Time // when this node first saw the group take no part in sends
	LastSend time.Time
	Unread   []broker.Unread
	OnlyHere []string // topics that no other broker takes sends for
	Drained  bool
	Reasons  []string // why it is not

	backlog broker.Backlog
}

// drainClock times a drain. Every node keeps one, so a failover does not start the wait again; a restart does.
type drainClock struct {
	mu    sync.Mutex
	since time.Time
}

// observe returns since when the group has not been serving, or the zero time.
func (c *drainClock) observe(b *broker.Broker, now time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.Standing() == state.Serving {
		c.since = time.Time{}
	} else if c.since.IsZero() {
		c.since = now
	}
	return c.since
}

func (c *drainClock) watch(ctx context.Context, m *Member) {
	for ctx.Err() == nil {
		if store := m.Store(); store != nil {
			c.observe(store.Broker, m.options.Now())
		}
		select {
		case <-time.After(drainWatchPause):
		case <-ctx.Done():
		}
	}
}

func (r *running) leadingBroker() (*broker.Broker, error) {
	if v := r.member.View(); v.Serving {
		return v.Store.Broker, nil
	}
	return nil, &broker.Error{Kind: broker.NotLeader, Text: "this node does not lead its group"}
}

// drainReport needs the leader. quiet is how long producers must have stayed away, or 0 for the default.
func (r *running) drainReport(ctx context.Context, quiet time.Duration) (drainReport, error) {
	b, err := r.leadingBroker()
	if err != nil {
		return drainReport{}, err
	}
	backlog, err := b.Backlog()
	if err != nil {
		return drainReport{}, err
	}
	now, quiet := r.options.Now(), cmp.Or(quiet, DefaultDrainQuiet)
	report := drainReport{
		Standing: standingNames[b.Standing()], Since: r.routes.drainClock.observe(b, now), Unread: backlog.Unread, backlog: backlog,
	}
	because := func(format string, args ...any) {
		report.Reasons = append(report.Reasons, fmt.Sprintf(format, args...))
	}
	if report.Since.IsZero() {
		because("the group is not draining")
	} else if passed := now.Sub(report.Since); passed < quiet {
		because("it has drained for %v, and producers need %v to learn of it", passed.Truncate(time.Second), quiet)
	}
	if backlog.LastSend != 0 {
		if report.LastSend = time.UnixMilli(backlog.LastSend); now.Sub(report.LastSend) < quiet {
			because("the last send was %v ago, which is less than %v", now.Sub(report.LastSend).Truncate(time.Second), quiet)
		}
	}
	for i, unread := range report.Unread {
		if i == reasonsMax {
			because("%d more backlogs are left", len(report.Unread)-i)
			break
		} else if unread.Parked {
			because("topic %s has %s parked as timers, retries or open transactions", unread.Topic, countMessages(unread.Messages))
		} else if unread.Group == "" {
			because("topic %s has %s, and no group reads it", unread.Topic, countMessages(unread.Messages))
		} else {
			because("group %s has %s of topic %s left", unread.Group, countMessages(unread.Messages), unread.Topic)
		}
	}
	if report.OnlyHere, err = r.routes.OnlyHere(ctx, b.ProducerTopics()); len(report.OnlyHere) > 0 {
		because("%s", describeOnlyHere(report.OnlyHere, err))
	}
	report.Drained = len(report.Reasons) == 0
	return report, nil
}

func countMessages(count int64) string {
	if count == 1 {
		return "1 message"
	}
	return fmt.Sprint(count, " messages")
}

func describeOnlyHere(topics []string, doubt error) string {
	text := "no other broker takes sends for " + strings.Join(topics[:min(len(topics), reasonsMax)], ", ")
	if len(topics) > reasonsMax {
		text += fmt.Sprintf(" and %d more topics", len(topics)-reasonsMax)
	}
	if doubt != nil {
		return fmt.Sprintf("%s, as far as this node knows (%v)", text, doubt)
	}
	return text + ": run varve topic create --all-groups"
}

// drain makes the group's routes read-only. Unless forced, it refuses to leave a topic's producers with no broker.
func (r *running) drain(ctx context.Context, force bool) error {
	b, err := r.leadingBroker()
	if err != nil {
		return err
	}
	if !force && b.Standing() == state.Serving {
		if only, err := r.routes.OnlyHere(ctx, b.ProducerTopics()); len(only) > 0 {
			return &broker.Error{Kind: broker.Forbidden, Text: "draining would make sends fail, because " + describeOnlyHere(only, err)}
		}
	}
	return r.stand(b, state.Draining)
}

// undrain brings a draining or retired group back into the routes.
func (r *running) undrain() error {
	b, err := r.leadingBroker()
	if err != nil {
		return err
	}
	return r.stand(b, state.Serving)
}

func (r *running) stand(b *broker.Broker, standing state.Standing) error {
	if err := b.SetStanding(standing); err != nil {
		return err
	}
	r.routes.drainClock.observe(b, r.options.Now())
	r.options.Logger.Info("the group's standing is set", "standing", standingNames[standing])
	return nil
}

// retire takes the group out of every route, and has it refuse sends. Unless forced, it must be drained.
func (r *running) retire(ctx context.Context, quiet time.Duration, force bool) error {
	b, err := r.leadingBroker()
	if err != nil {
		return err
	}
	if !force && b.Standing() != state.Retired {
		report, err := r.drainReport(ctx, quiet)
		if err != nil {
			return err
		}
		if !report.Drained {
			return &broker.Error{Kind: broker.Forbidden, Text: "the group is not drained: " + strings.Join(report.Reasons, "; ")}
		}
		if err := b.Retire(report.backlog); err != nil {
			return err
		}
	}
	return r.stand(b, state.Retired)
}
