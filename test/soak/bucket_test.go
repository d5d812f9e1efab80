//go:build linux

package soak

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"sync/atomic"
	"testing"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/test/interop/isolate"
	"github.com/varvemq/varve/test/interop/rig"
	"github.com/varvemq/varve/test/stores"
)

// bucket is SeaweedFS, which the nodes reach only through a proxy that can fail.
type bucket struct {
	tier, archive config.Place // with the server's own address
	proxy         string
	forward       http.Handler
	outage        atomic.Pointer[outage]
}

// outage is a time in which the proxy does something else with each request.
type outage struct {
	serve    func(*outage, http.ResponseWriter, *http.Request)
	forward  http.Handler
	ended    chan struct{}
	requests atomic.Int64
}

func startBucket(t *testing.T) *bucket {
	dir, err := os.MkdirTemp(isolate.WorkDir, "s3-")
	must(t, err)
	server, err := stores.StartS3(context.Background(), dir)
	must(t, err)
	t.Cleanup(server.Stop)
	b := &bucket{tier: server.Place("tier"), archive: server.Place("archive"), forward: &httputil.ReverseProxy{
		// The Host header stays, as it is signed.
		Rewrite:  func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", server.Address },
		ErrorLog: log.New(io.Discard, "", 0), // Killed nodes leave requests half done.
	}}
	listener, err := net.Listen("tcp", rig.SwitchAddress+":0")
	must(t, err)
	proxy := &http.Server{Handler: b}
	go func() { _ = proxy.Serve(listener) }()
	t.Cleanup(func() { proxy.Close() })
	b.proxy = "http://" + listener.Addr().String()
	return b
}

func (b *bucket) tierSettings() []string {
	return []string{"tieredStoreUrl=" + b.tier.URL, "objectStoreEndpoint=" + b.proxy, "objectStoreAccessKey=" + b.tier.AccessKey, "objectStoreSecretKey=" + b.tier.SecretKey}
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if o := b.outage.Load(); o != nil {
		o.requests.Add(1)
		o.serve(o, w, r)
	} else {
		b.forward.ServeHTTP(w, r)
	}
}

func (b *bucket) fail(serve func(*outage, http.ResponseWriter, *http.Request)) (o *outage, end func()) {
	o = &outage{serve: serve, forward: b.forward, ended: make(chan struct{})}
	b.outage.Store(o)
	return o, func() {
		b.outage.Store(nil)
		close(o.ended)
	}
}

func (*outage) refuse(w http.ResponseWriter, _ *http.Request) {
	http.Error(w, "<Error><Code>ServiceUnavailable</Code><Message>out of order</Message></Error>", http.StatusServiceUnavailable)
}

// hang carries a request out when the outage ends, even if its sender has long given up.
func (o *outage) hang(w http.ResponseWriter, r *http.Request) {
	<-o.ended
	detached, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	defer cancel()
	o.forward.ServeHTTP(w, r.WithContext(detached))
}

// loseReply carries a write out, and then breaks the connection. Reads work, so that writes are reached.
func (o *outage) loseReply(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		o.requests.Add(-1)
		o.forward.ServeHTTP(w, r)
		return
	}
	o.forward.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
