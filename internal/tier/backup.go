package tier

import (
	"context"
	"fmt"
	"strings"

	"github.com/varvemq/varve/internal/state"
)

const backupPrefix = "backup-"

// Progress says how far a backup or a restore has come. A total is an estimate.
type Progress struct {
	Step        string
	Done, Total int64 // bytes
}

// Backup hands put the files of a manifest that needs nothing else, in a home of its own. The last is its head.
// It needs the leader. data is valid only during a call.
func (m *Mover) Backup(ctx context.Context, put func(name string, data []byte, p Progress) error) (*Manifest, error) {
	gaps, err := m.Gaps()
	if err != nil {
		return nil, err
	}
	progress := Progress{Step: "backing up"}
	m.State.EachQueue(func(_ state.QueueKey, b state.Bounds) {
		progress.Total += max(b.Sealed[state.Cold], b.Sealed[state.Tier]) + min(waitingBytes(b), b.HotBytes)
	})
	w := m.newManifestWriter("", func(name string, data []byte) error {
		progress.Done += int64(len(data))
		progress.Total = max(progress.Total, progress.Done)
		return put(name, data, progress)
	})
	w.Backup, w.Home = true, fmt.Sprintf("%s%s-%08x", backupPrefix, m.Now().UTC().Format("20060102T150405Z"), uint32(w.ID.Token))
	// What is lost already must not keep the rest from being saved.
	w.gaps = gaps
	if err := w.writeBody(ctx); err != nil {
		return nil, err
	}
	return &w.Manifest, w.writeHead()
}

// IsBackupFile reports whether Backup could have given a file this name.
func IsBackupFile(name string) bool {
	id, suffix, ours := parseManifestFile(name)
	home, _, _ := strings.Cut(name, "/")
	return ours && strings.HasPrefix(home, backupPrefix) && name == id.file(home, suffix)
}
