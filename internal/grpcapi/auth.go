package grpcapi

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/grpcapi/pb"
)

const (
	// recheckPause is how long a Telemetry stream outlives its user's rights. It is told nothing secret meanwhile.
	recheckPause = time.Second
	// settingsRow is the row of the table for a consumer's settings.
	settingsRow = telemetryCall + "/Settings"
)

// access is what a connection knows of its user.
type access struct {
	mu     sync.Mutex
	checks *auth.Session
}

// need is an auth.Need, with the numbers of the fields that lead to its names.
type need struct {
	auth.Need
	path []protowire.Number
}

// needs holds each row's needs. It is made when it is first used, since it reads the protocol's descriptors.
var needs = sync.OnceValue(func() map[string][]need {
	all := map[string][]need{}
	for name, row := range auth.RPCs {
		request := name + "Request"
		if name == settingsRow {
			request = "TelemetryCommand"
		}
		for _, n := range row.Needs {
			all[name] = append(all[name], need{n, pathOf(request, n.From)})
		}
	}
	return all
})

// pathOf finds the name of the Resource at a dotted path. A path that leads nowhere is a fault of the table.
func pathOf(request, dotted string) (path []protowire.Number) {
	if dotted == auth.OfMessage {
		return nil
	}
	in := pb.File_messaging_proto.Messages().ByName(protoreflect.Name(request))
	for name := range strings.SplitSeq(dotted+".name", ".") {
		field := in.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			panic(fmt.Sprintf("%s has no field %s", request, dotted))
		}
		path, in = append(path, field.Number()), field.Message()
	}
	return path
}

// authorize authenticates the call in ctx and holds its request to a row of the table. It returns the nil principal
// while authentication is off.
func (c *connection) authorize(ctx context.Context, b *broker.Broker, row string, request []byte) (*auth.Principal, error) {
	gate := b.Gate()
	if !gate.On() {
		return nil, nil
	}
	authorization, dateTime := header(ctx, auth.HeaderAuthorization), header(ctx, auth.HeaderDateTime)
	c.access.mu.Lock()
	defer c.access.mu.Unlock()
	if !c.access.checks.Of(gate) {
		c.access.checks = gate.NewSession(c.guest.Client.Addr())
	}
	checks := c.access.checks
	if row == recallCall {
		var err error
		if checks, err = c.checksOfRecall(ctx, gate); err != nil {
			c.port.node.Refused(c.guest, row, "", err)
			return nil, err
		}
	}
	caller, err := checks.VerifyCall(authorization, dateTime)
	if err == nil {
		err = checks.Admit(auth.RPCs[row])
	}
	for _, n := range needs()[row] {
		if err == nil && n.path != nil {
			err = n.check(checks, request)
		}
	}
	if err != nil {
		c.port.node.Refused(c.guest, row, caller.Name(), err)
	}
	return caller, err
}

// checksOfRecall goes by the client's address, and not the node's, if another group has passed the recall on.
func (c *connection) checksOfRecall(ctx context.Context, gate *auth.Gate) (*auth.Session, error) {
	voucher := header(ctx, auth.HeaderVoucher)
	if voucher == "" {
		return c.access.checks, nil
	}
	client, err := gate.Vouched(voucher, header(ctx, auth.HeaderAuthorization), c.guest.Client.Addr())
	return gate.NewSession(client), err
}

// check goes over every value of the field, so that it cannot differ from a decoder on which of several counts.
func (n *need) check(checks *auth.Session, request []byte) error {
	broken := false
	named, err := n.walk(checks, fields{rest: request, broken: &broken}, n.path)
	switch {
	case broken:
		return errMalformed
	case err == nil && !named && !n.Optional:
		return checks.May(n.Actions, n.Kind, nil)
	}
	return err
}

func (n *need) walk(checks *auth.Session, f fields, path []protowire.Number) (named bool, err error) {
	for err == nil && f.next() {
		found := f.id == path[0] && len(f.bytes) > 0
		if found && len(path) == 1 {
			err = checks.May(n.Actions, n.Kind, f.bytes)
		} else if found {
			found, err = n.walk(checks, f.inner(), path[1:])
		}
		named = named || found
	}
	return named, err
}

// authorizeEnd is the need that authorize leaves: a transaction's id is easily made up, so its topic is looked up.
func (c *call) authorizeEnd(end broker.End) error {
	if c.caller.Unbound() {
		return nil
	}
	topic, err := c.course.Broker.TopicAt(end.Address)
	if err != nil {
		return err
	}
	return c.caller.Authorize(auth.RPCs[c.method.name], func(string) string { return topic })
}

// reauthorize is for a call that has waited, since its user may have changed meanwhile.
func (c *call) reauthorize() (err error) {
	if c.caller.Stale() {
		c.caller, err = c.authorize(c.ctx, c.course.Broker, c.method.name, c.request)
	}
	return err
}

// authorizeStream holds a Telemetry stream to its last settings, and says as whom it may be asked about transactions.
func (t *telemetry) authorizeStream(from *client) error {
	caller, err := t.authorize(t.ctx, from.broker, settingsRow, t.settings)
	if err == nil {
		from.caller.Store(caller)
	}
	return err
}

// rechecks ticks while there is a user to check.
func rechecks(b *broker.Broker) (ticks <-chan time.Time, stop func()) {
	if !b.Gate().On() {
		return nil, func() {}
	}
	ticker := time.NewTicker(recheckPause)
	return ticker.C, ticker.Stop
}

// withCredentials has an outgoing call carry the credentials of the incoming one, for the node that serves it to check.
func withCredentials(ctx context.Context) context.Context {
	authorization := header(ctx, auth.HeaderAuthorization)
	if authorization == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, auth.HeaderAuthorization, authorization, auth.HeaderDateTime, header(ctx, auth.HeaderDateTime))
}
