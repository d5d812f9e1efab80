package namesrv_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node/nodetest"
)

var root = auth.Credentials{Name: "root", Password: "secret"}

func locked(name string, nameServers ...string) func(*config.Config) {
	return func(c *config.Config) {
		named(name, nameServers...)(c)
		c.Auth = auth.Settings{Authentication: true, Authorization: true, First: root}
	}
}

func TestLockedBrokersSignWhatTheyAskOfEachOther(t *testing.T) {
	t.Parallel()
	a := nodetest.Start(t, locked("broker-a"))
	b := nodetest.Start(t, locked("broker-b", a.NameService))
	c, err := admin.NewClientWith(a.Admin, admin.Access{User: root.Name, Password: string(root.Password)})
	must(t, err)
	defer c.Close()
	nodetest.Await(t, "a topic on both brokers", func() bool {
		_, err := c.CreateTopicEverywhere(t.Context(), "orders", twoQueues)
		return err == nil && string(askRoute(t, a, "orders").Body) == routeOf(part{"broker-a", a.Broker, 6}, part{"broker-b", b.Broker, 6})
	})
}

func TestEachGroupJudgesWhoCreatesATopicOnAll(t *testing.T) {
	t.Parallel()
	a := nodetest.Start(t, locked("broker-a"))
	b := nodetest.Start(t, locked("broker-b", a.NameService))
	as := func(n *nodetest.Node, user, password string) *admin.Client {
		c, err := admin.NewClientWith(n.Admin, admin.Access{User: user, Password: password})
		must(t, err)
		t.Cleanup(c.Close)
		return c
	}
	here, there, shop := as(a, root.Name, string(root.Password)), as(b, root.Name, string(root.Password)), as(a, "shop", "hunter2")
	user, rule := admin.UserSettings{Password: new("hunter2")}, auth.Rule{Resource: "Topic:orders", Actions: []string{"Create"}}
	must(t, errOf(here.CreateUser(t.Context(), "shop", user)))
	must(t, errOf(here.PutRules(t.Context(), "shop", rule)))
	nodetest.Await(t, "the other group to be known", func() bool {
		cluster, err := here.Cluster(t.Context())
		return err == nil && len(cluster.Brokers) == 2
	})
	refused := func(reason string) {
		t.Helper()
		_, err := shop.CreateTopicEverywhere(t.Context(), "orders", twoQueues)
		if err == nil || !strings.Contains(err.Error(), "its own users and rules: broker-b: permission denied: "+reason) {
			t.Fatalf("want broker-b to say %q, got %v", reason, err)
		} else if errOf(there.Topic(t.Context(), "orders")) == nil {
			t.Fatal("broker-b has the topic")
		}
	}
	refused("not authenticated")
	must(t, errOf(there.CreateUser(t.Context(), "shop", user)))
	refused("user shop")
	must(t, errOf(there.PutRules(t.Context(), "shop", rule)))
	must(t, errOf(shop.CreateTopicEverywhere(t.Context(), "orders", twoQueues)))
	must(t, errOf(there.Topic(t.Context(), "orders")))
}

func TestATrustedBrokerRegistersUnsigned(t *testing.T) {
	t.Parallel()
	a := nodetest.Start(t, func(c *config.Config) {
		locked("broker-a")(c)
		c.Auth.TrustedBrokers = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}
	})
	b := nodetest.Start(t, named("broker-b", a.NameService))
	awaitRoute(t, []*nodetest.Node{a}, createTopic(t, b, "orders"), part{"broker-b", b.Broker, 6})
}
