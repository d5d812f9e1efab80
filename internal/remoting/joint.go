package remoting

import (
	"slices"
	"sync"

	"github.com/varvemq/varve/internal/broker"
)

// joint is a broker.Replier that makes one outcome of several: the first refusal, or else the last receipt
// that tells of a message.
type joint struct {
	session *session
	done    func(broker.Receipt, error)

	mu      sync.Mutex
	due     int
	receipt broker.Receipt
	err     error
}

// Reply implements broker.Replier.
func (j *joint) Reply(_ uint64, r broker.Receipt, err error) {
	j.mu.Lock()
	if r.Count > 0 {
		j.receipt, j.receipt.UniqueKey = r, slices.Clone(r.UniqueKey)
	}
	if j.err == nil {
		j.err = err
	}
	j.due--
	last := j.due == 0
	j.mu.Unlock()
	if last {
		j.done(j.receipt, j.err)
	}
}

// Flush implements broker.Replier.
func (j *joint) Flush() { j.session.Flush() }
