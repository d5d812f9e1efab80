package grpcapi

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/grpc/status"

	"github.com/varvemq/varve/internal/grpcapi/pb"
	"github.com/varvemq/varve/internal/metrics"
)

// timingKeys keeps this protocol's keys apart from the classic one's.
const timingKeys = 1 << 63

// cancelled stands for the code of a call whose client has gone.
const cancelled pb.Code = 0

var plausibleRelease = regexp.MustCompile(`^[0-9A-Za-z._+-]{1,32}$`)

// releaseOf returns the SDK's version, fit for a label.
func releaseOf(ctx context.Context) string {
	if release := header(ctx, headerVersion); plausibleRelease.MatchString(release) {
		return release
	}
	return "unknown"
}

// time counts a call that this node's broker has served. Of a relayed one, the leader does.
func (c *call) time(began metrics.Instant, err error) {
	if c.course.Broker == nil || c.course.Broker.Requests() == nil {
		return
	}
	code := codeOf(err)
	if _, ofTransport := status.FromError(err); err != nil && (ofTransport || c.ctx.Err() != nil) {
		code = cancelled
	}
	key := timingKeys | uint64(slices.Index(methods, c.method))<<33 | uint64(code)<<1
	if c.held {
		key |= 1
	}
	name, held := c.method.name, c.held
	c.course.Broker.Requests().Observe(key, time.Duration(metrics.Now()-began), 1, func() metrics.Exchange {
		e := metrics.Exchange{Protocol: metrics.GRPC, Request: snakeCase(name), Response: strings.ToLower(code.String()), Held: held}
		if code == cancelled {
			e.Response = "cancelled"
		}
		return e
	})
}

func snakeCase(name string) string {
	var words []rune
	for i, r := range name {
		if i > 0 && unicode.IsUpper(r) {
			words = append(words, '_')
		}
		words = append(words, unicode.ToLower(r))
	}
	return string(words)
}
