package node

import (
	"cmp"
	"time"

	"github.com/varvemq/varve/internal/broker"
)

// deadBytesMin of expired log are worth starting a new segment for, so that the old one can go.
const deadBytesMin = 1 << 20

// Clean expires what is due, if this node leads, and then releases segments.
func (s *Store) Clean() error {
	s.mu.Lock()
	s.lastExpiry = time.Now()
	s.mu.Unlock()
	err := s.Broker.Expire()
	if kind := broker.KindOf(err); err != nil && kind != broker.Unavailable && kind != broker.NotLeader {
		s.options.Logger.Warn("expiry is put off until the next pass", "error", err)
	}
	return cmp.Or(s.Release(), err)
}

// Release removes the segments that no message, no kept checkpoint and no replica that is catching up needs.
func (s *Store) Release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastRelease = time.Now()
	if err := s.err(); err != nil {
		return err
	}
	if s.worthRolling() {
		if err := s.must(s.log.Roll()); err != nil {
			return err
		}
	}
	floor := s.state.Floor()
	// Two new checkpoints push out both of those that still need the segments.
	for taken := 0; s.log.Releasable(floor) && !s.neededByPeers(floor); taken++ {
		_, needed := s.state.Checkpoints()
		freed, err := s.log.Release(min(floor, needed))
		if s.must(err) != nil {
			return err
		} else if freed > 0 {
			s.options.Logger.Info("removed expired segments", "bytes", freed, "logStart", s.log.Start().Pos)
		}
		if taken == 2 || !s.log.Releasable(floor) {
			break
		}
		if err := s.checkpoint(); err != nil {
			return err
		}
	}
	return nil
}

// worthRolling reports whether to close the active segment, so that it can go. The leader closes one before it seals,
// and a follower once it has sealed, or a quiet one would keep it for ever. It needs mu.
func (s *Store) worthRolling() bool {
	sealed := false
	if below := s.state.SealedBelow(); below > s.rolledFor && !s.mover.Behind() {
		s.rolledFor, sealed = below, !s.Broker.Serving()
	}
	floor := s.state.Floor() // only now, because sealing may have just ended
	dead := floor - s.log.ActiveBase()
	return sealed && dead > 0 || dead >= deadBytesMin && dead >= s.log.End().Pos-floor || s.keepsOnlyDeadMessages()
}

// keepsOnlyDeadMessages reports, once after each message, whether the active segment has some and needs none. However
// few they are, a quiet broker would never fill it. Other records alone are not worth a new segment. It needs mu.
func (s *Store) keepsOnlyDeadMessages() bool {
	last := s.state.Progress().LastTime
	if last == s.searchedFor || s.mover.HotBytes() > 0 {
		return false
	}
	s.searchedFor = last
	return s.mover.ActiveSegmentHasMessages()
}
