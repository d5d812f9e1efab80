package wire

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestAConnectionMayBeIdleForTwoMinutesAndStalledFor30Seconds(t *testing.T) {
	for want, frames := range map[time.Duration][]byte{2 * time.Minute: requests(codePing, 1), 30 * time.Second: requests(codeBig, 1)} {
		synctest.Test(t, func(t *testing.T) {
			x := newFixture(t, Limits{})
			conn, served := net.Pipe()
			defer conn.Close()
			x.ServeConn(served)
			if write(t, conn, frames); want == 2*time.Minute {
				readFrame(t, conn)
			}
			isOpen := func() bool {
				synctest.Wait()
				return x.anyConn(func(*Conn) bool { return true })
			}
			if time.Sleep(want - time.Millisecond); !isOpen() {
				t.Errorf("it is closed before %v", want)
			}
			if time.Sleep(time.Second); isOpen() {
				t.Errorf("it is open after %v", want)
			}
		})
	}
}

func TestAPortHasMemoryForFourOfItsLargestFrames(t *testing.T) {
	if got := (Limits{BodyBytes: 128 << 20}).withDefaults().MemoryBytes; got != 4*(prefixBytes+128<<20+256<<10) {
		t.Errorf("it has %d bytes", got)
	}
}
