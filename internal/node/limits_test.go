package node_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/varvemq/varve/internal/blob/blobtest"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/peer"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/replica"
	"github.com/varvemq/varve/internal/wire"
)

func TestATenthMemberIsRefused(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		leader := startGroup(t, 1).leader().member
		for i := 1; i <= 9; i++ {
			err := leader.Add(t.Context(), fmt.Sprint("n", i), fmt.Sprintf("n%d:1", i), true)
			if refused := strings.Contains(fmt.Sprint(err), "at most 9 members"); refused != (i == 9) || err != nil && !refused {
				t.Fatalf("member %d: %v", i+1, err)
			}
		}
	})
}

func TestTakeoversEndWithTheLastEpoch(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3)
		for _, n := range g.nodes {
			n.stop()
		}
		n := g.nodes[0]
		for epoch, want := range []string{"<nil>", "has had its 1023 takeovers"} {
			before := n.disk.AfterKill()
			id, err := replica.ReadIdentity(n.disk, n.config.RootDir)
			succeed(t, err)
			id.Epoch = 1022 + uint64(epoch)
			succeed(t, id.Write(n.disk, n.config.RootDir))
			n.start()
			if err := n.member.Promote(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("in epoch %d: %v", id.Epoch, err)
			}
			n.stop()
			n.disk = before
		}
	})
}

type unreachable struct{}

func (unreachable) Send(string, peer.Origin, *raftpb.Message) {}

func (unreachable) Call(context.Context, string, string, []byte) ([]byte, error) {
	return nil, errors.New("it is down")
}

func TestAClientWaitsTwoAndAHalfSecondsForALeader(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		n := nodetest.StartPiped(t, func(o *node.Options) {
			o.Network, o.Config.ReplicaName = unreachable{}, "n0"
			for i := range 3 {
				o.Config.Peers = append(o.Config.Peers, config.Peer{Name: fmt.Sprint("n", i), Address: fmt.Sprint("127.0.0.1:10", i)})
			}
		})
		began := time.Now()
		answer, err := wire.NewClient(n.Connect(n.Broker), nil).Call(t.Context(), wire.Request{Code: wire.CodeAllTopics})
		if succeed(t, err); answer.Code != wire.ServiceNotAvailable || time.Since(began).Truncate(100*time.Millisecond) != 2500*time.Millisecond {
			t.Errorf("after %v it gets %d %s", time.Since(began), answer.Code, answer.Remark)
		}
	})
}

func TestAHandOverKeepsClientsWaitingForTwoSeconds(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		g := startGroup(t, 3)
		g.send("a")
		leader, ended := g.leader(), make(chan error, 1)
		leader.isolate(true) // so that it does not end
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		paused := leader.member.HandOverAtADoor(ctx, node.Options{Config: leader.config, Logger: slog.New(slog.DiscardHandler)}, ended)
		if time.Sleep(2*time.Second - time.Millisecond); !paused() {
			t.Error("clients go on early")
		}
		if time.Sleep(2 * time.Millisecond); paused() || len(ended) > 0 {
			t.Errorf("clients still wait, or the hand-over has ended: %t", len(ended) > 0)
		}
	})
}

func TestAShutdownGivesItsManifest20Seconds(t *testing.T) {
	inLayers(t, func(l *layered) {
		l.post(orders, "last")
		l.setRule(blobtest.Always(blobtest.Fault{Hang: true}, blobtest.Put))
		began := time.Now()
		l.stop()
		l.equal("the wait", time.Since(began), 20*time.Second)
	}, tiered, func(l *layered) { l.config.Tier.Timeout = time.Hour })
}

func TestPullsAndSearchesShare32ReadsOfTheTier(t *testing.T) {
	inLayers(t, func(l *layered) {
		l.putTopic("wide", 33)
		for id := range int32(33) {
			l.post(broker.Queue{Topic: "wide", ID: id}, "a", "KEYS", "k")
		}
		l.offload()
		search := func(int32) error {
			var batch reader.Batch
			defer batch.Release()
			return errOf(l.Broker.FindByKey(broker.KeyQuery{Topic: "wide", Key: "k", Max: 1}, &batch))
		}
		pull := func(id int32) error { return errOf(l.readFrom(broker.Queue{Topic: "wide", ID: id}, 0)) }
		for _, kinds := range [][]func(int32) error{{pull}, {search}, {pull, search}} {
			l.stop() // which empties the cache
			l.start()
			l.pass(0)
			l.setRule(func(r blobtest.Request) blobtest.Fault {
				return blobtest.Fault{Hang: r.Kind == blobtest.Read && strings.HasSuffix(r.Name, ".vo")}
			})
			ended := make(chan error, 33)
			for id := range cap(ended) {
				go func() { ended <- kinds[id%len(kinds)](int32(id)) }()
			}
			synctest.Wait()
			atOnce := l.tier.Hanging()
			l.setRule(nil)
			for range cap(ended) {
				l.ok(<-ended)
			}
			l.equal("reads at once", atOnce, 32)
		}
	}, tiered)
}
