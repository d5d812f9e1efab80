package replica

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/varvemq/varve/internal/peer"
)

const (
	// TickInterval is the unit of the group's clock. Only the count of ticks matters, never the time of day.
	TickInterval   = 50 * time.Millisecond
	heartbeatTicks = 2
	// A follower stands for election after one to two times electionTicks of silence, so that even a
	// split vote is over within 3 s.
	electionTicks = 14
	// unappliedBytesMax stops a follower from taking entries faster than it applies them.
	unappliedBytesMax = 128 << 20
)

// Tick moves the clock on by TickInterval.
func (r *Replica) Tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted.Load() || r.awaitsPeer {
		return
	}
	r.leaderSilent++
	r.storage.allow(r.catchUpRate * int64(TickInterval) / int64(time.Second))
	r.node.Tick()
	r.collect()
	if r.leader == r.id { // even before it serves: its first entry may need a laggard to be committed
		r.warnLaggards()
	}
	if r.lead != nil {
		r.tickLeader()
	}
	r.dispatch()
}

// Receive takes a message from a peer.
func (r *Replica) Receive(from peer.Origin, m *raftpb.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halted.Load() || r.awaitsPeer || from.Lineage != r.lineage || m.GetTo() != r.id || !r.accepts(m) {
		return
	}
	if r.members.ByID(m.GetFrom()) == nil {
		r.stranger = Member{ID: m.GetFrom(), Address: from.Address}
	}
	if ofElection(m) {
		r.learnCommit(m)
	}
	if m.GetType() == raftpb.MsgVoteResp && !m.GetReject() {
		// Raft lets others' votes elect a node that has yet to store its own. With a stalled disk it would keep the lead
		// and never serve, and after a crash it could win the same term again. So a vote waits behind this node's writes.
		r.toWrite = append(r.toWrite, &raftpb.Message{Responses: []*raftpb.Message{m}})
	} else {
		_ = r.node.Step(m) // it refuses only answers from nodes that have left
	}
	r.collect()
	if m.GetFrom() == r.leader && m.GetTerm() == r.ballot.term {
		r.leaderSilent = 0
	}
	if r.lead != nil {
		if f := r.lead.followers[m.GetFrom()]; f != nil {
			f.silent = 0
		}
		if m.GetType() == raftpb.MsgAppResp {
			r.observe()
		}
	}
	r.dispatch()
}

// accepts keeps from Raft what it would panic on, or must not act on.
func (r *Replica) accepts(m *raftpb.Message) bool {
	current := m.GetTerm() >= r.ballot.term
	switch m.GetType() {
	case raftpb.MsgHeartbeat:
		// A heartbeat names no entry beyond those that this node has acknowledged.
		if current && m.GetCommit() > r.lastIndex {
			r.halt(fmt.Errorf("%w: the leader knows that it had entry %d, and its log ends at %d", ErrAmnesia, m.GetCommit(), r.lastIndex))
			return false
		}
	case raftpb.MsgSnap:
		if term, _ := r.storage.Term(m.GetIndex()); m.GetIndex() <= r.applied || term == m.GetLogTerm() {
			m.Type = raftpb.MsgApp.Enum() // as an empty append, it tells the leader where to go on from
			return true
		} else if current && r.log.Synced().Index == r.lastIndex && len(r.toWrite) == 0 && r.writing == 0 {
			r.halt(&BehindError{m.GetIndex()})
		}
		return false
	case raftpb.MsgApp:
		return r.storage.unappliedBytes < unappliedBytesMax || r.node.BasicStatus().GetCommit() == r.applied
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp, raftpb.MsgTimeoutNow,
		raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp:
	default:
		return false
	}
	return true
}

func ofElection(m *raftpb.Message) bool {
	kind := m.GetType()
	return kind == raftpb.MsgVote || kind == raftpb.MsgVoteResp || kind == raftpb.MsgPreVote || kind == raftpb.MsgPreVoteResp
}

// learnCommit takes from an election's message that a change of members is committed. Raft hears that only from a
// leader, and there may never be one: a node with the longest log does not stand if it has not heard that it votes.
func (r *Replica) learnCommit(m *raftpb.Message) {
	index, term := m.GetCommit(), m.GetRejectHint()
	if r.liveLeader() != 0 || index <= r.node.BasicStatus().GetCommit() {
		return
	}
	unapplied := r.storage.cached(r.applied + 1)
	if count := index - r.applied; count > uint64(len(unapplied)) || unapplied[count-1].GetTerm() != term ||
		!slices.ContainsFunc(unapplied[:count], func(e *raftpb.Entry) bool { return e.GetType() != raftpb.EntryNormal }) {
		return
	}
	// An empty append says just that. Its sender does not lead, so it is forgotten at once.
	_ = r.node.Step(&raftpb.Message{
		Type: raftpb.MsgApp.Enum(), From: m.From, To: m.To, Term: new(r.ballot.term), Index: &index, LogTerm: &term, Commit: &index,
	})
	_ = r.node.ForgetLeader()
}

// warnLaggards tells each follower that needs released entries where the log starts. Raft's own snapshots are
// not used: a copy takes too long to be one message, so the follower fetches it.
func (r *Replica) warnLaggards() {
	start := r.log.Start()
	r.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if progress.Next <= start.Index && id != r.id && progress.RecentActive {
			r.send(&raftpb.Message{
				Type: raftpb.MsgSnap.Enum(), From: &r.id, To: &id, Term: new(r.ballot.term), Index: &start.Index, LogTerm: &start.Term,
			})
		}
	})
}

func (r *Replica) send(m *raftpb.Message) {
	to := r.members.ByID(m.GetTo())
	if r.stranger.ID == m.GetTo() && to == nil {
		to = &r.stranger
	}
	from := peer.Origin{Lineage: r.lineage}
	if self := r.members.ByID(r.id); self != nil {
		from.Address = self.Address
	}
	if ofElection(m) {
		m.Commit, m.RejectHint = new(r.storage.applied.Index), new(r.storage.applied.Term) // Raft uses neither here
	}
	if to != nil && r.network != nil {
		r.network.Send(r.resolve(*to), from, m)
	}
}
