package admin

import (
	"fmt"
	"net/http"
	"time"

	"github.com/varvemq/varve/internal/auth"
)

const (
	readyPath = "/readyz"
	// clientHeader tells the leader where a request that is passed on has come from. It counts only from a peer.
	clientHeader = "Varve-Client"
)

// router holds every route to the table of permissions, so that none can be added without.
type router struct {
	handler *handler
	mux     *http.ServeMux
	guard   guard
	logins  loginLimits
}

func (h *handler) newRouter() *router {
	r := &router{handler: h, mux: http.NewServeMux(), guard: newGuard(&h.info.Config)}
	r.mux.HandleFunc("/", noRoute)
	return r
}

func noRoute(w http.ResponseWriter, r *http.Request) {
	writeError(w, errorf(http.StatusNotFound, "no route %.256q: try %s/status", r.URL.Path, apiRoot))
}

// ServeHTTP implements http.Handler.
func (o *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := o.guard.check(r); err != nil {
		newVisit(w, r, "").refuse(o.handler.info.Audit, err)
	} else {
		o.mux.ServeHTTP(w, r)
	}
}

// Handle adds a route. Its pattern has no method.
func (o *router) Handle(pattern string, next http.Handler) {
	o.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := newVisit(w, r, pattern)
		if err := o.admit(v); err != nil {
			v.refuse(o.handler.info.Audit, err)
			return
		}
		defer v.record(o.handler.info.Audit)
		next.ServeHTTP(v, r)
	})
}

// admit goes by this node's own copy of the users, so it needs no leader. A leader judges again what is passed to it.
func (o *router) admit(v *visit) (err error) {
	c := &o.handler.info.Config
	if v.row.Who == auth.Anybody || !c.Auth.On() {
		return nil
	}
	name, password, given := v.r.BasicAuth()
	if !given {
		return errNoCredentials
	}
	var gate *auth.Gate
	if b := o.handler.node.View().Broker; b == nil {
		gate = auth.NewGate(c.Auth, c.ClusterName, nil)
	} else {
		gate = b.Gate()
	}
	v.user = gate.Known(name)
	wait := o.logins.try(v.client.Addr(), name, time.Now(), func() bool {
		v.caller, err = gate.Login(auth.Credentials{Name: name, Password: auth.Secret(password)}, v.client.Addr())
		return err == nil
	})
	if wait > 0 {
		seconds := int(wait/time.Second) + 1
		v.Header().Set("Retry-After", fmt.Sprint(seconds))
		return errorf(http.StatusTooManyRequests, "too many log-ins have failed from %s: try again in %d s", v.client.Addr(), seconds)
	} else if err != nil {
		return err
	}
	return v.authorize()
}

var errNoCredentials = fmt.Errorf("%w: the admin port needs a user and its password, as HTTP Basic", auth.ErrUnauthenticated)
