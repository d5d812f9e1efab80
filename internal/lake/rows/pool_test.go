package rows

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPoolKeepsMemoryOnlyWhileItIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool
		m := new(memory)
		for range 5 {
			p.put(m)
			if time.Sleep(poolIdle - time.Second); p.get() != m || p.get() != nil {
				t.Fatal("want the same memory, once")
			}
		}
		p.put(m)
		if time.Sleep(3 * poolIdle); p.get() != nil {
			t.Error("idle memory is kept")
		}
	})
}

func TestALargeWritersBuffersDoNotOutlastARunOfSmallOnes(t *testing.T) {
	m := &memory{groups: make([]byte, smallBytes)}
	for _, large := range []bool{true, false} {
		for range smallRunMax - 1 {
			m.shed(false)
		}
		if m.shed(large); (m.groups != nil) != large {
			t.Errorf("after a Writer that is large (%t), %d bytes are kept", large, cap(m.groups))
		}
	}
}
