package metrics

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// The values of protocol_type.
const (
	Remoting = "remoting"
	GRPC     = "grpc"
)

// Exchange is a kind of request, with one of its answers.
type Exchange struct {
	Protocol, Request, Response string
	Held, Oneway                bool
}

// Timing is the nanoseconds that the requests of one Exchange took.
type Timing struct {
	Exchange
	*Histogram
}

// Requests times requests. Its zero value is empty. Callers make their keys from fixed tables, which bounds its size.
type Requests struct {
	adding  sync.Mutex
	timings atomic.Pointer[map[uint64]Timing] // never changed, so that counting takes no lock
}

// Observe counts requests that took equally long. describe is called the first time that a key is seen; no two exchanges may share one.
func (r *Requests) Observe(key uint64, took time.Duration, count int64, describe func() Exchange) {
	timing, found := r.all()[key]
	if !found {
		timing = r.add(key, describe())
	}
	timing.ObserveTimes(int64(took), count)
}

func (r *Requests) all() map[uint64]Timing {
	if all := r.timings.Load(); all != nil {
		return *all
	}
	return nil
}

func (r *Requests) add(key uint64, e Exchange) Timing {
	r.adding.Lock()
	defer r.adding.Unlock()
	grown := map[uint64]Timing{key: {e, NewHistogram(requestBounds)}}
	maps.Copy(grown, r.all())
	r.timings.Store(&grown)
	return grown[key]
}

// Timings returns every exchange that has been seen, in no order.
func (r *Requests) Timings() []Timing { return slices.Collect(maps.Values(r.all())) }
