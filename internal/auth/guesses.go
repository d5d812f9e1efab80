package auth

import (
	"fmt"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// An address may sign wrongly so often for one name, and then once in each pause.
	guessesMax, guessPause = 100, 50 * time.Millisecond
	// guessWaitMax bounds the wait for a turn, well inside the clients' time-out of 3 s.
	guessWaitMax = time.Second
)

var guessSeed = maphash.MakeSeed()

// guesses slows down whoever tries passwords on the client ports. It makes them queue and does not shut them out, so
// that a client with an old password leaves room for its neighbours that have the new one. Its zero value is ready.
type guesses struct {
	mu       sync.Mutex
	failures Failures[guesser]
}

type guesser struct {
	address netip.Addr
	name    uint8 // a hash, or one address could have its count forgotten by trying many names
}

// turn returns how long a verdict is to be withheld, or false if it is not to be given at all. A right signature
// waits as a wrong one does, since a quick answer would tell them apart.
func (g *guesses) turn(from netip.Addr, name []byte, right bool, now time.Time) (wait time.Duration, ok bool) {
	who := guesser{Network(from), uint8(maphash.Bytes(guessSeed, name))}
	g.mu.Lock()
	defer g.mu.Unlock()
	if wait = max(0, g.failures.Owed(who, now)-(guessesMax-1)*guessPause); wait > guessWaitMax {
		return 0, false
	} else if !right {
		g.failures.Add(who, now, guessPause)
	}
	return wait, true
}

// verdict answers the claimed user's signature. A connection that has proved the password has nothing left to guess.
func (s *Session) verdict(name []byte, right bool) (*Principal, error) {
	if !right || !s.proved {
		wait, ok := s.gate.guesses.turn(s.claimed.from, name, right, time.Now())
		if !ok {
			return nil, fmt.Errorf("%w: too many wrong passwords have come from %s: try again", ErrUnauthenticated, s.claimed.from)
		}
		time.Sleep(wait)
	}
	if !right {
		return nil, errWrong
	}
	s.proved = true
	return s.claimed.enabled()
}
