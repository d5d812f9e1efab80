// Package namesrv serves the name service's port, where classic clients ask which brokers hold a topic.
// The node's own group is described from its applied state, and every other broker from what it has
// registered. In turn the group registers with the other name services, Varve's or RocketMQ's.
package namesrv

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/wire"
)

const (
	// bodyBytesMax is for a registration, and is the most that a Java broker can send.
	bodyBytesMax = 16 << 20
	// memoryBytes is for this port's frames and unsent replies.
	memoryBytes = 64 << 20
	// clashPause is the least time between two reports of a broker name in use twice.
	clashPause = 30 * time.Second
)

// Node is the node that a name service speaks for.
type Node interface {
	// Local describes it now. It must be cheap.
	Local() Local
	// Ports returns the addresses of the group's nodes, this one included.
	Ports() (nameServices, brokers []string)
	// Endpoints returns the gRPC ports of the group's nodes, in an order that does not depend on who leads.
	Endpoints() []string
	// CatchUp reports whether the node has applied every write that was answered before the call.
	CatchUp(context.Context) bool
	// Changed returns a channel that is closed when Local may next have changed.
	Changed() <-chan struct{}
}

// Local is what a node knows of its own group. An address with no definite host stands for this machine.
type Local struct {
	Broker             *broker.Broker // nil while the node has no store
	Leading, Standby   bool
	Group, Epoch, Term uint64
	Rank               int64  // of this node among the members, from 1
	Own                string // this node's broker port
	Master             string // the broker port that routes give
	LeaderNameService  string // empty unless another node leads
}

// routed reports whether the group is to be in routes.
func (l Local) routed() bool { return l.Broker != nil && l.Broker.Standing() != state.Retired }

// queues returns the group's part of a topic's route.
func (l Local) queues(topic string) (queues, bool) {
	if !l.routed() {
		return queues{}, false
	}
	t, ok := l.Broker.Route(topic)
	if !ok {
		return queues{}, false
	}
	q := queues{Perm: t.Perm, Read: t.ReadQueues, SysFlag: t.SysFlag, Write: t.WriteQueues}
	if l.Broker.Standing() == state.Draining {
		q.Perm &^= state.PermWrite
	}
	return q, true
}

// table returns the group's part of every route.
func (l Local) table() topicTable {
	table := topicTable{}
	if !l.routed() {
		return table
	}
	for _, topics := range [][]*state.Topic{l.Broker.BuiltinTopics(), l.Broker.Topics()} {
		for _, t := range topics {
			if q, ok := l.queues(t.Name); ok {
				table[t.Name] = q
			}
		}
	}
	return table
}

// Service is one node's name service. Its server answers requests, and Announce makes them.
type Service struct {
	*wire.Server
	// Set these before the service is used.
	TLS   *certs.Keeper // secures the connections that it makes
	Audit *audit.Log

	node   Node
	config config.Config
	log    *slog.Logger
	// storeless is the gate while the node has no store. It is kept, since it counts wrong passwords.
	storeless *auth.Gate

	registry  registry
	referrals referrals
	listed    listedRoutes

	clashMu sync.Mutex
	clashed time.Time
}

// New returns a node's name service.
func New(node Node, cfg config.Config, log *slog.Logger) *Service {
	s := &Service{node: node, config: cfg, log: log, storeless: auth.NewGate(cfg.Auth, cfg.ClusterName, nil)}
	limits := wire.Limits{Connections: cfg.ConnectionsMax, BodyBytes: bodyBytesMax, MemoryBytes: max(cfg.Memory.Fit(memoryBytes), 2*bodyBytesMax)}
	s.Server = wire.NewServer(limits, log, func(conn *wire.Conn) wire.Handler { return &session{service: s, conn: conn} })
	return s
}

// reportClash logs that two brokers use one name, and keeps that in the node's status.
func (s *Service) reportClash(finding string) {
	s.clashMu.Lock()
	defer s.clashMu.Unlock()
	if time.Since(s.clashed) < clashPause {
		return
	}
	s.clashed = time.Now()
	s.log.Error(finding)
	if b := s.node.Local().Broker; b != nil {
		b.Note(finding)
	}
}

// definite returns an address as clients can dial it: machine stands in for a host that is unspecified.
func definite(address string, machine netip.Addr) string {
	host, port, _ := net.SplitHostPort(address)
	number, err := strconv.Atoi(port)
	if err != nil {
		return address
	}
	return wire.Advertise(host).HostPort(machine, number)
}
