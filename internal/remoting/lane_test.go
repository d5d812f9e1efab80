package remoting

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/wire"
)

// recordedLane runs in a bubble, where synctest.Wait lets its goroutine do all that it can.
func recordedLane(t *testing.T) (l *lane[int], expect func(when string, want ...int)) {
	var ran []int
	l = &lane[int]{run: func(jobs []int) { ran = append(ran, jobs...) }}
	t.Cleanup(func() { time.Sleep(2 * laneLinger) })
	return l, func(when string, want ...int) {
		t.Helper()
		if synctest.Wait(); !slices.Equal(ran, want) {
			t.Fatalf("%s, the lane has run %v, not %v", when, ran, want)
		}
	}
}

func TestBorrowedLaneRunsEachJobOnceAndInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, expect := recordedLane(t)
		l.add(1)
		expect("on its own", 1)
		l.borrow()
		l.add(2)
		time.Sleep(3 * laneLinger)
		expect("while borrowed", 1)
		l.runBorrowed(1)
		expect("after the borrower's run", 1, 2)

		l.borrow()
		l.add(3)
		l.add(4)
		l.runBorrowed(1)
		expect("with too many for the borrower", 1, 2, 3, 4)

		l.borrow()
		l.add(5)
		l.giveBack()
		expect("once given back", 1, 2, 3, 4, 5)
		l.awaitIdle()
	})
}

func TestBusyLaneIsNotLentAndJobAddedDuringBorrowedRunIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, expect := recordedLane(t)
		record, disk := l.run, make(chan struct{})
		l.run = func(jobs []int) {
			switch record(jobs); jobs[0] {
			case 1:
				<-disk
			case 3:
				l.add(4) // as a held pull's wake does
			}
		}
		l.add(1)
		expect("waiting for the disk", 1)
		l.borrow()
		l.add(2)
		l.runBorrowed(1)
		expect("beside a job that waits", 1)
		close(disk)
		expect("afterwards", 1, 2)

		l.borrow()
		l.add(3)
		l.runBorrowed(1)
		expect("after a wake", 1, 2, 3, 4)
	})
}

func TestOnlyQuickRunsOfNothingButPullsCountAsCatchingUp(t *testing.T) {
	var c catchUp
	pullsUntilCatchingUp := func() (n int) {
		for n = 1; n <= 2*catchUpPulls; n++ {
			if c.goesOnWith(wire.CodePull) {
				return n
			}
		}
		return -1
	}
	for _, step := range []struct {
		name   string
		before func()
		want   int
	}{
		{"from memory", func() { c.ran(catchUpBytes, time.Microsecond) }, catchUpPulls},
		{"from the disk", func() { c.ran(catchUpBytes, catchUpTime) }, -1},
		{"at the end of the queues", func() { c.ran(0, time.Microsecond) }, -1},
		{"from memory again", func() { c.ran(catchUpBytes, time.Microsecond) }, 1},
		{"after a send", func() { c.goesOnWith(wire.CodeSendCompact) }, catchUpPulls},
	} {
		if step.before(); pullsUntilCatchingUp() != step.want {
			t.Errorf("%s: it did not take %d pulls", step.name, step.want)
		}
	}
}
