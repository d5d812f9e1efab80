package released

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/node"
	"github.com/varvemq/varve/internal/state"
)

func eachSpecimen(t *testing.T, test func(*testing.T, specimen)) {
	t.Parallel()
	for _, s := range specimens(t) {
		t.Run(s.name, func(t *testing.T) { t.Parallel(); test(t, s) })
	}
}

// wantWhole checks every expected fact, and every byte of the sealed layers.
func (s *site) wantWhole(expected []string, excused ...string) {
	s.t.Helper()
	compare(s.t, append(s.observe(), s.observeTables()...), expected, excused...)
	for _, layer := range []state.Layer{state.Cold, state.Tier} {
		verdict, err := s.Mover().Verify(s.t.Context(), layer, true, nil)
		if ok(s.t, err); verdict.Damaged+len(verdict.Gaps) > 0 {
			s.t.Errorf("the %s layer: %+v", layer, verdict)
		}
	}
}

func (s *site) awaitFollower() {
	s.await("the follower has the leader's state", func() bool {
		follower := s.member(followerSettings).Store()
		if follower == nil || follower.State().Progress().Applied != s.State().Progress().Applied {
			return false
		}
		for _, store := range []*node.Store{s.Store, follower} {
			_, _ = store.Heal(s.t.Context()) // it is tried again until both have polled
		}
		theirs, err := follower.State().Digest()
		ours, ourErr := s.State().Digest()
		return err == nil && ourErr == nil && theirs == ours && follower.SealedHealth().Whole
	})
}

func (s *site) restore(request node.RestoreRequest) {
	restored, err := node.Restore(s.t.Context(), s.options(leaderSettings), request)
	if ok(s.t, err); len(restored.Warnings) > 0 {
		s.t.Errorf("the restore warns: %q", restored.Warnings)
	}
}

func TestAReleasedStoreOpensWholeAndGoesOn(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, specimen specimen) {
		s := newSite(t, specimen.files, specimen.dir())
		followed := s.has(followerSettings)
		if findings := s.start().Broker.Status().Findings; len(findings) > 0 {
			t.Errorf("it was not opened as it is: %q", findings)
		}
		s.wantWhole(specimen.expected)

		before, err := s.Broker.Bounds(orders)
		if ok(t, err); s.send(orders, `{"total":17}`).Offset != before.Max {
			t.Errorf("a new message did not get offset %d", before.Max)
		}
		s.pass(aYear)
		released := 0
		for _, line := range s.observe() {
			if strings.HasPrefix(line, "message orders/0/") && strings.Contains(line, `body="waiting `) {
				released++
			}
		}
		if released != 3 {
			t.Errorf("%d of the 3 waiting timers were released", released)
		}
		if again := s.pop("workers", jobs, false, time.Minute); !slices.ContainsFunc(again, func(d broker.Delivery) bool { return d.Offset == 2 }) {
			t.Errorf("the lease that ran out was not delivered again: %+v", again)
		}
		if s.observeTables(); followed {
			s.awaitFollower()
		}
	})
}

func TestAReleasedStoreRebuildsItsIndex(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, specimen specimen) {
		from, lost := "the checkpoint", []string{"/n0/state"}
		if len(specimen.files.matching("/n0/*/00000000000000000000.seg")) > 0 {
			from, lost = "the whole log", append(lost, "/n0/checkpoints")
		}
		s := newSite(t, specimen.files.without(lost...), specimen.dir()).start()
		if findings := s.Broker.Status().Findings; len(findings) != 1 || !strings.Contains(findings[0], "rebuilt from "+from) {
			t.Errorf("it was not just rebuilt from %s: %q", from, findings)
		}
		s.wantWhole(specimen.expected)
	})
}

func TestAReleasedStoreIsRestored(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, specimen specimen) {
		if specimen.files[followerSettings] != nil {
			return // its leader stopped without a last manifest, as any group's may
		}
		requests := map[string]node.RestoreRequest{
			"adopted": {Place: config.Place{URL: "file:///tier"}, Adopt: true},
			"copied":  {Place: config.Place{URL: "file:///tier"}},
		}
		if len(specimen.files.matching(backups)) > 0 {
			requests["from a backup"] = node.RestoreRequest{Place: config.Place{URL: "file://" + backups}}
		}
		for name, request := range requests {
			t.Run(name, func(t *testing.T) {
				s := newSite(t, specimen.files.without("/n0"), specimen.dir())
				s.restore(request)
				s.start().wantWhole(specimen.expected, ofTheNode...)
			})
		}
	})
}

// stoppedStore copies the leader's store to a real directory.
func stoppedStore(t *testing.T, f files) config.Config {
	root := f.without("/tier", "/lake", "/n1", backups).inDirectory(t)
	return loadSettings(t, []byte(strings.ReplaceAll(string(f[leaderSettings]), "/n0", root+"/n0")), nil)
}
