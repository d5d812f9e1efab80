package remoting

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"

	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/wire"
)

// bodyBytesMin keeps a small maxMessageSize from refusing heartbeats. The broker checks messages itself.
const bodyBytesMin = 4 << 20

// Port serves the connections of the broker's port. It outlives any one broker.
type Port struct {
	// Audit records admin changes and refusals. Set it before the port is used.
	Audit *audit.Log

	server     *wire.Server
	config     config.Config
	routes     Routes
	advertised wire.Advertised
	stablePort uint16 // 0 without brokerStableAddress
	popBytes   allowance
}

// NewPort may take a moment to resolve the host that clients are told to dial.
func NewPort(cfg config.Config, routes Routes, log *slog.Logger) *Port {
	limits := wire.Limits{BodyBytes: max(cfg.MessageBytesMax, bodyBytesMin), Memory: cfg.Memory}
	p := &Port{server: wire.NewServer(limits, log, nil), config: cfg, routes: routes}
	key, host := "brokerIP1", cfg.AdvertisedHost
	if stableHost, port, err := net.SplitHostPort(cfg.StableAddress); err == nil {
		number, _ := strconv.ParseUint(port, 10, 16) // the settings are checked
		key, host, p.stablePort = "brokerStableAddress", stableHost, uint16(number)
	}
	var err error
	if p.advertised, err = wire.Advertise(host).Resolved(); err != nil {
		log.Warn(key+" does not resolve here: message ids will carry the address that each producer dialled", "error", err)
	}
	return p
}

// Guest describes a connection that a client made to this node. Its Local is the address for message ids.
func (p *Port) Guest(conn net.Conn) wire.Guest {
	g := wire.NewGuest(conn)
	port := g.Local.Port()
	if p.stablePort != 0 {
		port = p.stablePort
	}
	g.Local = netip.AddrPortFrom(p.advertised.IP(g.Local.Addr()), port)
	return g
}

// Serve serves a guest from b, on the terms of wire.Server.Host. standby says that b is a pair's slave without
// its master, whose refusals a new connection would not cure.
func (p *Port) Serve(ctx context.Context, g wire.Guest, b *broker.Broker, standby bool) (intact bool) {
	return p.server.Host(ctx, g, func(conn *wire.Conn) wire.Handler {
		conn.TimeRequests(b.Requests())
		s := &session{
			broker:          b,
			standby:         standby,
			conn:            conn,
			brokerName:      p.config.BrokerName,
			messageBytesMax: p.config.MessageBytesMax,
			bornHost:        g.Client,
			storeHost:       g.Local,
			traceOn:         strconv.FormatBool(p.config.TraceOn),
			routes:          p.routes,
			audit:           p.Audit,
			pops:            pops{portBytes: &p.popBytes, memory: p.config.Memory},
		}
		if s.access.checks = b.Gate().NewSession(g.Client.Addr()); s.access.checks != nil {
			conn.Preview(s.prove)
		}
		s.settler, s.settles.run = b.NewWriter(settleReplier{s}), s.runSettlements
		s.writer, s.tierSettles.run = b.NewWriter(s), s.runTierSettlements
		s.writer.ShareClock()
		s.reads.run, s.lookUps.run = s.runReads, s.runLookUps
		s.control.run = s.runControl
		return s
	})
}
