package tier

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/klauspost/compress/zstd"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// Restoration makes the log and the cold objects of a new store from a manifest.
type Restoration struct {
	Source
	Manifest *Manifest
	// Claim, unless zero, has the new store adopt the manifest's home and leave the tier's objects there.
	Claim ManifestID
	// Partial goes on without the objects that are missing or damaged.
	Partial bool
	Cold    blob.Store
	// Append adds an entry to the new log.
	Append   func(payload []byte) error
	Progress func(Progress)

	state.Imported
	Skipped []error // what Partial has passed over

	progress Progress
}

// NewClaim returns the id under which a new store takes a home over.
func NewClaim(group, epoch uint64) ManifestID {
	return ManifestID{Epoch: epoch, Group: group, Token: uint64(newObjectID())}
}

func (r *Restoration) adopts() bool { return r.Claim != ManifestID{} }

// Run changes nothing in the source.
func (r *Restoration) Run(ctx context.Context) error {
	m := r.Manifest
	if r.progress.Total = m.Bytes(); !r.adopts() {
		r.progress.Total += m.TierBytes
	}
	// The manifest's own files come first, because a running broker soon prunes them.
	if err := r.importState(ctx); err != nil {
		return err
	}
	for i, file := range m.Objects {
		name := m.ID.numbered(m.Home, i, objectSuffix)
		data, err := r.readChecked(ctx, name, file, object.BytesMax)
		if err := r.keep(ctx, name, data, file.Size, err); err != nil {
			return err
		}
	}
	for i := 0; i < len(r.Objects) && !r.adopts(); i++ {
		o := &r.Objects[i]
		data, err := r.read(ctx, o.Name, o.Size, object.BytesMax)
		if err := r.keep(ctx, o.Name, data, o.Size, err); err != nil {
			return err
		}
	}
	return nil
}

// Announce shows a step that reads nothing from the source.
func (r *Restoration) Announce(step string) { r.advance(step, 0) }

func (r *Restoration) advance(step string, bytes int64) {
	r.progress.Step, r.progress.Done = step, r.progress.Done+bytes
	r.Progress(r.progress)
}

func (r *Restoration) readChecked(ctx context.Context, name string, want checkedFile, sizeMax int64) ([]byte, error) {
	data, err := r.read(ctx, name, want.Size, sizeMax)
	if err != nil {
		return nil, err
	} else if checkFile(data) != want {
		err = fmt.Errorf("%w: %s in %s fails its checksum", disk.ErrCorrupt, name, r.Store)
	}
	return data, err
}

func (r *Restoration) importState(ctx context.Context) error {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(partBytesMax))
	if err != nil {
		return err
	}
	defer decoder.Close()
	var entry state.Builder
	var payload []byte
	for i, file := range r.Manifest.Parts {
		name := r.Manifest.ID.numbered(r.Manifest.Home, i, partSuffix)
		part, err := r.readChecked(ctx, name, file, partBytesMax)
		if err != nil {
			return r.explain(ctx, err)
		} else if payload, err = decoder.DecodeAll(part, payload[:0]); err != nil {
			return fmt.Errorf("%w: %s in %s: %w", disk.ErrCorrupt, name, r.Store, err)
		}
		records := state.ReadRecords(payload)
		for entry.Reset(); err == nil && records.Next(); {
			err = r.Import(&entry, &records.Record, r.adopts())
		}
		if err := errors.Join(err, records.Err()); err != nil {
			return fmt.Errorf("%s in %s: %w", name, r.Store, err)
		} else if err := errors.Join(ctx.Err(), r.Append(entry.Finish())); err != nil {
			return err
		}
		r.advance("restoring the state", file.Size)
	}
	if !r.adopts() {
		return nil
	}
	record, err := ledger{
		Home: r.Manifest.Home, Place: r.Store.String(), Known: []ManifestID{r.Claim}, Taken: map[ManifestID]int64{r.Manifest.ID: r.Manifest.Time.UnixMilli()},
	}.record()
	if err != nil {
		return err
	}
	entry.Reset()
	entry.Add(&record)
	return r.Append(entry.Finish())
}

// keep makes an object that has been read, or has failed to be, a cold one. With Partial, that is so of a damaged one
// too if its footer is whole: its other blocks can be served.
func (r *Restoration) keep(ctx context.Context, name string, data []byte, size int64, readErr error) error {
	usable, err := false, readErr
	if readErr == nil || errors.Is(readErr, disk.ErrCorrupt) && data != nil {
		if usable, err = checkObject(data); err != nil {
			err = fmt.Errorf("%s in %s: %w", name, r.Store, err)
		} else {
			err = readErr
		}
	}
	if err := r.tolerate(ctx, err); err != nil {
		return err
	} else if usable {
		if err := r.Cold.Put(ctx, ColdName(newObjectID()), data); err != nil {
			return err
		}
	}
	r.advance("copying messages", size)
	return nil
}

func checkObject(data []byte) (usable bool, err error) {
	footer, err := object.ReadFooter(object.FromMemory(data), int64(len(data)))
	if err != nil {
		return false, err
	}
	for _, b := range footer.Blocks {
		if err := b.Check(data[b.Pos:][:b.Size]); err != nil {
			return true, err
		}
	}
	return true, nil
}

var errSuperseded = errors.New("its broker is running, and has replaced the manifest meanwhile; try again, or restore from a varve backup, which does not age")

// explain tells a file that was pruned from one that is lost.
func (r *Restoration) explain(ctx context.Context, err error) error {
	if errors.Is(err, blob.ErrNotFound) {
		if _, head := r.stat(ctx, r.Manifest.ID.file(r.Manifest.Home, headSuffix)); errors.Is(head, blob.ErrNotFound) {
			return errSuperseded
		}
	}
	return err
}

// tolerate returns nil for the loss of an object that Partial lets pass.
func (r *Restoration) tolerate(ctx context.Context, err error) error {
	if err = r.explain(ctx, err); !errors.Is(err, blob.ErrNotFound) && !errors.Is(err, blob.ErrShort) && !errors.Is(err, disk.ErrCorrupt) {
		return err
	} else if !r.Partial {
		return fmt.Errorf("%w; --partial restores what is left", err)
	}
	r.Skipped = append(r.Skipped, err)
	return nil
}

// Adopt fences the home's old owner, and then checks that the objects are there. If that fails, it withdraws.
func (r *Restoration) Adopt(ctx context.Context) error {
	claim := r.Claim.file(r.Manifest.Home, claimSuffix)
	err := Retry(ctx, r.Timeout, func(ctx context.Context) error { return r.Store.Put(ctx, claim, nil) })
	if err == nil {
		var listed shelf
		if listed, err = r.shelf(ctx, r.Manifest.Home); err == nil && listed.newest != r.Claim {
			err = fmt.Errorf("another store has taken %s over meanwhile", r.Manifest.Home)
		} else if err == nil && r.Manifest.Stopped && !listed.stopped[r.Manifest.ID] {
			err = fmt.Errorf("the broker that owns %s has started meanwhile", r.Manifest.Home)
		}
	}
	// One listing spares most objects a request of their own.
	sizes := map[string]int64{}
	listing, cancel := context.WithTimeout(ctx, r.Timeout)
	_ = r.Store.List(listing, path.Join(r.Manifest.Home, objectsDir), func(info blob.Info) error { sizes[info.Name] = info.Size; return nil })
	cancel()
	r.progress = Progress{Total: r.Manifest.TierBytes}
	for i := 0; i < len(r.Objects) && err == nil; i++ {
		o := &r.Objects[i]
		info := blob.Info{Size: sizes[o.Name]}
		if info.Size != o.Size {
			info, err = r.stat(ctx, o.Name)
		}
		if err == nil && info.Size != o.Size {
			err = fmt.Errorf("%w: %s in %s has %d bytes, not %d", blob.ErrShort, o.Name, r.Store, info.Size, o.Size)
		}
		err = r.tolerate(ctx, err)
		r.advance("checking the tier", o.Size)
	}
	if err != nil {
		err = errors.Join(err, Retry(context.WithoutCancel(ctx), r.Timeout, func(ctx context.Context) error { return r.Store.Delete(ctx, claim) }))
	}
	return err
}
