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
	m := &memory{groups: make([]byte, 16*smallBytes)}
	for _, needed := range []int{2 * smallBytes, 2*smallBytes - 1} {
		for range smallRunMax - 1 {
			m.shed(smallBytes)
		}
		if m.shed(needed); (m.groups != nil) != (needed == 2*smallBytes) {
			t.Errorf("after a Writer that needs %d bytes, %d are kept", needed, cap(m.groups))
		}
	}
}
