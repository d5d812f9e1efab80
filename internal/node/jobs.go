package node

import (
	"context"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/tier"
)

func (s *Store) every(job func() error) {
	s.running.Go(func() {
		ticker := time.NewTicker(tick)
		defer ticker.Stop()
		for s.await(ticker.C) {
			_ = job() // a job that fails has failed the store, or will run again
		}
	})
}

// persist repeats a job until the store closes: at once while it has more to do, and ever more slowly while it fails.
func (s *Store) persist(what string, interval time.Duration, job func(context.Context) (more bool, err error)) {
	s.persistWithin(what, interval, backOffMax, job)
}

func (s *Store) persistWithin(what string, interval, waitMax time.Duration, job func(context.Context) (more bool, err error)) {
	s.running.Go(func() {
		timer, failures := time.NewTimer(interval), 0
		defer timer.Stop()
		for s.await(timer.C) {
			more, err := job(s.life)
			outcome := tier.Trouble{Job: what}
			switch wait := min(interval<<min(failures, 8), max(interval, waitMax)); {
			case err != nil && s.life.Err() == nil && broker.KindOf(err) != broker.NotLeader:
				if failures++; failures&(failures-1) == 0 {
					s.options.Logger.Warn(what+" has failed, and will be tried again", "failures", failures, "in", wait, "error", err)
				}
				outcome = tier.Trouble{Job: what, Err: err, Failures: failures, NextTry: time.Now().Add(wait)}
				timer.Reset(wait)
			case more:
				failures = 0
				timer.Reset(0)
			default:
				failures = 0
				timer.Reset(interval)
			}
			s.mover.NoteJob(outcome)
		}
	})
}

// await reports false if the store closes or fails before a job is due.
func (s *Store) await(due <-chan time.Time) bool {
	select {
	case <-s.life.Done():
		return false
	case <-s.failed:
		return false
	case <-due:
		return true
	}
}
