package grpcapi

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/grpcapi/pb"
)

const (
	recallCall = "RecallMessage"
	// passerID is the client id of a recall that another group has passed on. It goes no further.
	passerID = "varve-recall"
	// neighboursMax bounds the connections that are kept to other groups' nodes.
	neighboursMax = 256
)

// recall may be for any group's timer: SDKs send it to the endpoint that they were given, and not by the route.
func (c *call) recall() error {
	var r pb.RecallMessageRequest
	if err := c.decode(&r); err != nil {
		return err
	} else if err := checkTopic(r.GetTopic().GetName()); err != nil {
		return err
	}
	recall, ours := parseRecallHandle(c.port.config.BrokerName, r.Topic.Name, r.RecallHandle)
	if !ours {
		return c.passRecall(r.Topic.Name, r.RecallHandle)
	} else if err := c.writeOne(func(w *broker.Writer) error { return w.Recall(recall, 0) }); err != nil {
		return err
	}
	c.answer.status(1, nil)
	c.answer.text(2, []byte(recall.UniqueKey))
	return nil
}

// passRecall has the group that gave a handle answer. A recall may be repeated, so each of its nodes is tried.
func (c *call) passRecall(topic, handle string) (err error) {
	shares := c.port.node.Shares(topic, c.guest.Local.Addr())
	i := slices.IndexFunc(shares, func(s Share) bool {
		_, gave := parseRecallHandle(s.Broker, topic, handle)
		return gave
	})
	if i < 0 || c.clientID == passerID {
		return refuse(pb.Code_BAD_REQUEST, "%.64q is not a recall handle that broker %s gave for topic %s, nor one of another broker that it can reach",
			handle, c.port.config.BrokerName, topic)
	}
	voucher := c.course.Broker.Gate().Vouch(c.guest.Client.Addr(), header(c.ctx, auth.HeaderAuthorization))
	ctx := metadata.AppendToOutgoingContext(withCredentials(c.ctx), headerClientID, passerID, auth.HeaderVoucher, voucher)
	ctx, cancel := context.WithTimeout(ctx, holdMax)
	defer cancel()
	for _, address := range shares[i].Endpoints {
		var conn *grpc.ClientConn
		if conn, err = c.port.neighbours.at(address); err == nil {
			err = conn.Invoke(ctx, "/"+pb.Service+"/"+c.method.name, pooled(c.request), (*[]byte)(c.answer))
		}
		if err == nil {
			return nil
		}
	}
	return refuse(pb.Code_HA_NOT_AVAILABLE, "broker %s has the timer, and did not answer: %s", shares[i].Broker, status.Convert(err).Message())
}

// neighbours keeps connections to the gRPC ports of other groups.
type neighbours struct {
	certs *certs.Keeper

	mu        sync.Mutex
	byAddress map[string]*grpc.ClientConn
	closed    bool
}

func (n *neighbours) at(address string) (*grpc.ClientConn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if conn := n.byAddress[address]; conn != nil {
		return conn, nil
	} else if n.closed {
		return nil, errStopping
	} else if n.byAddress == nil || len(n.byAddress) == neighboursMax {
		n.forget()
	}
	conn, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return n.certs.Dial(ctx, new(net.Dialer), address, certs.GRPC)
		}),
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithIdleTimeout(time.Minute),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: dialPatience, Backoff: backoff.Config{BaseDelay: dialPatience, Multiplier: 1, MaxDelay: dialPatience}}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: holdMax, PermitWithoutStream: true}),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(controlBytesMax)),
	)
	if err == nil {
		n.byAddress[address] = conn
	}
	return conn, err
}

func (n *neighbours) forget() {
	for _, conn := range n.byAddress {
		_ = conn.Close() // it fails only if it is closed
	}
	n.byAddress = map[string]*grpc.ClientConn{}
}

func (n *neighbours) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.closed = true
	n.forget()
}
