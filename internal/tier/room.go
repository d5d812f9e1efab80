package tier

import (
	"errors"
	"fmt"
	"time"

	"github.com/varvemq/varve/internal/state"
)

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
