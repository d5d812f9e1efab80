package admin

import (
	"context"
	"net"
	"time"

	"github.com/varvemq/varve/internal/archive/reconcile"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/tier"
)

// View is what a node can do for a request now.
type View struct {
	Broker  *broker.Broker        // nil while the node has no store
	Mover   *tier.Mover           // likewise
	Archive *reconcile.Reconciler // likewise
	// Serving says that this node leads. Standby says that it is a pair's slave without a master, and serves reads.
	Serving, Standby bool
	Leader           string // the name of another node that leads, or empty
	NotReady         string // why /readyz fails, or empty
}

// Node is the process behind the admin port. It outlives its brokers.
type Node interface {
	View() View
	// Changed returns a channel that is closed when View may next have changed.
	Changed() <-chan struct{}
	// Stopping returns a channel that is closed as shutdown begins.
	Stopping() <-chan struct{}
	// DialLeader connects to the leader's handler.
	DialLeader(context.Context) (net.Conn, error)
	// Cluster describes the group as this node sees it. Its members include this node. It needs neither a leader nor a store.
	Cluster(context.Context) Cluster
	// Vitals is for a scrape, and waits for nothing.
	Vitals() Vitals
	// Brokers lists the cluster's groups. With an error, it lists those that it knows of.
	Brokers(context.Context) ([]Broker, error)
	// PutTopicEverywhere gives a topic of this group to the others, as a user of theirs.
	PutTopicEverywhere(context.Context, auth.Credentials, state.Topic) (took []Broker, refusals []error, err error)

	// These need the leader. If they return a broker.NotLeader refusal, they are repeated on the next one.
	AddMember(context.Context, Addition) error
	RemoveMember(ctx context.Context, name string) error
	TransferLeader(ctx context.Context, name string) error
	DrainReport(ctx context.Context, quiet time.Duration) (Drain, error)
	Drain(ctx context.Context, force bool) error
	Undrain() error
	Retire(ctx context.Context, quiet time.Duration, force bool) error

	// Backup hands put the files of a backup, in order. It needs the leader.
	Backup(ctx context.Context, put func(file BackupFile, data []byte) error) (Backup, error)

	// PlanTakeover says what Promote would do, or why it would be refused.
	PlanTakeover(context.Context) (Takeover, error)
	Promote(context.Context) error
}
