package grpcapi_test

import (
	"fmt"
	"testing"

	"github.com/varvemq/varve/internal/grpcapi/pb"
)

func TestClientsOfAConnectionAreBounded(t *testing.T) {
	t.Parallel()
	c := start(t, nil)
	heartbeat := func(id int) *pb.Status {
		c.headers = []string{"x-mq-client-id", fmt.Sprint("c", id)}
		return c.status(&pb.HeartbeatRequest{ClientType: pb.ClientType_PRODUCER})
	}
	for id := range 1024 {
		ok(t, heartbeat(id))
	}
	expect(t, heartbeat(1024), pb.Code_TOO_MANY_REQUESTS, "at most 1024 clients")
	ok(t, heartbeat(0))
}
