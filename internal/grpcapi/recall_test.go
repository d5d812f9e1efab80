package grpcapi_test

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/certs/certstest"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/node/nodetest"
)

func TestARecallReachesTheGroupThatHasTheTimer(t *testing.T) {
	t.Parallel()
	a := start(t, func(c *config.Config) { c.BrokerName = "a" })
	b := start(t, func(c *config.Config) { c.BrokerName, c.NameServers = "b", []string{a.node.NameService} })
	for dialled, owner := range map[*client]*client{a: b, b: a} {
		nodetest.Await(t, "both groups to be in the route", func() bool { return len(dialled.route("orders")) == 8 })
		timer := owner.send("timer", due(time.Now().Add(time.Hour)))
		request := &pb.RecallMessageRequest{Topic: orders, RecallHandle: timer.RecallHandle}
		var answer pb.RecallMessageResponse
		nodetest.Await(t, "the other group to answer", func() bool { return ask(dialled, request, &answer).Status.Code != pb.Code_HA_NOT_AVAILABLE })
		ok(t, answer.Status)
		equal(t, "the recalled id", answer.MessageId, timer.MessageId)

		passer := connect(t, dialled.node)
		passer.headers[1] = "varve-recall"
		expect(t, passer.status(request), pb.Code_BAD_REQUEST, "recall handle")
	}
}

func TestBothGroupsJudgeARecallThatIsPassedOnUnderTLS(t *testing.T) {
	t.Parallel()
	authority := certstest.NewAuthority(t)
	settings := certs.Settings{Mode: certs.Enforcing, Server: authority.Issue(), Outgoing: true, VerifyServers: true}
	keeper, err := certs.Open(settings, slog.Default())
	must(t, err)
	verifying, err := credentials.NewClientTLSFromFile(authority.File, "127.0.0.1")
	must(t, err)
	group := func(name string, nameServers ...string) (user *client, allow func()) {
		n := nodetest.Start(t, func(c *config.Config) { locked(c); c.TLS, c.BrokerName, c.NameServers = settings, name, nameServers })
		api, err := admin.NewClientWith(n.Admin, admin.Access{TLS: keeper, User: "root", Password: "secret"})
		must(t, err)
		t.Cleanup(api.Close)
		_, err = api.CreateTopic(t.Context(), "orders", admin.TopicSettings{})
		must(t, err)
		_, err = api.CreateUser(t.Context(), "app", admin.UserSettings{Password: new("hunter2")})
		must(t, err)
		return as(t, n, "app", "hunter2", grpc.WithTransportCredentials(verifying)), func() {
			_, err := api.PutRules(t.Context(), "app", auth.Rule{Resource: "Topic:orders", Actions: []string{"Pub"}})
			must(t, err)
		}
	}
	dialled, allowHere := group("a")
	owner, allowThere := group("b", dialled.node.NameService)
	timer := as(t, owner.node, "root", "secret", grpc.WithTransportCredentials(verifying)).send("timer", due(time.Now().Add(time.Hour)))
	recall := func() (got *pb.Status) {
		nodetest.Await(t, "the other group to be known and to answer", func() bool {
			got = dialled.status(&pb.RecallMessageRequest{Topic: orders, RecallHandle: timer.RecallHandle})
			return got.Code != pb.Code_BAD_REQUEST && got.Code != pb.Code_HA_NOT_AVAILABLE
		})
		return got
	}
	expect(t, recall(), pb.Code_UNAUTHORIZED, "Topic:orders")
	allowHere()
	expect(t, recall(), pb.Code_UNAUTHORIZED, "Topic:orders")
	allowThere()
	ok(t, recall())
}

func TestARecallThatIsPassedOnKeepsTheClientsAddress(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has a second loopback address")
	}
	a := nodetest.Start(t, func(c *config.Config) { locked(c); c.BrokerName = "a" })
	group := nodetest.StartGroup(t, 3, func(c *config.Config) { locked(c); c.BrokerName, c.NameServers = "b", []string{a.NameService} })
	b := group.Leader()
	furnish(t, a)("Allow", "Pub", "Topic:orders")
	furnish(t, b)
	api, err := admin.NewClientWith(b.Admin, admin.Access{User: "root", Password: "secret"})
	must(t, err)
	defer api.Close()
	allowFrom := func(address string) {
		_, err := api.PutRules(t.Context(), "app", auth.Rule{Resource: "Topic:orders", Actions: []string{"Pub"}, SourceIPs: []string{address}})
		must(t, err)
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	app := as(t, a, "app", "hunter2", grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", address)
	}))
	timer := as(t, b, "root", "secret").send("timer", due(time.Now().Add(time.Hour)))
	request := &pb.RecallMessageRequest{Topic: orders, RecallHandle: timer.RecallHandle}
	recall := func() (got *pb.Status) {
		nodetest.Await(t, "the other group to be known and to answer", func() bool {
			got = app.status(request)
			return got.Code != pb.Code_BAD_REQUEST && got.Code != pb.Code_HA_NOT_AVAILABLE
		})
		return got
	}
	allowFrom("127.0.0.1")
	expect(t, recall(), pb.Code_UNAUTHORIZED, "from 127.0.0.2")
	allowFrom("127.0.0.2")
	ok(t, recall())

	for _, signer := range []auth.Credentials{{Name: "app", Password: "hunter2"}, {Name: "root", Password: "wrong"}, {Name: "nobody"}} {
		c := as(t, group.Followers()[0], "app", "hunter2")
		voucher := auth.NewGate(auth.Settings{Inner: signer}, "", nil).Vouch(netip.MustParseAddr("127.0.0.2"), c.headers[len(c.headers)-1])
		c.headers = append(c.headers, auth.HeaderVoucher, voucher)
		expect(t, c.status(request), pb.Code_UNAUTHORIZED, "must sign as a super user")
	}
}
