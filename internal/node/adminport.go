package node

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/peer"
)

// adminNode is a running node as its admin port sees it.
type adminNode struct {
	*running
	naming sync.Mutex // a broker that was alone takes one name
	// leaderAck is the mode of the last leader heard of. A pair's slave cannot tell its master's from its own settings.
	leaderAck atomic.Pointer[config.AckMode]
}

// adminHandler serves the admin port, and the requests that other nodes pass on from theirs.
func (r *running) adminHandler() http.Handler {
	c := &adminNode{running: r}
	r.background(c.watchLeaderAck)
	return admin.NewHandler(c, admin.Info{
		Config: r.options.Config, NameService: r.addresses.NameService, Broker: r.addresses.Broker, GRPC: r.addresses.GRPC, Started: r.started,
		Audit: r.member.audit, ReadAudit: r.member.readAudit,
	})
}

func (c *adminNode) watchLeaderAck(ctx context.Context) {
	for ctx.Err() == nil {
		changed := c.member.Changed()
		if v := c.member.View(); v.Serving {
			c.leaderAck.Store(&c.options.Config.Ack)
		} else if v.Leader != nil && v.Leader.Ack != "" {
			c.leaderAck.Store(&v.Leader.Ack)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// View implements admin.Node.
func (c *adminNode) View() admin.View {
	v := c.member.View()
	view := admin.View{Serving: v.Serving, Standby: v.Standby, NotReady: v.NotReady}
	if v.Store != nil {
		view.Broker, view.Mover, view.Archive = v.Store.Broker, v.Store.mover, v.Store.reconciler
	}
	if v.Leader != nil {
		view.Leader = v.Leader.Name
	}
	select {
	case <-c.stopping:
		view.NotReady = c.notReady()
	default:
	}
	return view
}

// Changed implements admin.Node.
func (c *adminNode) Changed() <-chan struct{} { return c.member.Changed() }

// Stopping implements admin.Node.
func (c *adminNode) Stopping() <-chan struct{} { return c.stopping }

// DialLeader implements admin.Node.
func (c *adminNode) DialLeader(ctx context.Context) (net.Conn, error) {
	leader := c.member.View().Leader
	if leader == nil {
		return nil, errors.New("this node knows of no other that leads its group")
	}
	return c.peerPort.transport.Open(ctx, leader.Address, peer.Stream{Service: serviceAdmin})
}

// fromPeers marks the context of the connections that peers pass to the admin handler.
type fromPeers struct{}

func (r *running) adminBaseContext(l net.Listener) context.Context {
	if l.Addr() == streamAddr {
		return context.WithValue(context.Background(), fromPeers{}, true)
	}
	return context.Background()
}

// adminContext tells the admin handler where a connection comes from. Peers have been judged by their own port.
func (r *running) adminContext(ctx context.Context, conn net.Conn) context.Context {
	if ctx.Value(fromPeers{}) != nil {
		return admin.WithOrigin(ctx, admin.Origin{Peer: true})
	}
	return admin.WithOrigin(ctx, admin.Origin{Judge: func() error { return r.certs.Judge(conn, certs.Web) }})
}
