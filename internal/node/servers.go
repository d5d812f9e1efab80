package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/varvemq/varve/internal/certs"
)

const (
	adminConnectionsMax = 256
	adminHeaderBytesMax = 128 << 10
	// storeDescriptors are kept from clients, so that a crowd of them cannot keep the store from opening a file.
	storeDescriptors = 384
)

// ListenFunc opens a port, given as host:port.
type ListenFunc func(address string) (net.Listener, error)

func listenTCP(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// Addresses says where a node listens, each as host:port.
type Addresses struct {
	NameService string `json:"nameService"`
	Broker      string `json:"broker"`
	Admin       string `json:"admin"`
	GRPC        string `json:"grpc"`
	Metrics     string `json:"metrics,omitempty"` // only with metricsExporterType=PROM
}

type server interface {
	Serve(net.Listener) error
	Shutdown(context.Context) error
}

// startServers opens the ports, and writes the numbers of the clients' four back into the settings.
func (r *running) startServers() error {
	o := r.options
	c := &o.Config
	if err := c.CheckAdminPort(); err != nil {
		return err
	}
	ports := []struct {
		key, host string
		number    *int
		address   *string
	}{
		{"namesrvListenPort", c.BindAddress, &c.NameServicePort, &r.addresses.NameService},
		{"listenPort", c.BindAddress, &c.BrokerPort, &r.addresses.Broker},
		{"adminListenPort", c.AdminBindAddress, &c.AdminPort, &r.addresses.Admin},
		{"grpcServerPort", c.BindAddress, &c.GRPCPort, &r.addresses.GRPC},
	}
	var listeners []net.Listener
	for _, port := range ports {
		listener, err := o.Listen(net.JoinHostPort(port.host, strconv.Itoa(*port.number)))
		if errors.Is(err, syscall.EADDRINUSE) {
			err = fmt.Errorf("%w; choose another with --%s=PORT, or a free one with 0", err, port.key)
		}
		if err != nil {
			return errors.Join(fmt.Errorf("%s: %w", port.key, err), closeAll(listeners))
		}
		if tcp, ok := listener.Addr().(*net.TCPAddr); ok {
			*port.number = tcp.Port
		}
		*port.address = net.JoinHostPort(port.host, strconv.Itoa(*port.number))
		listeners = append(listeners, listener)
	}
	scrapes, err := r.listenForScrapes()
	if err != nil {
		return errors.Join(err, closeAll(listeners))
	} else if scrapes != nil {
		listeners = append(listeners, scrapes)
	}
	_, peerAddress := r.member.Self()
	c.ConnectionsMax = affordableConnections(c.ConnectionsMax, peerAddress != "", o.Logger)

	r.routes = newRoutes(r)
	r.door = newDoor(r, r.routes.ReadableQueues)
	r.grpcDoor = newGRPCDoor(r.door, r.routes)
	listeners[0] = r.certs.Listener(listeners[0], certs.Classic, r.door.warnRefused)
	listeners[2] = r.certs.Listener(netutil.LimitListener(listeners[2], adminConnectionsMax), certs.Web, r.door.warnRefused)
	r.advertise(peerAddress)
	if err := r.openPeerPort(peerAddress); err != nil {
		return errors.Join(err, closeAll(listeners))
	}
	web := &http.Server{ // the handler sets deadlines of its own, because it holds long polls
		Handler: r.adminHandler(), MaxHeaderBytes: adminHeaderBytesMax, BaseContext: r.adminBaseContext, ConnContext: r.adminContext,
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(o.Logger.Handler(), slog.LevelWarn),
	}
	r.routes.start(r)
	r.servers = []server{r.routes, r.door, web, r.grpcDoor}
	for i, server := range r.servers {
		go r.serve(ports[i].key, server, listeners[i])
	}
	if scrapes != nil {
		r.serveScrapes(scrapes, web)
	}
	go r.serve("the peer port", web, netutil.LimitListener(r.peerPort.admin, adminConnectionsMax))
	return nil
}

func (r *running) serve(name string, s server, l net.Listener) {
	if err := s.Serve(l); err != nil && !errors.Is(err, http.ErrServerClosed) {
		r.fail(fmt.Errorf("%s: %w", name, err))
	}
}

func closeAll(listeners []net.Listener) (err error) {
	for _, l := range listeners {
		err = errors.Join(err, l.Close())
	}
	return err
}

// affordableConnections lowers the limit of each client port to what the process's descriptors allow.
func affordableConnections(wanted int, inGroup bool, logger *slog.Logger) int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return wanted
	}
	spare, perClient := int(min(limit.Cur, 1<<30))-storeDescriptors-adminConnectionsMax, 2
	if inGroup { // a follower has a second connection for each one that it passes on
		spare, perClient = spare-adminConnectionsMax, 3
	}
	affordable := max(1, spare/perClient)
	if affordable < wanted {
		logger.Info("maxConnections is lowered to fit the limit on open files", "maxConnections", affordable, "openFiles", limit.Cur)
	}
	return min(wanted, affordable)
}

// stopServers answers every request already read, and closes every connection.
func (r *running) stopServers() {
	ctx, cancel := context.WithTimeout(context.Background(), drainPatience)
	defer cancel()
	if store := r.member.heldStore(); store != nil {
		store.Broker.Drain()
	}
	var stopping sync.WaitGroup
	for _, server := range r.servers {
		stopping.Go(func() {
			if err := server.Shutdown(ctx); err != nil {
				r.options.Logger.Warn("closing connections that did not finish in time", "error", err)
				if web, ok := server.(*http.Server); ok {
					_ = web.Close() // its listener is closed already, which is the only error
				}
			}
		})
	}
	stopping.Wait()
}
