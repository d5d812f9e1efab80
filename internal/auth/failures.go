package auth

import (
	"net/netip"
	"time"
)

const (
	guessersMax       = 20_000
	ipv6NetworkLength = 64 // one machine often has that many addresses
)

// Network returns the address under which a client's failures are counted.
func Network(from netip.Addr) netip.Addr {
	if from.Is6() {
		return netip.PrefixFrom(from, ipv6NetworkLength).Masked().Addr()
	}
	return from
}

// Failures counts wrong passwords in bounded memory, as the time when all of a guesser's will be forgiven.
// Its zero value is empty, and its owner locks it.
type Failures[Guesser comparable] map[Guesser]time.Time

// Owed returns how long it is until a guesser is forgiven.
func (f *Failures[Guesser]) Owed(who Guesser, now time.Time) time.Duration {
	return max(0, (*f)[who].Sub(now))
}

// Add counts a failure that takes pause to forgive.
func (f *Failures[Guesser]) Add(who Guesser, now time.Time, pause time.Duration) {
	if *f == nil {
		*f = Failures[Guesser]{}
	}
	if (*f)[who] = now.Add(f.Owed(who, now) + pause); len(*f) > guessersMax {
		f.forget(now)
	}
}

// forget drops those that are forgiven, and then any others, down to half.
func (f *Failures[Guesser]) forget(now time.Time) {
	for _, regardless := range []bool{false, true} {
		for who, at := range *f {
			if at.Before(now) || regardless && len(*f) > guessersMax/2 {
				delete(*f, who)
			}
		}
	}
}
