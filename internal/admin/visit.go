package admin

import (
	"net/http"
	"net/netip"

	"github.com/varvemq/varve/internal/auth"
)

// visit is one request's caller, and the writer of its answer.
type visit struct {
	http.ResponseWriter
	r      *http.Request
	route  string // its method and pattern
	row    auth.Permission
	client netip.AddrPort
	user   string
	caller *auth.Principal // nil while authentication is off
	trail
}

func newVisit(w http.ResponseWriter, r *http.Request, pattern string) *visit {
	method, address := r.Method, r.RemoteAddr
	if method == http.MethodHead {
		method = http.MethodGet
	}
	if originOf(r).Peer {
		address = r.Header.Get(clientHeader)
	}
	v := &visit{ResponseWriter: w, r: r, route: method + " " + pattern}
	client, _ := netip.ParseAddrPort(address) // without one, no rule for an address matches
	v.row, v.client = auth.Routes[v.route], netip.AddrPortFrom(client.Addr().Unmap().WithZone(""), client.Port())
	return v
}

// Unwrap is for http.ResponseController.
func (v *visit) Unwrap() http.ResponseWriter { return v.ResponseWriter }

// authorize goes by the caller's rights as they are now.
func (v *visit) authorize() error { return v.caller.Authorize(v.row, v.r.PathValue) }

func (c *call) visit() *visit { return c.w.(*visit) }

// introduce tells the leader who has made a request. The password goes too, so that a follower's old copy of the
// users lets nobody do anything; the peers' connections carry the passwords anyway, in the log.
func (v *visit) introduce(to http.Header) {
	to.Set(clientHeader, v.client.String())
	if given := v.r.Header.Get("Authorization"); given != "" { // other groups may want it, though this one is open
		to.Set("Authorization", given)
	}
}
