package rig

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
)

// A backend that refuses a connection is passed over at once, and one that fails its checks loses its clients.
// The time-outs are above the clients' 30 s between heartbeats.
const balancerDefaults = `global
	maxconn 1000
	nbthread 1
defaults
	mode tcp
	timeout connect 1s
	timeout client 5m
	timeout server 5m
	retries 3
	option redispatch 1
	default-server check inter 500ms fall 2 rise 1 on-marked-down shutdown-sessions
`

// AddBalancer gives a group that has not started a stable address: HAProxy, on a host of its own, with TCP checks.
func (g *Group) AddBalancer() {
	g.t.Helper()
	h := newHost(g.t)
	var settings strings.Builder
	settings.WriteString(balancerDefaults)
	for service, port := range map[string]string{"broker": BrokerPort, "names": NamePort, "grpc": GRPCPort} {
		fmt.Fprintf(&settings, "listen %s\n\tbind %s\n", service, h.IP+port)
		for _, n := range g.Nodes {
			fmt.Fprintf(&settings, "\tserver %s %s\n", n, n.IP+port)
		}
	}
	path := filepath.Join(g.Dir, "haproxy.cfg")
	Must(g.t, os.WriteFile(path, []byte(settings.String()), 0o644))
	log, err := os.Create(filepath.Join(g.Dir, "haproxy.log"))
	Must(g.t, err)
	defer log.Close()
	haproxy := h.command("haproxy", "-db", "-f", path)
	haproxy.Stderr = log
	Must(g.t, haproxy.Start())
	g.t.Cleanup(func() {
		Must(g.t, haproxy.Process.Kill())
		_ = haproxy.Wait() // It reports the kill.
	})

	g.Stable, g.Names = h.IP+BrokerPort, h.IP+NamePort
	g.Set("brokerStableAddress=" + g.Stable)
	Eventually(g.t, func() error {
		conn, err := net.Dial("tcp", g.Stable)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}
