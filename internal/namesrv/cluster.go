package namesrv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/auth"
	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/state"
	"github.com/varvemq/varve/internal/wire"
)

const (
	// askPatience is how long another name service or broker has for an operator's request.
	askPatience = 5 * time.Second
	// routePatience is how long a new topic has to reach this node's routes.
	routePatience = 2 * time.Second
)

// Master is the node that takes a broker name's writes.
type Master struct {
	Broker  string `json:"broker"`
	Address string `json:"address"` // empty if it has none now
}

// Outcome is one broker's answer to a request that was made of all.
type Outcome struct {
	Master
	Err error // wraps auth.ErrDenied if the broker has refused the user
}

// Masters returns the cluster's brokers by name, as this node and the name services in namesrvAddr know them.
// It fails if none of those answers, because the list could then be short.
func (s *Service) Masters(ctx context.Context) ([]Master, error) {
	addresses := map[string]string{}
	for _, b := range s.registry.brokers(time.Now()) {
		if b.cluster == s.config.ClusterName {
			addresses[b.name] = b.addresses[masterID]
		}
	}
	var mu sync.Mutex
	err := s.askListed(ctx, func(ctx context.Context, c *wire.Client) error {
		cluster, err := askCluster(ctx, c)
		mu.Lock()
		defer mu.Unlock()
		for name, b := range cluster.Brokers {
			address := b.Addresses[masterID]
			if b.Cluster == s.config.ClusterName && len(addresses) < brokersMax && checkName("", name) == nil &&
				(address == "" || checkAddress("", address) == nil) {
				addresses[name] = cmp.Or(addresses[name], address)
			}
		}
		return err
	})
	delete(addresses, s.config.BrokerName)
	if local := s.node.Local(); local.Broker == nil || local.routed() {
		addresses[s.config.BrokerName] = definite(local.Master, netip.AddrFrom4([4]byte{127, 0, 0, 1}))
	}
	var masters []Master
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		masters = append(masters, Master{name, addresses[name]})
	}
	return masters, err
}

// askListed calls ask for every name service in namesrvAddr at once, and fails if all fail.
func (s *Service) askListed(ctx context.Context, ask func(context.Context, *wire.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	errs := make([]error, len(s.config.NameServers))
	var asking sync.WaitGroup
	for i, address := range s.config.NameServers {
		asking.Go(func() {
			var c *wire.Client
			if c, errs[i] = wire.Dial(wire.WithTLS(ctx, s.TLS), address); errs[i] == nil {
				defer c.Close()
				errs[i] = ask(ctx, c)
			}
		})
	}
	asking.Wait()
	if len(errs) == 0 || slices.Contains(errs, nil) {
		return nil
	}
	return fmt.Errorf("no name service in namesrvAddr answers: %w", errors.Join(errs...))
}

// OnlyHere returns those of the topics that no other broker takes sends for.
func (s *Service) OnlyHere(ctx context.Context, topics []string) ([]string, error) {
	only := slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return slices.ContainsFunc(s.registry.holders(topic, time.Now()), func(h holder) bool { return h.writable() })
	})
	if len(only) == 0 {
		return nil, nil
	}
	var elsewhere sync.Map
	err := s.askListed(ctx, func(ctx context.Context, c *wire.Client) error {
		for _, topic := range only {
			parts, err := askRoute(ctx, c, topic)
			if err != nil {
				return err
			}
			if slices.ContainsFunc(parts, func(q queueData) bool { return q.Broker != s.config.BrokerName && q.writable() }) {
				elsewhere.Store(topic, true)
			}
		}
		return nil
	})
	return slices.DeleteFunc(only, func(topic string) bool { _, found := elsewhere.Load(topic); return found }), err
}

// PutTopic gives a topic of this broker to the cluster's others, and returns the outcome of all by name. It asks as the
// user who wants that, and not as this node, so that each broker goes by its own rules.
func (s *Service) PutTopic(ctx context.Context, user auth.Credentials, t state.Topic, removeAttributes []string) ([]Outcome, error) {
	request, err := putTopicRequest(t, removeAttributes)
	if err != nil {
		return nil, err
	}
	masters, err := s.Masters(ctx)
	if err != nil {
		return nil, err
	}
	outcomes := make([]Outcome, len(masters))
	var asking sync.WaitGroup
	for i, master := range masters {
		if outcomes[i].Master = master; master.Broker != s.config.BrokerName {
			asking.Go(func() { outcomes[i].Err = s.askMaster(ctx, master, user, request) })
		}
	}
	asking.Wait()
	s.awaitRoute(ctx, t.Name, outcomes)
	return outcomes, nil
}

func (s *Service) askMaster(ctx context.Context, master Master, user auth.Credentials, request wire.Request) error {
	if master.Address == "" {
		return errors.New("it has no master now")
	}
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	conn, err := s.TLS.Dial(ctx, &net.Dialer{Control: s.guardDial}, master.Address, certs.Classic)
	if err != nil {
		return err
	}
	c := wire.NewClient(conn, nil)
	defer c.Close()
	c.SignAs(user)
	answer, err := succeed(c.Call(ctx, request))
	if answer.Code == wire.NoPermission {
		return fmt.Errorf("%w: %.500s", auth.ErrDenied, strings.TrimPrefix(answer.Remark, auth.ErrDenied.Error()+": "))
	}
	return err
}

// awaitRoute waits for the brokers that register here to do so with a new topic: a client that asked sooner
// would use only some of them for 30 s.
func (s *Service) awaitRoute(ctx context.Context, topic string, outcomes []Outcome) {
	for end := time.Now().Add(routePatience); ctx.Err() == nil && time.Now().Before(end); time.Sleep(watchPause / 5) {
		waiting := false
		s.registry.each(time.Now(), func(name string, b *registered) {
			_, has := b.topics[topic]
			waiting = waiting || !has && slices.ContainsFunc(outcomes, func(o Outcome) bool { return o.Broker == name && o.Err == nil })
		})
		if !waiting {
			return
		}
	}
}

func putTopicRequest(t state.Topic, removeAttributes []string) (wire.Request, error) {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(t.Attributes)) {
		changes = append(changes, "+"+name+"="+t.Attributes[name])
	}
	for _, name := range removeAttributes {
		changes = append(changes, "-"+name)
	}
	if i := slices.IndexFunc(changes, func(change string) bool { return strings.Contains(change, ",") }); i >= 0 {
		return wire.Request{}, fmt.Errorf("%w: %.40q", ErrComma, changes[i][1:])
	}
	number := func(n int32) string { return strconv.Itoa(int(n)) }
	return wire.Request{Code: wire.CodePutTopic, Fields: map[string]string{
		"topic": t.Name, "defaultTopic": "TBW102", "readQueueNums": number(t.ReadQueues), "writeQueueNums": number(t.WriteQueues),
		"perm": number(t.Perm), "topicFilterType": cmp.Or(t.FilterType, "SINGLE_TAG"), "topicSysFlag": number(t.SysFlag),
		"order": strconv.FormatBool(t.Order), "attributes": strings.Join(changes, ","),
	}}, nil
}

// ErrComma marks a topic attribute that the protocol cannot carry.
var ErrComma = errors.New("a topic attribute cannot hold a comma")
