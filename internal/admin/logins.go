package admin

import (
	"net/netip"
	"sync"
	"time"

	"github.com/varvemq/varve/internal/auth"
)

const (
	// An address may fail so often for one name, and so often in all; then once in each pause.
	nameFailuresMax, namePause       = 10, 6 * time.Second
	addressFailuresMax, addressPause = 100, time.Second

	guessedBytesMax = 128
)

// loginLimits slows down whoever guesses passwords. It counts by address, so that nobody can lock a user out from
// elsewhere. Its zero value is ready.
type loginLimits struct {
	mu       sync.Mutex
	failures auth.Failures[guesser]
}

type guesser struct {
	address netip.Addr
	name    string
	anyName bool
}

// try runs login unless the client must wait, and returns for how long. It holds a lock, or many guesses at once would all pass.
func (l *loginLimits) try(from netip.Addr, name string, now time.Time, login func() bool) (wait time.Duration) {
	from = auth.Network(from)
	one := guesser{address: from, name: string([]byte(name[:min(len(name), guessedBytesMax)]))} // a copy, which pins no header
	all := guesser{address: from, anyName: true}
	l.mu.Lock()
	defer l.mu.Unlock()
	owed := func(g guesser) time.Duration { return l.failures.Owed(g, now) }
	if wait = max(owed(one)-(nameFailuresMax-1)*namePause, owed(all)-(addressFailuresMax-1)*addressPause); wait > 0 || login() {
		return max(0, wait)
	}
	l.failures.Add(one, now, namePause)
	l.failures.Add(all, now, addressPause)
	return 0
}
