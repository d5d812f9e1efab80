package broker

import (
	"fmt"

	"github.com/varvemq/varve/internal/auth"
)

// Add counts leases that stand for those of other holders.
func (h *Holdings) Add(leases int64) { h.count.Add(leases) }

// AddBacklog counts bytes that stand for writes which the disk has yet to take.
func (b *Broker) AddBacklog(bytes int) {
	b.seq.mu.Lock()
	defer b.seq.mu.Unlock()
	b.seq.backlogBytes += bytes
}

// CreateUsers makes many in one entry of the log.
func (b *Broker) CreateUsers(count int) error {
	return b.decideUsers(func(d decision) (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = d.putUser(auth.User{Name: fmt.Sprint("u", i), Password: "p"})
		}
		return err
	})
}
