package grpcapi_test

import (
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/admin"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/grpcapi/pb"
)

func TestAnOnlineMaxMessageSizeReachesProducers(t *testing.T) {
	t.Parallel()
	c := start(t, func(c *config.Config) { c.ClientTimeout = time.Second })
	stream := c.telemetry(publishing(orders))
	c.next(stream)
	api, err := admin.NewClientWith(c.node.Admin, admin.Access{})
	must(t, err)
	defer api.Close()
	_, err = api.ChangeSettings(t.Context(), config.Change{Set: map[string]string{"maxMessageSize": "4096"}})
	must(t, err)
	equal(t, "the largest body", c.next(stream).GetSettings().GetPublishing().MaxBodySize, 4096)
	expect(t, c.status(sendOf(newMessage(strings.Repeat("b", 4097)))), pb.Code_MESSAGE_BODY_TOO_LARGE, "4096")
}
