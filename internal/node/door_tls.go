package node

import (
	"errors"
	"net"

	"github.com/varvemq/varve/internal/certs"
	"github.com/varvemq/varve/internal/wire"
)

// secured has a client shake hands, if it will, before it is served. Its TLS thus ends at this node, and lasts from
// course to course; what is passed to a leader has the peers' own.
func (d *door) secured(port certs.Port, serve func(wire.Guest)) func(wire.Guest) {
	return func(g wire.Guest) {
		conn, err := d.node.certs.Accept(d.admitting, g.Conn, port)
		if err == nil {
			g.Conn = conn
			serve(g)
		} else if errors.Is(err, certs.ErrRefused) {
			d.warnRefused(g.Conn.RemoteAddr(), err)
		}
	}
}

func (d *door) warnRefused(client net.Addr, reason error) {
	d.warnings.Warn("turned a connection away", "client", client.String(), "reason", reason)
}
