//go:build linux

package soak

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// settle waits until all that the last sends have set going has come to its end.
func (s *soak) settle() {
	began := time.Now()
	eventually(s.t, func() error {
		var status struct{ Timers, Transactions int }
		if err := s.LeaderAmong(s.Nodes...).Get("/api/v1/status", &status); err != nil || status.Timers+status.Transactions == 0 {
			return err
		}
		return fmt.Errorf("these still wait: %+v", status)
	})
	for _, c := range s.consumers {
		entries := s.ledger.of(c.options.Topic)
		eventually(s.t, func() error {
			if c.options.Failures == always {
				return s.checkDeadLetters(c.group, entries)
			}
			return c.lacking(entries)
		})
	}
	eventually(s.t, func() error {
		var list struct {
			Groups []struct {
				Name string
				Lag  int
			}
		}
		err := s.ask("/groups", &list)
		for _, g := range list.Groups {
			if g.Lag > 0 && slices.ContainsFunc(s.consumers, func(c *consumer) bool { return c.group == g.Name }) {
				err = errors.Join(err, fmt.Errorf("%s lags by %d", g.Name, g.Lag))
			}
		}
		return err
	})
	for _, l := range s.lookups {
		s.awaitProgress(l)
	}
	s.receiving.stop()
	for _, c := range s.consumers {
		s.report(c.judge())
	}
	s.t.Logf("the consumers had everything %v after the last send", time.Since(began).Round(time.Second))
}

func (s *soak) checkDeadLetters(group string, entries []*entry) error {
	letters, err := readTopic(s.survivor, "%DLQ%"+group)
	if err != nil {
		return err
	}
	dead := map[string]bool{}
	for _, letter := range letters {
		dead[letter.Sum] = true
	}
	s.tally.require("dead letters: " + group).Store(int64(len(letters)))
	var faults []error
	for _, e := range entries {
		if e.is(owed) && !dead[e.sum] {
			faults = append(faults, fmt.Errorf("%v is no dead letter", e))
		}
	}
	return summarize(group, faults)
}

func (s *soak) report(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Error(err)
	}
}

// account holds the archive to the ledger, and then each replica and a restore from the tier to the archive.
func (s *soak) account() {
	for _, e := range s.ledger.all() {
		s.tally.require("accounts: messages " + [...]string{uncertain: "of unknown outcome", owed: "owed", forbidden: "forbidden"}[e.fate.Load()]).Add(1)
	}
	s.awaitUploads()
	archive := s.readArchive()
	for _, topic := range topics {
		must(s.t, summarize("the table of "+topic, s.ledger.checkArchive(topic, archive[topic])))
		s.tally.require("accounts: rows in the archive").Add(int64(len(archive[topic])))
	}
	s.requireDoctoringIsNoticed(archive)
	s.survivor.Insist("archive", "verify")

	for _, n := range s.Nodes {
		var served view
		s.WhileLeading(n, func() (err error) {
			served, err = readQueues(n)
			return err
		})
		s.compare(n.Name, served, archive)
		n.Insist("tier", "verify", "--deep")
	}

	s.watching.stop()
	s.Kill(s.Nodes...) // A clean stop would upload what the tier still lacked.
	for _, n := range s.Nodes {
		_, err := n.Varve("store", "check", n.Store())
		s.report(err)
	}
	served, err := readQueues(s.restore())
	must(s.t, err)
	s.compare("the restored broker", served, archive)
}

// awaitUploads waits until the archive, and a manifest in the tier, have everything.
func (s *soak) awaitUploads() {
	since := time.Now()
	eventually(s.t, func() error {
		var tier struct{ LastManifest time.Time }
		var archive struct {
			Topics []struct {
				Topic, Error string
				LagMessages  int
			}
		}
		err := errors.Join(s.ask("/tier", &tier), s.ask("/archive", &archive))
		if tier.LastManifest.Before(since) {
			err = errors.Join(err, fmt.Errorf("the last manifest is from %v", tier.LastManifest))
		}
		for _, table := range archive.Topics {
			if table.LagMessages > 0 {
				err = errors.Join(err, fmt.Errorf("the archive is behind: %+v", table))
			}
		}
		return err
	})
}

func (s *soak) compare(broker string, served, archive view) {
	for _, topic := range topics {
		s.report(summarize(topic+" on "+broker, s.ledger.checkQueues(topic, served[topic], archive[topic], time.Now())))
		s.tally.require("accounts: messages on " + broker).Add(int64(len(served[topic])))
	}
	s.tally.require("accounts: expired on " + broker).Add(int64(len(archive[clicks]) - len(served[clicks])))
	s.tally.require("accounts: compacted away on " + broker).Add(int64(len(archive[prices]) - len(served[prices])))
}
