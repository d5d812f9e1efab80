package limits

import (
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node/nodetest"
	"github.com/varvemq/varve/internal/wire"
)

// admitted opens connections until one is closed, and counts the others, which stay open.
func (s *server) admitted(address string) (count int) {
	for ; count < 100; count++ {
		conn, err := net.Dial("tcp", address)
		ok(s.t, err)
		s.t.Cleanup(func() { _ = conn.Close() })
		if s.exchange(conn, frame(wire.CodeClusterInfo, nil, "")) == "closed" {
			break
		}
	}
	return count
}

func TestTheNameServiceHasAsManyConnectionsAgain(t *testing.T) {
	s := serve(t, func(c *config.Config) { c.ConnectionsMax = 3 })
	if got := [2]int{s.admitted(s.Broker), s.admitted(s.NameService)}; got != [2]int{3, 3} {
		t.Errorf("the broker's port and the name service take %v", got)
	}
}

func TestAMembersConnectionsAreAThirdOfTheSpareOpenFiles(t *testing.T) {
	const kept = 896 // for the store and the admin API
	var before syscall.Rlimit
	ok(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	ok(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: kept + 30, Max: before.Max}))
	defer func() { ok(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before)) }()
	s := &server{nodetest.StartGroup(t, 1, nil).Nodes[0], t}
	if got := s.admitted(s.Broker); got != 10 {
		t.Errorf("it takes %d", got)
	}
}

func TestUnfinishedFramesHoldSevenEighthsOfAPortsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const frameBytes = 4*mib - 64*kib
		n, start := nodetest.StartPiped(t, nil), append(claim(frameBytes, 11), `{"code":28}`...)
		for address, memory := range map[string]int{n.Broker: 256 * mib, n.NameService: 64 * mib} {
			var closed atomic.Bool
			held := -frameBytes
			for ; !closed.Load() && held < memory; held += frameBytes {
				conn := n.Connect(address)
				_, err := conn.Write(start)
				ok(t, err)
				go func() {
					_, _ = io.Copy(io.Discard, conn) // until it is closed
					closed.Store(true)
				}()
				synctest.Wait()
				if held+2*frameBytes > memory*3/4 { // sooner, the first frames would run out of time
					time.Sleep(1500 * time.Millisecond)
				}
			}
			if limit := memory / 8 * 7; held > limit || held <= limit-2*frameBytes {
				t.Errorf("with %d MiB, one is closed to make room when %d MiB are held", memory/mib, held/mib)
			}
		}
	})
}
