package node_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/replica"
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
