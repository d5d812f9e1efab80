package metrics

import (
	"slices"
	"sync/atomic"
	"time"
)

// Bounds are the upper bounds of a histogram's buckets, in rising order. One more bucket takes the rest.
type Bounds []int64

func durations(all ...time.Duration) (nanoseconds Bounds) {
	for _, d := range all {
		nanoseconds = append(nanoseconds, int64(d))
	}
	return nanoseconds
}

const µs, ms, sec, minute, hour = time.Microsecond, time.Millisecond, time.Second, time.Minute, time.Hour

// LatencyBounds are for sends and syncs, in nanoseconds.
var LatencyBounds = durations(50*µs, 100*µs, 250*µs, 500*µs, ms, 2500*µs, 5*ms, 10*ms, 25*ms, 50*ms, 100*ms, 250*ms, 500*ms, sec, 2500*ms, 5*sec, 10*sec)

// These are RocketMQ's, because dashboards name them.
var (
	sizeBounds     = Bounds{1 << 10, 4 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20}
	requestBounds  = durations(ms, 3*ms, 5*ms, 7*ms, 10*ms, 100*ms, sec, 2*sec, 3*sec)
	creationBounds = durations(10*ms, 100*ms, sec, 3*sec, 5*sec)
	// In milliseconds, since a sum of days would soon overflow in nanoseconds.
	finishBounds = Bounds{5e3, 60e3, 600e3, 3600e3, 43200e3, 86400e3}
	delayBounds  = Bounds{60e3, 600e3, 3600e3, 43200e3, 86400e3, 259200e3}
)

// Histogram counts values by their size. It is safe for concurrent use.
type Histogram struct {
	bounds  Bounds
	buckets []atomic.Int64
	sum     atomic.Int64
}

// NewHistogram returns an empty histogram.
func NewHistogram(bounds Bounds) *Histogram {
	return &Histogram{bounds: bounds, buckets: make([]atomic.Int64, len(bounds)+1)}
}

// Observe counts a value. One below 0, as after a step of the clock, counts as 0.
func (h *Histogram) Observe(value int64) { h.ObserveTimes(value, 1) }

// ObserveTimes counts a value several times over.
func (h *Histogram) ObserveTimes(value, times int64) {
	bucket := 0
	for bucket < len(h.bounds) && value > h.bounds[bucket] {
		bucket++
	}
	h.buckets[bucket].Add(times)
	h.sum.Add(max(value, 0) * times)
}

// Read returns what has been counted.
func (h *Histogram) Read() Distribution {
	d := Distribution{Bounds: h.bounds, Buckets: make([]int64, len(h.buckets)), Sum: h.sum.Load()}
	for i := range h.buckets {
		d.Buckets[i] = h.buckets[i].Load()
		d.Count += d.Buckets[i]
	}
	return d
}

// Distribution is a histogram at one time. Each value is in one bucket only.
type Distribution struct {
	Bounds     Bounds
	Buckets    []int64
	Count, Sum int64
}

// Since returns what was counted after an earlier reading, which may be the zero value.
func (d Distribution) Since(earlier Distribution) Distribution {
	d.Buckets, d.Count, d.Sum = slices.Clone(d.Buckets), d.Count-earlier.Count, d.Sum-earlier.Sum
	for i, count := range earlier.Buckets {
		d.Buckets[i] -= count
	}
	return d
}

// Quantile estimates as Prometheus does: values are spread evenly in a bucket, and none exceeds the last bound.
// It is 0 if nothing was counted.
func (d Distribution) Quantile(q float64) int64 {
	rank, lower := q*float64(d.Count), int64(0)
	for i := 0; i < len(d.Bounds) && d.Count > 0; i++ {
		if count := float64(d.Buckets[i]); count > 0 && rank <= count {
			return lower + int64(float64(d.Bounds[i]-lower)*rank/count)
		}
		rank, lower = rank-float64(d.Buckets[i]), d.Bounds[i]
	}
	return lower
}
