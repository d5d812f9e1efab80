//go:build linux

package soak

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	"github.com/varvemq/varve/test/interop/driver"
	"github.com/varvemq/varve/test/interop/official"
	"github.com/varvemq/varve/test/interop/rig"
)

// library is an official client, in a driver process of its own.
type library struct {
	name      string
	command   official.Command
	grpc      bool
	copiesMax int // Only the Python SDK cannot be kept from repeating a send.
	process   atomic.Pointer[driver.Process]
	clients   []*client
}

var (
	goClient = &library{name: "go", command: official.Go, copiesMax: 1}
	java4    = &library{name: "java4", command: official.Java4, copiesMax: 1}
	java5    = &library{name: "java5", command: official.Java5, copiesMax: 1}
	javaSDK  = &library{name: "java-sdk", command: official.JavaSDK, grpc: true, copiesMax: 1}
	python   = &library{name: "python-sdk", command: official.Python, grpc: true, copiesMax: 3}
	nodeJS   = &library{name: "node-sdk", command: official.Node, grpc: true, copiesMax: 1}

	libraries = []*library{goClient, java4, java5, javaSDK, python, nodeJS}
)

func (s *site) startDrivers() {
	for _, l := range libraries {
		l.process.Store(s.startDriver(l))
		s.t.Cleanup(func() { s.stopDriver(l, l.process.Load()) })
	}
}

// startDriver has each library that can verify the broker's certificate do so.
func (s *site) startDriver(l *library) *driver.Process {
	authority := s.file("ca.pem")
	process, err := l.command.Start(l.name, "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="+authority,
		"JAVA_TOOL_OPTIONS=-Dtls.enable=true -Dtls.test.mode.enable=false -Dtls.client.authServer=true -Dtls.client.trustCertPath="+authority)
	must(s.t, err)
	return process
}

func (s *site) stopDriver(l *library, process *driver.Process) {
	if err := process.Stop(rig.Patience); err != nil {
		s.t.Errorf("the %s driver: %v", l.name, err)
	}
}

// replaceNodeJS moves that SDK's clients to a new process, and ends the old one in the middle of its calls. Under TLS
// the SDK opens a connection each time it renews a route, and keeps it for half an hour, which would pass for a leak here.
func (s *site) replaceNodeJS() {
	process := s.startDriver(nodeJS)
	for _, c := range nodeJS.clients {
		s.openIn(process, c)
	}
	s.stopDriver(nodeJS, nodeJS.process.Swap(process))
}

// client is a producer or consumer inside a driver.
type client struct {
	*library
	handle  string
	options driver.Options
}

// open starts a client behind the load balancer. All use TLS but the Go library's consumers of orders, which keep
// the way that plain connections are answered in the run.
func (s *site) open(l *library, options driver.Options) *client {
	s.t.Helper()
	options.NameServer, options.Broker, options.SendOnce = s.Names, s.grpc, true
	options.TLS = l != goClient || options.Topic != orders || options.Kind != "push"
	options.User, options.Password = cmp.Or(options.User, application), password
	options.Filter, options.From = cmp.Or(options.Filter, "*"), driver.FromFirst
	c := &client{library: l, handle: fmt.Sprint(options.Kind, len(l.clients)), options: options}
	c.options.Group = cmp.Or(options.Group, l.name+"-"+c.handle)
	l.clients = append(l.clients, c)
	s.openIn(l.process.Load(), c)
	return c
}

func (s *site) openIn(process *driver.Process, c *client) {
	s.t.Helper()
	eventually(s.t, func() error { return c.callIn(process, "open", c.options, nil) })
}

func (c *client) call(op string, args, result any) error {
	return c.callIn(c.process.Load(), op, args, result)
}

func (c *client) callIn(process *driver.Process, op string, args, result any) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*rig.Patience)
	defer cancel()
	if err := process.Call(ctx, c.handle, op, args, result); err != nil {
		return fmt.Errorf("%s %s: %w", c.name, op, err)
	}
	return nil
}
