package remoting

import (
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/internal/wire"
)

// A consumer that is catching up from memory spends a fifth of its time waiting for the read loop to wake the read
// lane. So the read loop runs its pulls itself, for as long as that is unlikely to keep another request waiting.
const (
	// catchUpPulls is how many pulls must have come with no other request between them.
	catchUpPulls = 64
	// The lane's last run must have found catchUpBytes, within catchUpTime.
	catchUpBytes = 16 << 10
	catchUpTime  = 2 * time.Millisecond
	// catchUpJobsMax bounds what a request waits for if the disk is needed after all.
	catchUpJobsMax = 16
)

// catchUp tells whether a connection is catching up.
type catchUp struct {
	pulls int         // in a row; only the read loop touches it
	brisk atomic.Bool // how the read lane's last run went
}

// ran notes a run of the read lane.
func (c *catchUp) ran(found int, took time.Duration) {
	c.brisk.Store(found >= catchUpBytes && took < catchUpTime)
}

// goesOnWith counts a request, and reports whether it is one more pull of a consumer that is catching up.
func (c *catchUp) goesOnWith(code int32) bool {
	if code != wire.CodePull && code != wire.CodeLitePull {
		c.pulls = 0
		return false
	}
	c.pulls = min(c.pulls+1, catchUpPulls)
	return c.pulls == catchUpPulls && c.brisk.Load()
}
