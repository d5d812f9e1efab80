package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"testing"

	"github.com/varvemq/varve/test/interop/rig"
)

// Every test has a cluster to itself, with this topic.
const (
	topic      = "orders"
	queueCount = 2
)

type node = rig.Node

// group adds the test topic and its clients to the rig's.
type group struct {
	*rig.Group
	t *testing.T
}

func newGroup(t *testing.T, size int, settings ...string) *group {
	t.Helper()
	return &group{rig.NewGroup(t, size, settings...), t}
}

func (g *group) behindBalancer() *group {
	g.t.Helper()
	g.AddBalancer()
	return g
}

// start founds the group and creates the topic.
func (g *group) start() *group {
	g.t.Helper()
	g.Revive()
	g.AwaitWhole().Insist("topic", "create", topic, "--queues", strconv.Itoa(queueCount))
	g.AwaitWhole()
	return g
}

// contents is the bodies in the test topic, by queue and offset.
type contents [queueCount][]string

func (c contents) count() int { return len(slices.Concat(c[:]...)) }

// readFrom reads the whole topic from one replica, and requires that no offset is missing.
func (g *group) readFrom(n *node) (all contents) {
	g.t.Helper()
	var printed []byte
	g.WhileLeading(n, func() (err error) {
		printed, err = n.Varve("consume", topic, "--json")
		return err
	})
	for lines := json.NewDecoder(bytes.NewReader(printed)); ; {
		var message struct {
			Queue, Offset int
			Body          string
		}
		err := lines.Decode(&message)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(g.t, err)
		if want := len(all[message.Queue]); message.Offset != want {
			g.t.Fatalf("%s gives offset %d of queue %d where %d is due", n, message.Offset, message.Queue, want)
		}
		all[message.Queue] = append(all[message.Queue], message.Body)
	}
}

// readFromEach reads the whole topic from every replica, and requires that they agree. A send that its client
// gave up on may still land meanwhile, so a later read may be longer; the last is returned.
func (g *group) readFromEach() (all contents) {
	g.t.Helper()
	g.AwaitWhole()
	for i, n := range g.Nodes {
		earlier := all
		all = g.readFrom(n)
		for queue, bodies := range earlier {
			if len(all[queue]) < len(bodies) || !slices.Equal(all[queue][:len(bodies)], bodies) {
				g.t.Fatalf("queue %d differs: %s has %d messages, and %s has %d", queue, g.Nodes[i-1], len(bodies), n, len(all[queue]))
			}
		}
	}
	return all
}

// positionsOn returns a consumer group's committed positions in the test topic, by queue.
func positionsOn(n *node, consumerGroup string) (map[int]int64, error) {
	var detail struct {
		Queues []struct {
			Topic    string
			Queue    int
			Position *int64
		}
	}
	err := n.Get("/api/v1/groups/"+consumerGroup, &detail)
	positions := map[int]int64{}
	for _, q := range detail.Queues {
		if q.Topic == topic && q.Position != nil {
			positions[q.Queue] = *q.Position
		}
	}
	return positions, err
}
