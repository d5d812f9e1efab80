package namesrv

import (
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

type emptyNode struct{ Node }

func (emptyNode) Local() Local { return Local{} }

func TestARegistrationOver16MiBIsNotSent(t *testing.T) {
	t.Parallel()
	a := &announcement{topics: topicTable{}}
	add := func() { a.topics[fmt.Sprintf("%0127d", len(a.topics))] = queues{} }
	size := func() int {
		var body registerBody
		body.Wrapper.Topics = a.topics
		return len(encode(body))
	}
	add()
	first := size()
	add()
	for fitting := 1 + (16<<20-wire.HeaderBytesMax-first)/(size()-first); len(a.topics) < fitting; {
		add()
	}

	// The connection is closed, so a registration that is sent fails in another way.
	conn, _ := net.Pipe()
	l := &link{service: New(emptyNode{}, config.Default(), slog.New(slog.DiscardHandler)), connection: connection{client: wire.NewClient(conn, nil), varve: true}}
	_ = l.client.Close()
	for _, want := range []bool{false, true} {
		err := l.register(t.Context(), a, claim{id: masterID})
		if refused := strings.Contains(fmt.Sprint(err), "more than a registration holds"); refused != want {
			t.Errorf("with %d topics: %v", len(a.topics), err)
		}
		add()
	}
}
