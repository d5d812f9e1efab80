// Package replica runs etcd's Raft over the commit log. It turns proposals into entries, writes, syncs and
// replicates them, and applies them once they are committed. Raft hears that an entry is stable only after its sync.
package replica

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/peer"
)

const (
	// applyBytesMax bounds the committed entries that are handed to Apply and not yet finished.
	applyBytesMax = 64 << 20
	// A follower has at most this much on its way, in at most this many messages.
	inFlightBytesMax    = 16 << 20
	inFlightMessagesMax = 256
	// A leader keeps this much of what it has applied in memory, for followers that are a little behind.
	keptBytesMax = 8 << 20
)

// Machine is what the leader's entries come from and go to. No method may call the replica, but for Wake.
type Machine interface {
	// Lead says that this node leads, and has applied all that it inherited.
	Lead(alone bool) error
	// Follow says that it leads no more. What was proposed and not settled may or may not be committed.
	Follow()
	// Regroup says whether the group has other members, after a change.
	Regroup(alone bool)
	// Propose returns the payload of the entry with this index, or nil if nothing waits.
	// The payload must stay unchanged until that entry is applied, and may then be reused.
	// more says that another entry already waits behind it.
	Propose(index uint64) (payload []byte, more bool)
	// Gather may wait a moment for more to propose, given when the last sync ended, and how much longer it took than its size explains.
	Gather(syncLag time.Duration, syncEnded time.Time)
	// Waiting reports whether Propose would return a payload.
	Waiting() bool
	// Written says that the entries up to index are in the page cache, and Synced that they are on this node's disk.
	Written(index uint64)
	Synced(index uint64)
	// Apply takes committed entries, in order.
	Apply(entries []commitlog.Entry) error
	// Settled says which of the applied entries meet replicaAck. A shortfall says why the rest do not, and
	// that no more writes should be taken; it holds until the next call.
	Settled(settled, applied uint64, shortfall error)
}

// Options holds what a replica is made from.
type Options struct {
	FS       disk.FS
	Root     string
	Identity Identity
	Log      *commitlog.Log
	Past     Past

	Network peer.Network // nil if there can be no peers
	// Resolve, if not nil, may know a newer address for a member than the log does.
	Resolve func(Member) string
	// History, if not nil, says whether a member has what has left the log. It may neither block nor call the replica.
	History     func(id uint64) History
	Ack         config.AckMode
	InSyncMin   int
	CatchUpRate int64 // bytes a second by which a follower that is behind may gain
	// WriteDuringSync writes proposals at once, for sends that are answered from the page cache.
	// Otherwise they gather until the sync in progress ends, which makes fewer and larger entries.
	WriteDuringSync bool
	// Manual starts no goroutine: the caller drives Tick and Work.
	Manual bool

	Logger *slog.Logger
	// None of these may block or call the replica.
	// Changed is told when the leader or the members change, and Damaged of an entry that a follower needs.
	// Fail is told of the first failure, after which nothing is written, sent or applied.
	Changed func()
	Damaged func(*commitlog.DamageError)
	Fail    func(error)
}

// Replica is this node's member of its group.
type Replica struct {
	id, lineage uint64
	log         *commitlog.Log
	votes       *votes
	network     peer.Network
	resolve     func(Member) string
	history     func(id uint64) History
	ack         config.AckMode
	inSyncMin   int
	catchUpRate int64
	overlaps    bool
	manual      bool
	logger      *slog.Logger
	changed     func()
	machine     Machine
	pipeline

	mu                 sync.Mutex // guards what follows
	node               *raft.RawNode
	storage            storage
	members            Membership // as applied
	stranger           Member     // the last sender that members lacks, such as a leader that joined while this node was down
	ballot             ballot     // the latest that Raft has asked to store
	lastIndex, applied uint64
	appliedEnd         commitlog.Pos
	leader             uint64
	leaderSilent       int
	announced          uint64      // the leader that changed was last called for
	lead               *leadership // nil unless the machine leads
	awaitsPeer         bool
	toWrite            []*raftpb.Message
	writing            int               // taken from toWrite, and not yet in toSync
	toSync             []*raftpb.Message // Raft's responses, held back until what they speak of is durable
	toApply            []*raftpb.Message
}

// Open replays the log as far as it is known to be committed, and readies Raft for Start.
func Open(o Options) (*Replica, error) {
	end := o.Log.End()
	r := &Replica{
		id: o.Identity.Node, lineage: o.Identity.Lineage, log: o.Log, network: o.Network, resolve: o.Resolve, history: o.History,
		ack: o.Ack, inSyncMin: o.InSyncMin, catchUpRate: o.CatchUpRate, overlaps: o.WriteDuringSync, manual: o.Manual,
		logger: o.Logger, changed: o.Changed, lastIndex: end.Index, storage: storage{log: o.Log, damaged: o.Damaged},
	}
	if r.history == nil {
		r.history = func(uint64) History { return HistoryWhole }
	}
	if r.resolve == nil {
		r.resolve = func(m Member) string { return m.Address }
	}
	r.init(o.Fail)
	if err := r.recoverWithVotes(o); err != nil {
		if r.votes != nil && r.votes.file != nil {
			err = errors.Join(err, r.votes.file.Close())
		}
		return nil, err
	}
	if r.ballot = r.votes.stored; r.ballot.term < end.Term {
		r.ballot = ballot{term: end.Term}
	}
	r.awaitsPeer = r.members.Pair() && r.members.votes(r.id) && end.Index > 0
	r.storage.hard = &raftpb.HardState{Term: new(r.ballot.term), Vote: new(r.ballot.vote), Commit: new(r.applied)}
	r.storage.members = r.members.confState()
	var err error
	r.node, err = raft.NewRawNode(&raft.Config{
		ID: r.id, Storage: &r.storage, Applied: r.applied,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true, StepDownOnRemoval: true,
		AsyncStorageWrites: true, DisableProposalForwarding: true,
		MaxSizePerMsg: 1 << 20, MaxInflightMsgs: inFlightMessagesMax, MaxInflightBytes: inFlightBytesMax, MaxCommittedSizePerReady: applyBytesMax,
		Logger: &raft.DefaultLogger{Logger: slog.NewLogLogger(o.Logger.With("library", "raft").Handler(), slog.LevelDebug)},
	})
	if err != nil {
		return nil, errors.Join(err, r.votes.file.Close())
	}
	return r, nil
}

func (r *Replica) recoverWithVotes(o Options) error {
	var commit uint64
	var lost error
	if r.votes, lost = openVotes(o.FS, o.Root); lost == nil {
		commit = r.votes.commit
	} else if lost = voteError(lost); !errors.Is(lost, ErrVoteLost) {
		return lost
	}
	end := o.Log.End()
	if commit > end.Index {
		return fmt.Errorf("%w: entries %d to %d were committed, but the commit log ends before them", ErrAmnesia, end.Index+1, commit)
	}
	err := r.recover(o.Past, o.Identity.Founders, commit)
	if err != nil || lost == nil {
		return err
	} else if !r.members.alone() {
		return lost
	}
	// A node that is alone can have voted only for itself.
	if end.Term > 0 {
		o.Logger.Warn("the Raft vote is lost; taking the term from the log", "error", lost)
	}
	r.votes, err = createVotes(o.FS, o.Root, ballot{term: end.Term}, 0)
	return err
}

// Start joins the replica to its machine. The only voter of a group stands for election at once.
func (r *Replica) Start(m Machine) {
	r.mu.Lock()
	r.machine = m
	r.campaignUnopposed()
	r.mu.Unlock()
	if !r.manual {
		r.start()
	}
}

// Permit lets the restarted master of a pair lead: its slave has answered, and is not ahead of it.
func (r *Replica) Permit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.awaitsPeer {
		r.awaitsPeer = false
		r.campaignUnopposed()
	}
}

func (r *Replica) campaignUnopposed() {
	if r.members.OnlyVoter(r.id) && !r.awaitsPeer {
		_ = r.node.Campaign() // it has no failure
		r.collect()
		r.dispatch()
	}
}

// NoteCommit stores how far the log is applied, if this node has peers. Without it a restart only knows less.
func (r *Replica) NoteCommit() error {
	r.mu.Lock()
	applied, alone := r.applied, r.members.alone()
	r.mu.Unlock()
	if alone || r.halted.Load() {
		return nil
	}
	return r.votes.noteCommit(applied)
}

// Close stops the pipeline once the steps in progress end. Entries not yet applied stay in the log.
func (r *Replica) Close() error {
	r.mu.Lock()
	r.halted.Store(true)
	r.mu.Unlock()
	r.stop()
	return r.votes.file.Close()
}

// collect sorts what Raft wants done into the stages' queues, and sends its messages. The caller holds mu.
func (r *Replica) collect() {
	for r.node.HasReady() {
		ready := r.node.Ready()
		term := r.ballot.term
		for _, m := range ready.Messages {
			switch m.GetTo() {
			case raft.LocalAppendThread:
				r.queueWrite(m)
			case raft.LocalApplyThread:
				r.toApply = append(r.toApply, m)
			default:
				r.send(m)
			}
		}
		if ready.SoftState != nil {
			r.leader, r.leaderSilent = ready.Lead, 0
		}
		if r.lead != nil && (r.leader != r.id || r.ballot.term != term) {
			r.lead = nil
			r.machine.Follow()
			r.logger.Info("this node no longer leads its group", "term", r.ballot.term)
		}
	}
}

// dispatch wakes the stages that have work, after news from outside them. The caller holds mu.
func (r *Replica) dispatch() {
	if len(r.toWrite) > 0 || r.lead != nil && r.mayPropose() && r.machine.Waiting() {
		r.writer.wake()
	}
	if len(r.toApply) > 0 || r.unsettled() {
		r.applier.wake()
	}
	if leader := r.liveLeader(); leader != r.announced {
		r.announced = leader
		r.changed()
	}
}

func (r *Replica) queueWrite(m *raftpb.Message) {
	previous := r.ballot
	if m.Term != nil {
		r.ballot = ballot{m.GetTerm(), m.GetVote()}
	}
	if n := len(m.Entries); n > 0 {
		r.lastIndex = m.Entries[n-1].GetIndex()
	}
	// Most messages without entries only move the commit index, which need not be stored.
	if len(m.Entries) > 0 || len(m.Responses) > 0 || r.ballot != previous {
		r.toWrite = append(r.toWrite, m)
	}
}

// deliver passes on the responses of finished storage work. The caller holds mu.
func (r *Replica) deliver(responses []*raftpb.Message) error {
	for _, response := range responses {
		if response.GetTo() != r.id {
			r.send(response)
		} else if err := r.node.Step(response); err != nil && !errors.Is(err, raft.ErrStepPeerNotFound) {
			return fmt.Errorf("raft refused %v: %w", response.GetType(), err)
		}
	}
	r.collect()
	return nil
}
