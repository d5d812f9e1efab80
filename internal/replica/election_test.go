package replica

import (
	"errors"
	"log/slog"
	"testing"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/peer"
)

// quietMachine has nothing to propose.
type quietMachine struct{ Machine }

func (quietMachine) Synced(uint64) {}

func TestACandidateDoesNotLeadBeforeItsOwnVoteIsStored(t *testing.T) {
	fsys, options := simdisk.New(1), commitlog.Options{Salt: 1}
	if err := errors.Join(commitlog.Create(fsys, "/log", options), ResetCommit(fsys, "/", 0, false)); err != nil {
		t.Fatal(err)
	}
	log, _, err := commitlog.Open(fsys, "/log", options)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	r, err := Open(Options{
		FS: fsys, Root: "/", Log: log, Identity: Identity{Node: 1, Founders: voters(1, 2, 3).Members},
		Manual: true, Logger: slog.New(slog.DiscardHandler), Changed: func() {},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	r.Start(quietMachine{})
	for range 2 * electionTicks {
		r.Tick()
	}
	for _, kind := range []raftpb.MessageType{raftpb.MsgPreVoteResp, raftpb.MsgVoteResp} {
		for _, from := range []uint64{2, 3} {
			r.Receive(peer.Origin{}, &raftpb.Message{Type: &kind, From: &from, To: new(uint64(1)), Term: new(uint64(1))})
		}
	}
	if status := r.Status(); status.Term != 1 || status.Leader != 0 {
		t.Fatalf("while its disk takes nothing: %+v", status)
	}
	r.Work(Write)
	r.Work(Sync)
	if status := r.Status(); status.Leader != 1 {
		t.Fatalf("with its vote stored: %+v", status)
	}
}

func TestARequestForAVoteTellsALearnerThatItsPromotionIsCommitted(t *testing.T) {
	promotion, err := proto.Marshal(voters(1, 2).confChange())
	fsys, options := simdisk.New(1), commitlog.Options{Salt: 1}
	if err = errors.Join(err, commitlog.Create(fsys, "/log", options), ResetCommit(fsys, "/", 0, false)); err != nil {
		t.Fatal(err)
	}
	log, _, err := commitlog.Open(fsys, "/log", options)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if err := log.Append([]commitlog.Entry{{Index: 1, Term: 1, Type: uint8(raftpb.EntryConfChange), Payload: promotion}, {Index: 2, Term: 1}}); err != nil {
		t.Fatal(err)
	}
	r, err := Open(Options{
		FS: fsys, Root: "/", Log: log, Identity: Identity{Node: 1, Founders: []Member{{ID: 1}, {ID: 2, Votes: true}}},
		Manual: true, Logger: slog.New(slog.DiscardHandler), Changed: func() {},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for _, c := range []struct{ term, commit uint64 }{{2, 0}, {1, 1}} { // an entry of another term proves nothing
		r.Receive(peer.Origin{}, &raftpb.Message{
			Type: raftpb.MsgPreVote.Enum(), From: new(uint64(2)), To: new(uint64(1)), Term: new(uint64(2)), Commit: new(uint64(1)), RejectHint: &c.term,
		})
		if status := r.Status(); status.Commit != c.commit || status.Leader != 0 {
			t.Fatalf("told of term %d: %+v", c.term, status)
		}
	}
}
