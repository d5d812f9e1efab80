package node

import (
	"context"
	"sync"
	"time"
)

const (
	// tick is how often the log is marked and the disks are measured.
	tick = 200 * time.Millisecond
	// These bound the log that a restart must replay. Small records cost by their number.
	unsavedBytesMax   = 256 << 20
	unsavedRecordsMax = 1 << 18
)

// upkeep is the store's background work.
type upkeep struct {
	life    context.Context
	stop    func()
	running sync.WaitGroup
	// manifesting ends before life does, to make way for the last manifest.
	manifesting  context.Context
	endManifests func()

	mu             sync.Mutex // one save, checkpoint or clean at a time; guards what follows
	lastCheckpoint time.Time
	lastExpiry     time.Time
	lastRelease    time.Time
	rolledFor      int64 // the last boundary that has closed a segment
	searchedFor    int64 // the newest store time when the active segment was last searched for dead messages
}

func (s *Store) startUpkeep() {
	s.life, s.stop = context.WithCancel(context.Background())
	s.manifesting, s.endManifests = context.WithCancel(s.life)
	s.lastCheckpoint, s.lastExpiry, s.lastRelease = time.Now(), time.Now(), time.Now()
	if s.options.Manual {
		return
	}
	// Each has a goroutine, so that a long checkpoint delays neither the mark nor the refusal of sends.
	s.every(s.Mark)
	s.every(func() error { s.MeasureSpace(); return nil })
	s.every(s.tidy)
	s.every(func() error { s.Broker.Sample(time.Now()); return nil })
	s.running.Go(func() { s.Broker.KeepSchedule(s.life.Done()) })
	if !s.options.ManualLayers {
		s.startLayers()
		s.startArchive()
	}
}

func (s *Store) stopUpkeep() {
	s.stop()
	_ = s.sealed.Close() // a job may be waiting for the tier; this has no failure
	s.running.Wait()
}

// must fails the store on any error of the disk's. Nothing is tried twice, because it may have been a sync.
func (s *Store) must(err error) error {
	if err != nil {
		s.fail(err)
	}
	return err
}

// Mark records how far the log is synced and committed.
func (s *Store) Mark() error {
	if err := s.must(s.log.Mark()); err != nil {
		return err
	}
	return s.must(s.replica.NoteCommit())
}

// tidy does whichever of cleaning, checkpointing and saving is due.
func (s *Store) tidy() error {
	if err := s.state.CheckPresent(); err != nil {
		return err
	}
	c := s.options.Config
	s.mu.Lock()
	// Space is to be back within cleanResourceInterval, also on a follower, which first has to apply the expiry.
	expire, release := time.Since(s.lastExpiry) >= c.CleanInterval/2, time.Since(s.lastRelease) >= c.CleanInterval/5
	checkpoint := time.Since(s.lastCheckpoint) >= c.CheckpointInterval
	s.mu.Unlock()
	if expire {
		if err := s.Clean(); err != nil {
			return err
		}
	} else if release {
		if err := s.Release(); err != nil {
			return err
		}
	}
	switch unsaved := s.state.Progress(); {
	case checkpoint:
		return s.Checkpoint()
	case unsaved.UnsavedBytes >= unsavedBytesMax || unsaved.UnsavedRecords >= unsavedRecordsMax:
		return s.Save()
	}
	return nil
}

// Save makes the state durable, so that a restart replays only what follows.
func (s *Store) Save() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.must(s.log.Mark()); err != nil { // the log's own recovery starts from its mark
		return err
	}
	return s.must(s.state.Save())
}

// Checkpoint saves and keeps a copy of the state, unless the newest copy is current.
func (s *Store) Checkpoint() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if kept, _ := s.state.Checkpoints(); len(kept) > 0 && kept[len(kept)-1] == s.state.Progress().Applied {
		s.lastCheckpoint = time.Now()
		return nil
	}
	return s.checkpoint()
}

func (s *Store) checkpoint() error {
	s.lastCheckpoint = time.Now()
	// With the mark first, damage to what the checkpoint counts on can never pass for a torn tail.
	if err := s.must(s.log.Mark()); err != nil {
		return err
	}
	return s.must(s.state.Checkpoint())
}
