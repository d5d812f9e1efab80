package tier

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/state"
)

// sealBytesMax of the log are sealed in one step, or one segment if that is more. Their space comes back after it.
const sealBytesMax = 256 << 20

type sealing struct {
	newest map[commitlog.Pos]int64 // the store time of the last message of closed segments, by their base
}

// Seal copies what is owed of the oldest hot segments to cold objects, and drops its hot index. The leader seals
// first and then logs the boundary. Every other replica seals when it has applied that. sealed says that it did any.
func (m *Mover) Seal(ctx context.Context) (sealed bool, err error) {
	below, leads := m.State.SealedBelow(), false
	if oldest, some := m.oldestHot(); !some {
		return false, nil
	} else if oldest >= below {
		if leads = m.Broker.Serving(); !leads {
			return false, nil
		} else if below, err = m.nextBoundary(oldest); below <= oldest || err != nil {
			return false, err
		}
	}
	spans, err := m.hotBelow(below)
	if err == nil {
		err = m.copyToCold(ctx, spans, below)
	}
	if err == nil && leads {
		// Messages of the boundary's last millisecond may have come meanwhile. The next step takes them.
		err = m.Broker.SealBelow(below)
	}
	if err != nil {
		return false, err
	}
	return true, m.State.Unindex(spans)
}

// Behind reports whether this node has yet to seal up to the logged boundary.
func (m *Mover) Behind() bool {
	oldest, some := m.oldestHot()
	return some && oldest < m.State.SealedBelow()
}

func (m *Mover) oldestHot() (time int64, some bool) {
	h := m.State.OldestHot()
	return h.Time, h.Some
}

// nextBoundary returns the time just after the segments that are due, or 0. It closes the active segment once its
// oldest message is due, so that a quiet broker seals too.
func (m *Mover) nextBoundary(oldest int64) (below int64, err error) {
	due, pressed := m.Now().Add(-m.Broker.Config().HotTime).UnixMilli(), m.sealsEarly()
	if oldest > due && !pressed {
		m.sealLater(oldest)
		return 0, nil
	}
	floor := m.State.Floor()
	if floor >= m.Log.ActiveBase() {
		if err := m.Log.Roll(); err != nil {
			return 0, err
		}
	}
	segments, newest := m.Log.Segments(), map[commitlog.Pos]int64{}
	defer func() { m.sealing.newest = newest }()
	for i, s := range segments[:len(segments)-1] {
		if s.End <= floor {
			continue
		} else if below > 0 && s.End-floor > sealBytesMax || segments[i+1].FirstIndex > m.State.Progress().Applied+1 {
			break
		}
		time, known := m.sealing.newest[s.Base]
		if !known {
			time = m.newestIn(s.FirstIndex, segments[i+1].FirstIndex)
		}
		if newest[s.Base] = time; time > due && !pressed {
			m.sealLater(time)
			break
		}
		below = max(below, time+1, oldest+1)
	}
	return below, nil
}

func (m *Mover) sealLater(stored int64) {
	m.fallsDue(state.Cold, time.UnixMilli(stored).Add(m.Broker.Config().HotTime))
}

// newestIn returns the store time of the last message in some entries that can be read, or 0.
func (m *Mover) newestIn(first, end uint64) (time int64) {
	for step := uint64(16); time == 0 && end > first; step *= 4 {
		start := end - min(step, end-first)
		_ = m.Log.Scan(start, func(e commitlog.Entry) bool { // damage only makes the boundary earlier
			if e.Type == commitlog.TypeRecords {
				for records := state.ReadRecords(e.Payload); records.Next(); {
					if records.Kind == state.KindMessage {
						time = records.Time
					}
				}
			}
			return e.Index+1 < end
		})
		end = start
	}
	return time
}

// hotBelow returns the hot messages that were stored before a time.
func (m *Mover) hotBelow(time int64) (spans []state.Span, err error) {
	m.State.EachQueue(func(q state.QueueKey, b state.Bounds) {
		if b.Hot < b.Max && b.HotTime < time {
			spans = append(spans, state.Span{Queue: q, From: b.Hot})
		}
	})
	slices.SortFunc(spans, func(a, b state.Span) int { return state.CompareQueues(a.Queue, b.Queue) })
	for i := 0; i < len(spans) && err == nil; i++ {
		spans[i].To, err = m.Reader.SeekHot(spans[i].Queue, time)
	}
	return spans, err
}

// copyToCold leaves out what the cold layer has, and what the tier has if a cold copy would be deleted at once.
func (m *Mover) copyToCold(ctx context.Context, spans []state.Span, below int64) error {
	missing, err := m.uncovered(state.Cold, spans)
	if err == nil && m.mayEvict(below-1) {
		// The gaps come first, so that nothing counts which was uploaded after the tier was read back.
		if gaps, err := m.uncovered(state.Tier, missing); err != nil {
			return err
		} else if inTier := m.confirmInTier(ctx, missing); inTier == nil {
			missing = gaps
		} else {
			m.Logger.Debug("sealing what the tier could not confirm", "error", inTier)
		}
	}
	if len(missing) == 0 || err != nil {
		return err
	}
	return m.pack(ctx, state.Cold, func(p *Packer) error { return p.Pack(ctx, missing) })
}

func (m *Mover) uncovered(l state.Layer, spans []state.Span) (all []state.Span, failure error) {
	for _, span := range spans {
		gaps, err := m.State.Uncovered(l, span)
		all, failure = append(all, gaps...), errors.Join(failure, err)
	}
	return all, failure
}

// age returns how long ago a store time was.
func (m *Mover) age(millis int64) time.Duration { return m.Now().Sub(time.UnixMilli(millis)) }

// HotBytes returns how much of the log its hot messages keep.
func (m *Mover) HotBytes() int64 {
	if h := m.State.OldestHot(); h.Some {
		return int64(m.Log.End().Pos - h.Pos)
	}
	return 0
}

func (m *Mover) sealsEarly() bool { return m.Space.SealsEarly(m.HotBytes) }

// ActiveSegmentHasMessages reports whether any message, owed or not, lies in the log's last segment.
func (m *Mover) ActiveSegmentHasMessages() bool {
	segments := m.Log.Segments()
	return m.newestIn(segments[len(segments)-1].FirstIndex, m.State.Progress().Applied+1) > 0
}
