package replica

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// timePerByte is what a modest disk takes to move data. That part of a sync is not saved by sharing it.
const timePerByte = time.Second / 250e6

// write proposes what waits, and puts Raft's new entries in the page cache.
func (r *Replica) write() error {
	work, err := r.propose()
	if err != nil || len(work) == 0 {
		return err
	}
	for _, m := range work {
		if m.Term != nil {
			if err := r.votes.cast(ballot{m.GetTerm(), m.GetVote()}); err != nil {
				return fmt.Errorf("storing the Raft vote: %w", err)
			}
		}
		if len(m.Entries) == 0 {
			continue
		}
		r.appending = r.appending[:0]
		for _, e := range m.Entries {
			r.appending = append(r.appending, logEntry(e))
		}
		if err := r.log.Append(r.appending); err != nil {
			return fmt.Errorf("writing the commit log: %w", err)
		}
		r.machine.Written(r.appending[len(r.appending)-1].Index)
		clear(r.appending)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range work {
		r.storage.remember(m.Entries)
		r.toSync = append(r.toSync, m.Responses...)
	}
	r.writing = 0
	return nil
}

// mayPropose is false during a hand-over, when Raft would drop the proposal.
func (r *Replica) mayPropose() bool {
	return r.lead.successor == 0 && (r.members.alone() || r.node.BasicStatus().LeadTransferee == raft.None)
}

func (r *Replica) propose() (work []*raftpb.Message, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// What arrives meanwhile waits for the next turn. Chasing it would give each request an entry of its own.
	for index, more := r.lastIndex+1, true; more && r.lead != nil && r.mayPropose(); index++ {
		var payload []byte
		if payload, more = r.machine.Propose(index); payload == nil {
			break
		}
		if err := r.proposeEntry(payload); err != nil {
			return nil, fmt.Errorf("proposing entry %d: %w", index, err)
		}
	}
	r.collect() // sends the entries on their way, so followers sync while this node does
	work, r.toWrite = r.toWrite, nil
	r.writing = len(work)
	return work, nil
}

// proposeEntry needs mu. Raft copies what it is given, as it must for followers, who may be sent an entry after the
// machine has reused its memory. With no follower now or on the way, Raft gets an empty entry, and only the log
// and the machine see the payload. See afterApply for the members that come later.
func (r *Replica) proposeEntry(payload []byte) error {
	if !r.members.alone() || r.lead.changeAt > r.applied {
		return r.node.Propose(payload)
	} else if err := r.node.Propose(nil); err != nil {
		return err
	}
	r.collect()
	entries := r.toWrite[len(r.toWrite)-1].Entries
	entries[len(entries)-1].Data = payload
	return nil
}

// sync makes every written entry durable with one call, and only then tells Raft and the leader.
func (r *Replica) sync() error {
	r.mu.Lock()
	responses := r.toSync
	r.toSync = nil
	r.mu.Unlock()
	if len(responses) == 0 {
		return nil
	}
	began, before := time.Now(), r.log.Synced()
	synced, err := r.log.Sync()
	if err != nil {
		return fmt.Errorf("syncing the commit log: %w", err)
	}
	ended := time.Now()
	took := ended.Sub(began)
	if synced != before { // else the disk was not asked
		r.syncs.Observe(int64(took))
	}
	r.machine.Synced(synced.Index)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.syncLag, r.syncEnded = took-time.Duration(synced.Pos-before.Pos)*timePerByte, ended
	if r.lead != nil {
		r.lead.stalled = 0
	}
	if r.halted.Load() {
		return nil
	}
	return r.deliver(responses)
}

// apply hands committed entries to the machine until none is left, and tells it what may be answered.
func (r *Replica) apply() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.halted.Load() && (len(r.toApply) > 0 || r.unsettled()) {
		if work := r.toApply; len(work) > 0 {
			r.toApply = nil
			r.mu.Unlock()
			err := r.applyEntries(work)
			r.mu.Lock()
			if err == nil {
				err = r.afterApply(work)
			}
			if err != nil {
				return err
			}
		}
		r.settle()
	}
	return nil
}

func (r *Replica) applyEntries(work []*raftpb.Message) error {
	r.applying = r.applying[:0]
	for _, m := range work {
		for _, e := range m.Entries {
			entry := logEntry(e)
			entry.Pos = r.applyPos
			r.applying, r.applyPos = append(r.applying, entry), entry.End()
		}
	}
	defer clear(r.applying)
	if err := r.machine.Apply(r.applying); err != nil || !slices.ContainsFunc(r.applying, changesMembers) {
		return err
	}
	// A restart must not bring back the old members: their majority may be gone, while the new one's is there.
	if err := r.votes.noteCommit(r.applying[len(r.applying)-1].Index); err != nil {
		return fmt.Errorf("storing the commit index: %w", err)
	}
	return nil
}

func (r *Replica) afterApply(work []*raftpb.Message) error {
	for _, m := range work {
		for _, e := range m.Entries {
			if r.applied = e.GetIndex(); e.GetType() != raftpb.EntryNormal {
				if r.members.alone() {
					r.storage.forget(r.applied-1, 0) // they are in the machine's memory, so a new member gets the log's
				}
				if err := r.applyMembers(e.GetData()); err != nil {
					return err
				}
			}
		}
		if err := r.deliver(m.Responses); err != nil {
			return err
		}
	}
	keep := 0
	if r.lead != nil && !r.members.alone() {
		keep = keptBytesMax
	}
	r.storage.forget(r.applied, keep)
	r.appliedEnd = r.applyPos
	if len(r.toWrite) > 0 {
		r.writer.wake()
	}
	if r.lead != nil || r.leader != r.id || r.storage.applied.Term != r.ballot.term {
		return nil
	}
	r.lead = &leadership{followers: map[uint64]*follower{}}
	r.observe()
	if !r.members.alone() {
		r.logger.Info("this node leads its group", "term", r.ballot.term)
	}
	return r.machine.Lead(r.members.alone())
}

func (r *Replica) applyMembers(payload []byte) error {
	next, err := DecodeMembership(payload)
	if err != nil {
		return err
	}
	changes := r.members.changesTo(next)
	r.members = next
	for _, change := range changes {
		r.node.ApplyConfChange(change)
	}
	r.machine.Regroup(next.alone())
	r.changed()
	return nil
}

// settle drops mu while the machine answers. It cannot begin another term meanwhile: only this stage does that.
func (r *Replica) settle() {
	if r.lead == nil {
		return
	}
	settled, shortfall := r.settlement()
	applied := r.applied
	r.lead.settled, r.lead.shortfall = max(r.lead.settled, settled), shortfall
	r.mu.Unlock()
	r.machine.Settled(settled, applied, shortfall)
	r.mu.Lock()
	r.advanceHandOver()
}
