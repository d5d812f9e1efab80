package reader

import (
	"testing"
	"time"
)

func TestAReplayRestsEvenlyAndOnlyAfterWaitingBesideWrites(t *testing.T) {
	var y yielding
	now, updates := time.Now(), uint64(0)
	for _, step := range []struct {
		name        string
		blocks      int
		waited      time.Duration
		writes      uint64
		least, most time.Duration // of the last block's rest
	}{
		{"with no writes", 100, time.Second, 0, 0, 0},
		{"with processors to spare", 100, 0, 1, 0, 0},
		{"after one stall", 1, time.Second, 1, restLeast, restPerWait * waitMax / usualOver},
		{"with steady waits", 300, 100 * time.Microsecond, 1, restPerWait * 99 * time.Microsecond, restPerWait * 101 * time.Microsecond},
		{"after one block that did not wait", 1, 0, 1, restPerWait * 90 * time.Microsecond, restPerWait * 99 * time.Microsecond},
		{"with long waits", 300, time.Second, 1, restMax, restMax},
		{"once the writes have ended", 1, time.Second, 0, 0, 0},
	} {
		for range step.blocks {
			now, updates = now.Add(restMax), updates+step.writes
			y.note(now, step.waited, updates)
		}
		if rest := y.owed(now); rest < step.least || rest > step.most {
			t.Errorf("%s, the rest is %v", step.name, rest)
		}
	}
	if !y.besideWrites(now) || y.besideWrites(now.Add(writesLapse)) {
		t.Error("it must give way just after writes, and not long after")
	}
}
