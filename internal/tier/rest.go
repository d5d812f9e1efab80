package tier

import (
	"errors"
	"fmt"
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

// HotBytes returns how much of the log its hot messages keep.
func (m *Mover) HotBytes() int64 {
	if h := m.State.OldestHot(); h.Some {
		return int64(m.Log.End().Pos - h.Pos)
	}
	return 0
}

func (m *Mover) sealsEarly() bool { return m.Space.SealsEarly(m.HotBytes) }

// ErrNoRoom refuses a cold object that would take the second half of the disk's reserve.
var ErrNoRoom = errors.New("no room in the cold layer")

// crampedPatience is how long an object that did not fit is taken to be the next one too.
const crampedPatience = 30 * time.Second

// cramped is the last cold object that did not fit.
type cramped struct {
	bytes int64
	at    time.Time
}

// checkRoom is for an object that is made. With 0 bytes it is for one yet to be made, and saves making it in vain.
func (m *Mover) checkRoom(bytes int64) error {
	dir, room := m.Space.ColdRoom()
	last := m.cramped.Load()
	recent := last != nil && m.Now().Sub(last.at).Abs() < crampedPatience
	made := bytes > 0
	if !made && recent {
		bytes = last.bytes
	}
	if room >= max(bytes, 1) {
		return nil
	}
	err := fmt.Errorf("%w: the disk of %s has %d bytes left for it", ErrNoRoom, dir, room)
	if !recent {
		m.Logger.Warn("sealing and merging wait for space", "error", err)
	}
	if made || !recent {
		m.cramped.Store(&cramped{bytes, m.Now()})
	}
	return err
}

// awaitRoom makes a lack of room no failure, since the steps that free space must not slow down for it.
func (m *Mover) awaitRoom(err error) error {
	if errors.Is(err, ErrNoRoom) {
		m.fallsDue(state.Cold, m.Now())
		return nil
	}
	return err
}
