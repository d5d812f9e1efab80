package tier

import (
	"context"
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// roundsMax bounds the snapshots that one manifest tries.
const roundsMax = 16

// manifestWriter writes the files of one manifest.
type manifestWriter struct {
	Manifest
	mover *Mover
	put   func(name string, data []byte) error
	gaps  []state.Span                    // are not packed
	held  map[state.QueueKey][]state.Span // by its objects

	changes uint64 // the state's count, at the snapshot
}

func (m *Mover) newManifestWriter(home string, put func(string, []byte) error) *manifestWriter {
	return &manifestWriter{mover: m, put: put, held: map[state.QueueKey][]state.Span{}, Manifest: Manifest{
		Version: manifestVersion, Home: home, Broker: m.Config.BrokerName, Retention: DefaultRetention(m.Config),
		ID: ManifestID{Epoch: m.Epoch, Index: m.State.Progress().Applied, Group: m.Group, Token: uint64(newObjectID())},
	}}
}

// writeBody writes all but the head.
//
// Messages are read from the running store, where one can expire or be compacted away before its turn, although the
// snapshot owes it. Holding that up for as long as a backup takes would fill the disk. Instead the work goes on from a
// new snapshot, which owes nothing that went before it, until one is not outlived. Each has only the newest to pack.
func (w *manifestWriter) writeBody(ctx context.Context) error {
	packed := map[state.QueueKey]int64{}
	for range roundsMax {
		if done, err := w.round(ctx, packed); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("new messages were expiring or being compacted while they were read, %d times over", roundsMax)
}

func (w *manifestWriter) round(ctx context.Context, packed map[state.QueueKey]int64) (done bool, err error) {
	m := w.mover
	w.Time = m.Now().UTC()
	if _, err := m.Broker.Term(); err != nil {
		return false, err
	}
	export, err := m.State.Export(!w.Backup)
	if err != nil {
		return false, err
	}
	defer export.Close()
	var spans []state.Span
	for _, q := range export.Queues {
		if from := max(w.firstOwed(q), packed[q.Key]); from < q.Max {
			spans, packed[q.Key] = append(spans, state.Span{Queue: q.Key, From: from, To: q.Max}), q.Max
		}
	}
	if err := w.pack(ctx, spans); err != nil {
		return false, err
	} else if outlived, err := export.Outlived(spans); outlived || err != nil {
		return false, err
	}
	w.changes = export.Changes
	for _, q := range export.Queues {
		for _, lost := range outsideGaps([]state.Span{{Queue: q.Key, From: w.firstOwed(q), To: q.Max}}, w.held[q.Key]) {
			w.Missing += lost.To - lost.From
		}
	}
	return true, w.dump(ctx, export)
}

// firstOwed returns the offset from which the manifest's own objects must hold a queue.
func (w *manifestWriter) firstOwed(q state.ExportedQueue) int64 {
	if w.Backup {
		return q.Min
	}
	return max(q.Min, q.Tiered)
}

func (w *manifestWriter) pack(ctx context.Context, spans []state.Span) error {
	if spans = outsideGaps(spans, w.gaps); len(spans) == 0 {
		return nil
	}
	p := w.mover.NewPacker(func(data []byte, footer *object.Footer) error {
		for _, b := range footer.Blocks {
			q := state.QueueOf(b.Queue)
			if held, last := w.held[q], len(w.held[q])-1; last >= 0 && held[last].To == b.From {
				held[last].To = b.To
			} else {
				w.held[q] = append(held, state.Span{Queue: q, From: b.From, To: b.To})
			}
		}
		return w.add(&w.Objects, objectSuffix, data)
	})
	if err := p.Pack(ctx, spans); err != nil {
		return err
	}
	return p.Close()
}

func (w *manifestWriter) add(files *[]checkedFile, suffix string, data []byte) error {
	name := w.ID.numbered(w.Home, len(*files), suffix)
	*files = append(*files, checkFile(data))
	return w.put(name, data)
}

func (w *manifestWriter) dump(ctx context.Context, export *state.Export) error {
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(partBytes))
	if err != nil {
		return err
	}
	var records state.Builder
	var part []byte
	for more := true; more && err == nil; records.Reset() {
		if more, err = export.Next(&records, partBytes); err == nil {
			part = encoder.EncodeAll(records.Finish(), part[:0])
			err = errors.Join(ctx.Err(), w.add(&w.Parts, partSuffix, part))
		}
	}
	w.TierBytes = export.TierBytes
	return err
}

func (w *manifestWriter) writeHead() error {
	head, err := w.encode()
	if err != nil {
		return err
	}
	return w.put(w.ID.file(w.Home, headSuffix), head)
}
