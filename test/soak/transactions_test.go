//go:build linux

package soak

import "github.com/varvemq/varve/test/interop/driver"

const (
	committed  = "transactions: committed"
	rolledBack = "transactions: rolled back"
	checked    = "transactions: checks answered"
)

// transaction knows its verdict beforehand, and leaves one in four for the broker to ask about.
func (s *sender) transaction() {
	e := &entry{verdict: pick(s.random, []string{driver.Commit, driver.Commit, driver.Rollback})}
	message, said := s.draft(e), e.verdict
	if e.verdict == driver.Rollback {
		e.fate.Store(int32(forbidden))
	}
	if s.random.IntN(4) == 0 {
		said = driver.Unknown
	}
	receipt, ok := s.send("transaction", said, message)
	if !ok {
		return
	}
	s.done.Add(1)
	if e.verdict == driver.Commit {
		e.fate.Store(int32(owed))
		s.soak.tally.counter(committed).Add(1)
	} else {
		s.soak.tally.counter(rolledBack).Add(1)
	}
	if s.grpc && said != driver.Unknown {
		_ = s.call("end", driver.Args{Key: receipt.ID, Verdict: said}, nil) // If this is lost, the broker asks.
	}
}

// answerChecks looks up each transaction that the producer was asked about, which may be another's, for the next time.
func (s *sender) answerChecks() {
	var checks []driver.Message
	if s.call("take", driver.Args{}, &checks) != nil {
		return
	}
	for _, half := range checks {
		e := s.soak.ledger.find(sumOf(half.Body))
		if e == nil || e.verdict == "" {
			s.soak.t.Errorf("%s was asked about %.40q, which is no transaction", s.name, half.Body)
		} else if s.call("decide", driver.Args{Key: half.ID, Messages: []driver.Message{{Body: half.Body}}, Verdict: e.verdict}, nil) == nil {
			s.soak.tally.counter(checked).Add(1)
		}
	}
}
