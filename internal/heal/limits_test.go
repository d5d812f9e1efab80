package heal

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
)

func TestASourceServesOnlySoManyFills(t *testing.T) {
	source := aged(t, 1)
	begin := func(node int) error {
		_, err := source.Answer(methodManifest, fmt.Appendf(nil, `{"version":1,"lineage":"7","lease":"%d"}`, node))
		return err
	}
	for node := 1; node <= 32; node++ {
		must(t, begin(node))
	}
	if err := begin(33); err == nil || !strings.Contains(err.Error(), "already filling 32") {
		t.Errorf("one more gets %v", err)
	}
	must(t, begin(1))
}

func TestDamageBeyondWhatIsListedWaitsForTheNextScrub(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, 1, 2*65+1)
		var ranges []commitlog.Pos
		for i := range uint64(65) {
			ranges = append(ranges, s.posOf(2*i+2))
		}
		for _, pos := range ranges {
			s.spoil(pos + 200)
		}
		_, client, peers := connect(newStore(t, 2, 2*65+1))
		client.Rate = 1 << 30
		scrubber, _ := newScrubber(s, client)
		if h := step(t, scrubber, 1<<20, nil); len(h.Damage) != 64 {
			t.Fatalf("%d ranges are listed", len(h.Damage))
		}
		time.Sleep(repairInterval)
		h := step(t, scrubber, 1<<20, peers)
		if left, _, err := s.Log.Verify(ranges[64], ranges[64]+1); h.Repaired != 64 || len(left) != 1 || err != nil {
			t.Fatalf("%d are retried, and the last has %d faults: %v", h.Repaired, len(left), err)
		}
		time.Sleep(scrubber.Interval)
		if h := step(t, scrubber, 1<<20, peers); h.Repaired != 1 || len(h.Damage) > 0 {
			t.Fatalf("the next scrub: %+v", h)
		}
	})
}

func TestASilentFillKeepsItsPlaceForAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := aged(t, 1)
		begin := func(node int) error {
			_, err := source.Answer(methodManifest, fmt.Appendf(nil, `{"version":1,"lineage":"7","lease":"%d"}`, node))
			return err
		}
		for node := 1; node <= 32; node++ {
			must(t, begin(node))
		}
		if time.Sleep(time.Minute); begin(33) == nil {
			t.Error("a place is free within the minute")
		}
		time.Sleep(time.Millisecond)
		must(t, begin(33))
	})
}
