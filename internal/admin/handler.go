// Package admin serves /readyz, /metrics, the console and the JSON API under /api/v1/, and holds the API's Go client.
package admin

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/admin/console"
	"github.com/varvemq/varve/internal/audit"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/tier"
)

const (
	apiRoot = "/api/v1"

	requestsMax = 128 // open at once, long polls included; below the port's connections, so that probes get in
	workersMax  = 16  // of those, how many may hold a body in memory; the rest wait their turn
)

// Info is what the node knows about itself and the broker does not.
type Info struct {
	Config      config.Config
	NameService string // host:port
	Broker      string // host:port
	GRPC        string // host:port
	Started     time.Time
	Audit       *audit.Log
	// ReadAudit also asks the other nodes, and names those that have not answered.
	ReadAudit func(context.Context, audit.Query) (found audit.Found, missing []string)
}

type handler struct {
	node      Node
	info      Info
	storeHost netip.AddrPort
	requests  chan struct{}
	workers   chan struct{}
	settings  sync.Mutex // makes the read, change and write of a topic or group one step
	takeover  sync.Mutex // makes the check of a confirmation and the takeover one step
	backingUp sync.Mutex
	verifying sync.Mutex
	scraper   scraper
}

// server answers one request, from the broker that the node had when it began.
type server struct {
	*handler
	broker *broker.Broker // nil only for an endpoint that any node answers
	mover  *tier.Mover    // likewise
	view   View
}

// NewHandler returns the handler of the admin port, and of the requests that other nodes pass on. It sets its own
// deadlines for bodies, and holds a read for up to a minute, so its server needs only header and idle time-outs.
func NewHandler(node Node, info Info) http.Handler {
	h := &handler{
		node:      node,
		info:      info,
		storeHost: hostOf(info.Broker),
		requests:  make(chan struct{}, requestsMax),
		workers:   make(chan struct{}, workersMax),
		scraper:   newScraper(&info.Config),
	}
	mux := h.newRouter()
	for path, m := range routes {
		bodyBytesMax := int64(requestBytesMax)
		if path == sendPath { // twice the largest message is room for its base64, or for text with the usual escapes
			bodyBytesMax += 2 * int64(info.Config.MessageBytesMax)
		}
		mux.Handle(apiRoot+path, m.handler(func(c *call, e endpoint) error { return h.serve(c, e, bodyBytesMax) }))
	}
	mux.Handle(apiRoot+"/backup", methods{"POST": {}}.handler(h.backup))
	mux.Handle(apiRoot+"/tier/verify", methods{"POST": {}}.handler(h.verify))
	// A probe or a scrape takes no turn: a busy API must not make the node look dead.
	mux.Handle(readyPath, methods{"GET": {anyNode, (*server).ready}}.handler(h.route))
	mux.Handle("/metrics", methods{"GET": {}}.handler(h.metrics))
	mux.Handle("/{$}", console.Handler(noRoute))
	mux.Handle(console.Prefix, console.Handler(noRoute))
	return mux
}

// handler picks a request's endpoint. If serve returns an error, it has not answered.
func (m methods) handler(serve func(*call, endpoint) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		method := r.Method
		if method == http.MethodHead {
			method = http.MethodGet
		}
		e, ok := m[method]
		if !ok {
			allowed := strings.Join(slices.Sorted(maps.Keys(m)), ", ")
			w.Header().Set("Allow", allowed)
			writeError(w, errorf(http.StatusMethodNotAllowed, "this route takes %s, not %.16s", allowed, method))
		} else if err := serve(&call{w: w, r: r}, e); err != nil {
			writeError(w, err)
		}
	}
}

// serve holds a request to the limits.
func (h *handler) serve(c *call, e endpoint, bodyBytesMax int64) error {
	select {
	case h.requests <- struct{}{}:
		defer func() { <-h.requests }()
	default:
		return errorf(http.StatusTooManyRequests, "%d admin requests are open already: try again", requestsMax)
	}
	c.workers = h.workers
	if err := c.takeTurn(); err != nil {
		return err
	}
	defer c.yieldTurn()
	if err := c.readBody(bodyBytesMax); err != nil {
		return err
	}
	return h.route(c, e)
}

func (h *handler) answer(c *call, e endpoint, view View) error {
	c.status = http.StatusOK
	answer, err := e.handle(&server{handler: h, broker: view.Broker, mover: view.Mover, view: view}, c)
	if _, written := answer.(answered); err == nil && !written {
		writeJSON(c.w, c.status, answer)
	}
	return err
}
