package replica

import (
	"bytes"
	"errors"
	"log/slog"
	"testing"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/peer"
)

// loner is a replica that leads alone, with a machine that spoils each payload as soon as it may, and its network.
type loner struct {
	*Replica
	peer.Network
	waiting  []byte
	arriving []byte // during each proposal
	proposed map[uint64][]byte
	copied   int // payloads that came back in other memory
	sent     []*raftpb.Message
}

func newLoner(t *testing.T) *loner {
	fsys, options, l := simdisk.New(1), commitlog.Options{Salt: 1}, &loner{proposed: map[uint64][]byte{}}
	if err := errors.Join(commitlog.Create(fsys, "/log", options), ResetCommit(fsys, "/", 0, false)); err != nil {
		t.Fatal(err)
	}
	log, _, err := commitlog.Open(fsys, "/log", options)
	if err != nil {
		t.Fatal(err)
	}
	if l.Replica, err = Open(Options{
		FS: fsys, Root: "/", Log: log, Identity: Identity{Node: 1, Founders: []Member{{ID: 1, Name: "one", Votes: true}}}, Network: l,
		CatchUpRate: 1 << 20, Manual: true, Logger: slog.New(slog.DiscardHandler), Changed: func() {}, Fail: func(err error) { t.Error(err) },
	}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(l.Close(), log.Close()) })
	l.Start(l)
	l.work()
	return l
}

func (l *loner) work() {
	for step := range 12 {
		l.Work(Step(step % 3))
	}
}

func (l *loner) write(payload []byte) {
	l.waiting = bytes.Clone(payload)
	l.Work(Write)
}

func (*loner) Lead(bool) error                 { return nil }
func (*loner) Follow()                         {}
func (*loner) Regroup(bool)                    {}
func (*loner) Gather(time.Duration, time.Time) {}
func (*loner) Written(uint64)                  {}
func (*loner) Synced(uint64)                   {}
func (*loner) Settled(_, _ uint64, _ error)    {}
func (l *loner) Waiting() bool                 { return l.waiting != nil }

func (l *loner) Send(_ string, _ peer.Origin, m *raftpb.Message) { l.sent = append(l.sent, m) }

func (l *loner) Propose(index uint64) ([]byte, bool) {
	l.proposed[index], l.waiting = l.waiting, bytes.Clone(l.arriving)
	return l.proposed[index], false
}

func (l *loner) Apply(entries []commitlog.Entry) error {
	for _, e := range entries {
		if own := l.proposed[e.Index]; own != nil && e.Type == commitlog.TypeRecords {
			if &own[0] != &e.Payload[0] {
				l.copied++
			}
			clear(own)
		}
	}
	return nil
}

func TestALoneLeaderCopiesNoPayloadAndANewMemberStillGetsThemWhole(t *testing.T) {
	l := newLoner(t)
	before := l.lastIndex
	l.write([]byte("while alone"))
	if err := l.Admit(Member{ID: 2, Name: "two", Address: "two"}, true); !errors.Is(err, ErrPending) {
		t.Fatal(err)
	}
	l.write([]byte("with a member on its way"))
	l.work()
	if l.copied != 1 {
		t.Errorf("%d payloads were copied, and only the second must be", l.copied)
	}
	l.Tick()
	probe := l.sent[0]
	l.sent = nil
	l.Receive(peer.Origin{}, &raftpb.Message{
		Type: raftpb.MsgAppResp.Enum(), From: new(uint64(2)), To: new(uint64(1)), Term: probe.Term, Index: probe.Index,
		Reject: new(true), RejectHint: &before,
	})
	if len(l.sent) != 1 || len(l.sent[0].Entries) != 3 {
		t.Fatalf("sent %v", l.sent)
	}
	if entries := l.sent[0].Entries; string(entries[0].Data) != "while alone" || string(entries[2].Data) != "with a member on its way" {
		t.Errorf("sent %v", entries)
	}
}

func TestTheSizeOfASyncIsNotTakenForLag(t *testing.T) {
	const size = 1 << 20
	l := newLoner(t)
	l.write(make([]byte, size))
	began := time.Now()
	l.Work(Sync)
	if took := time.Since(began); l.syncLag > took-size*timePerByte {
		t.Errorf("a lag of %v in a sync of %v", l.syncLag, took)
	}
}

func TestWhatArrivesDuringAProposalWaitsForTheNextTurn(t *testing.T) {
	l := newLoner(t)
	before := l.log.End().Index
	l.arriving = []byte("later")
	if l.write([]byte("first")); l.log.End().Index != before+1 {
		t.Errorf("one turn wrote %d entries", l.log.End().Index-before)
	}
}
