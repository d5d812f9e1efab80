package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/varvemq/varve/internal/disk"
)

// VoteFile holds the Raft term and vote.
const VoteFile = "vote"

// ballot is the part of Raft's hard state that must survive a crash.
type ballot struct{ term, vote uint64 }

// votes is the slot file that holds
//
//	term:8 vote:8 commit:8
//
// The commit index may lag. It lets a node that restarts alone serve what it had applied, and
// it never lags a change of members that has been applied.
type votes struct {
	mu     sync.Mutex
	file   *disk.SlotFile
	stored ballot
	commit uint64
}

const votesBytes = 24

func (v *votes) encode() []byte {
	le := binary.LittleEndian
	return le.AppendUint64(le.AppendUint64(le.AppendUint64(nil, v.stored.term), v.stored.vote), v.commit)
}

// CheckVoteFormat fails if the vote is a later release's, and changes nothing. Open reports any other fault.
func CheckVoteFormat(fsys disk.FS, root string) error {
	if _, err := disk.ReadSlotFile(fsys, filepath.Join(root, VoteFile)); errors.Is(err, disk.ErrVersion) {
		return err
	}
	return nil
}

func openVotes(fsys disk.FS, root string) (*votes, error) {
	name := filepath.Join(root, VoteFile)
	file, data, err := disk.OpenSlotFile(fsys, name)
	if err != nil {
		return nil, err
	}
	if len(data) != votesBytes {
		return nil, errors.Join(fmt.Errorf("%w: %s has %d bytes", disk.ErrCorrupt, name, len(data)), file.Close())
	}
	le := binary.LittleEndian
	return &votes{file: file, stored: ballot{le.Uint64(data), le.Uint64(data[8:])}, commit: le.Uint64(data[16:])}, nil
}

func createVotes(fsys disk.FS, root string, b ballot, commit uint64) (v *votes, err error) {
	v = &votes{stored: b, commit: commit}
	v.file, err = disk.CreateSlotFile(fsys, filepath.Join(root, VoteFile), v.encode())
	return v, err
}

// cast stores a ballot. It fills both slots, so that damage to one cannot bring back an earlier vote.
func (v *votes) cast(b ballot) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if b == v.stored {
		return nil
	}
	v.stored = b
	if err := v.file.Write(v.encode()); err != nil {
		return err
	}
	return v.file.Write(v.encode())
}

func (v *votes) noteCommit(index uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if index <= v.commit {
		return nil
	}
	v.commit = index
	return v.file.Write(v.encode())
}

// ResetCommit says that a log just copied is committed up to an entry. With keepVote it keeps the term and
// vote in root, which must be there; a node under a new id has none.
func ResetCommit(fsys disk.FS, root string, commit uint64, keepVote bool) error {
	var kept ballot
	if keepVote {
		old, err := openVotes(fsys, root)
		if err != nil {
			return voteError(err)
		}
		kept = old.stored
		if err := old.file.Close(); err != nil {
			return err
		}
	}
	v, err := createVotes(fsys, root, kept, commit)
	if err != nil {
		return err
	}
	return v.file.Close()
}
