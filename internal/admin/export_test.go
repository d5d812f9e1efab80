package admin

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"
)

// Routes names every route under apiRoot, as "METHOD /path".
func Routes() []string {
	all := []string{"POST /backup", "POST /tier/verify"}
	for path, m := range routes {
		for method := range m {
			all = append(all, method+" "+path)
		}
	}
	return all
}

// LoginLimits is loginLimits.
type LoginLimits = loginLimits

// Try is try.
func (l *loginLimits) Try(from, name string, now time.Time, right bool) time.Duration {
	return l.try(netip.MustParseAddr(from), name, now, func() bool { return right })
}

// Guessers counts those that are remembered.
func (l *loginLimits) Guessers() int { return len(l.failures) }

// DialWith has the client use another network.
func (c *Client) DialWith(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	c.http.Transport = &http.Transport{DialContext: dial}
}
