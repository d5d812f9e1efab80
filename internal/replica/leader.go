package replica

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/varvemq/varve/internal/config"
)

const (
	// A follower is in sync while it has all that the leader had lagTicks ago. That is below the clients' time-out.
	lagTicks = 40
	// A leader whose own disk takes no write for stallTicks passes the lead on.
	stallTicks = 100
	// A follower that has gained nothing for stuckTicks no longer keeps the leader from releasing its log.
	stuckTicks = 200
	// A leader whose damaged log has held a follower back in obstructedTicks passes the lead on. By then a repair has failed.
	obstructedTicks = 100
)

// leadership is what a leader knows in its term. It is guarded by Replica.mu.
type leadership struct {
	followers  map[uint64]*follower
	ticks      int
	settled    uint64 // the last entry that the machine was told is settled
	shortfall  error  // as the machine was last told
	changeAt   uint64 // the last change of members proposed
	stalled    int
	obstructed int

	successor   uint64 // while handing over, nothing is proposed
	handingOver int
}

// follower counts its times in ticks.
type follower struct {
	id, match     uint64
	silent, stuck int
	inSync        bool
	target        uint64 // the leader's last entry, targetAge ago
	targetAge     int
}

// observe reads Raft's progress into the followers.
func (r *Replica) observe() {
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if id == r.id {
			return
		}
		f := r.lead.followers[id]
		if f == nil {
			f = &follower{id: id, silent: electionTicks, target: r.lastIndex}
			r.lead.followers[id] = f
		}
		if progress.Match > f.match {
			f.match, f.stuck, f.silent = progress.Match, 0, 0
		}
		if f.match >= f.target && f.silent < electionTicks {
			f.inSync, f.target, f.targetAge = f.targetAge < lagTicks, r.lastIndex, 0
		}
	})
}

func (r *Replica) tickLeader() {
	l := r.lead
	l.ticks++
	for id, f := range l.followers {
		f.silent, f.stuck, f.targetAge = f.silent+1, f.stuck+1, f.targetAge+1
		if f.inSync = f.inSync && f.targetAge < lagTicks && f.silent < lagTicks; r.members.ByID(id) == nil {
			delete(l.followers, id)
		}
	}
	r.observe()
	if l.stalled++; r.log.Synced().Index >= r.lastIndex {
		l.stalled = 0
	} else if l.stalled >= stallTicks && r.handOver("") == nil {
		l.stalled = 0
		r.logger.Warn("this node's disk has stalled, so it passes the lead on")
	}
	if r.storage.metDamage {
		r.storage.metDamage = false
		if l.obstructed++; l.obstructed >= obstructedTicks && r.handOver("") == nil {
			l.obstructed = 0
			r.logger.Warn("a follower needs entries that are damaged in this node's log, so it passes the lead on")
		}
	}
	if l.successor != 0 {
		r.advanceHandOver()
		if l.handingOver++; l.handingOver > 2*electionTicks {
			l.successor = 0
		}
	}
	if r.lead != nil {
		r.reconcile()
	}
}

func (r *Replica) alive(id uint64) bool {
	f := r.lead.followers[id]
	return id == r.id || f != nil && f.silent < electionTicks
}

func (r *Replica) inSync(id uint64) bool {
	f := r.lead.followers[id]
	return f != nil && f.inSync && f.silent < electionTicks
}

// copiesNeeded is how many replicas must be in sync for writes to be taken, whatever Raft's own majority is.
func (r *Replica) copiesNeeded() int {
	if r.ack != config.AckLeader && r.members.Pair() {
		return max(r.inSyncMin, 2)
	}
	return r.inSyncMin
}

// settlement returns the last entry that is applied and meets replicaAck, and why later ones may never.
func (r *Replica) settlement() (settled uint64, shortfall error) {
	needed := r.copiesNeeded()
	if needed <= 1 && r.ack != config.AckAll {
		return r.applied, nil
	}
	settled = r.applied
	inSync := 1
	matches := append(make([]uint64, 0, MembersMax), r.applied)
	for _, f := range r.lead.followers {
		if matches = append(matches, f.match); f.inSync {
			if inSync++; r.ack == config.AckAll {
				settled = min(settled, f.match)
			}
		}
	}
	if slices.Sort(matches); r.ack != config.AckLeader && needed > len(matches) {
		settled = 0
	} else if r.ack != config.AckLeader && needed > 0 {
		settled = min(settled, matches[len(matches)-needed])
	}
	switch {
	case inSync >= needed, r.lead.ticks < lagTicks && needed <= len(matches): // a new leader has yet to hear from them
	case needed > r.inSyncMin:
		shortfall = fmt.Errorf("%d of the pair's 2 nodes is in sync, and a write waits for both (brokerRole=SYNC_MASTER, or replicaAck=%s)", inSync, r.ack)
	default:
		shortfall = fmt.Errorf("the group has %d in sync, the leader included, and minInSyncReplicas is %d", inSync, needed)
	}
	return settled, shortfall
}

// unsettled reports whether the machine has news coming.
func (r *Replica) unsettled() bool {
	if r.lead == nil {
		return false
	}
	settled, shortfall := r.settlement()
	return settled > r.lead.settled || (shortfall == nil) != (r.lead.shortfall == nil)
}

// Awaits reports whether a follower that is catching up still needs an entry up to this one.
func (r *Replica) Awaits(index uint64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lead != nil {
		for _, f := range r.lead.followers {
			if f.match < index && f.match >= r.log.Start().Index && f.stuck < stuckTicks && f.silent < electionTicks {
				return true
			}
		}
	}
	return false
}
