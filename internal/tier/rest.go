package tier

import (
	"time"

	"github.com/varvemq/varve/internal/state"
)

// restMax bounds a rest, so that what no change announces is still seen.
const restMax = time.Minute

// circumstances is all that a layer's next step depends on, but the time.
type circumstances struct {
	changes, horizon               uint64
	leads, sealsEarly, coldPressed bool
}

// rest spares an idle broker the scans of every queue and object: a step that found nothing to do is not taken again
// until the circumstances change or something falls due.
type rest struct {
	circumstances
	from, until time.Time
}

func (m *Mover) unlessResting(l state.Layer, horizon uint64, step func() (more bool, err error)) (more bool, err error) {
	r, now := &m.rests[l], m.Now()
	c := circumstances{m.State.Updates(), horizon, m.Broker.Serving(), m.sealsEarly(), m.Space.ColdPressed()}
	if c == r.circumstances && !now.Before(r.from) && now.Before(r.until) {
		return false, nil
	}
	*r = rest{c, now, now.Add(restMax)}
	if more, err = step(); more || err != nil {
		r.until = now
	}
	return more, err
}

// fallsDue ends a layer's rest by some time.
func (m *Mover) fallsDue(l state.Layer, at time.Time) {
	if at.Before(m.rests[l].until) {
		m.rests[l].until = at
	}
}
