package rig

import (
	"testing"
	"time"
)

// Patience bounds every wait. Clients heal on timers of up to 30 s, and may need several in a row.
const Patience = 150 * time.Second

// Must ends the test on an error.
func Must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually repeats check until it returns nil, and fails the test with its last error. No single try uses up
// more than a fifth of its patience, since the whole machine may have been paused.
func Eventually(t *testing.T, check func() error) {
	t.Helper()
	var waited time.Duration
	for {
		began := time.Now()
		err := check()
		if err == nil {
			return
		} else if waited > Patience {
			t.Fatalf("after %v: %v", Patience, err)
		}
		time.Sleep(100 * time.Millisecond)
		waited += min(time.Since(began), Patience/5)
	}
}
