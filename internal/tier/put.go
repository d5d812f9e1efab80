package tier

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/varvemq/varve/internal/blob"
	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/state"
)

// newObjectID returns an id that no object has had.
func newObjectID() state.ObjectID {
	var random [8]byte
	_, _ = rand.Read(random[:]) // it has no failure
	return state.ObjectID(binary.BigEndian.Uint64(random[:])>>1 | 1)
}

// ColdName returns the name of a cold object.
func ColdName(id state.ObjectID) string { return fmt.Sprintf("%016x%s", id, objectSuffix) }

// pack writes objects to a layer. fill adds their messages.
func (m *Mover) pack(ctx context.Context, l state.Layer, fill func(*Packer) error) (err error) {
	m.building[l].Lock()
	defer m.building[l].Unlock()
	publish := func(data []byte, footer *object.Footer) error { return m.AddCold(ctx, data, footer) }
	if l == state.Tier {
		term, err := m.Broker.Term()
		if err := cmp.Or(err, m.Barred()); err != nil {
			return err
		}
		publish = func(data []byte, footer *object.Footer) error { return m.upload(ctx, term, data, footer) }
	} else if err := m.checkRoom(0); err != nil {
		return err
	}
	p := m.lastPackers[l]
	if m.lastPackers[l] = nil; p == nil {
		p = m.NewPacker(nil)
	}
	p.Publish, p.passOver = publish, nil
	p.pace.resume()
	if err = fill(p); err == nil {
		err = p.Close()
	}
	if p.pace.pause(); err == nil {
		m.lastPackers[l] = p
	}
	return err
}

// dropIdlePackers frees their buffers. A busy broker keeps them, since growing one copies it again and again.
func (m *Mover) dropIdlePackers() {
	for l := range m.lastPackers {
		if m.building[l].TryLock() {
			if p := m.lastPackers[l]; p != nil && time.Since(p.pace.ended) >= packerIdleMax {
				m.lastPackers[l] = nil
			}
			m.building[l].Unlock()
		}
	}
}

// AddCold makes an object durable in the cold layer, and serves its blocks from there.
func (m *Mover) AddCold(ctx context.Context, data []byte, footer *object.Footer) error {
	o := state.Object{ID: newObjectID(), Summary: footer.Summary}
	o.Name = ColdName(o.ID)
	if err := m.checkRoom(int64(len(data))); err != nil {
		return err
	}
	if err := m.call(ctx, state.Cold, func(ctx context.Context, s blob.Store) error { return s.Put(ctx, o.Name, data) }); err != nil {
		_ = m.delete(context.WithoutCancel(ctx), state.Cold, o.Name) // only its last sync may have failed; else Reconcile finds it
		return err
	}
	return m.State.AddCold(&o, footer.Blocks)
}

// upload logs an object only once the tier has given its footer back.
func (m *Mover) upload(ctx context.Context, term broker.Term, data []byte, footer *object.Footer) error {
	o := state.Object{ID: newObjectID(), Summary: footer.Summary}
	o.Name = fmt.Sprintf("%s/%s/%d-%s", m.CurrentHome(), objectsDir, m.Epoch, ColdName(o.ID))
	verified := verifiedBytes
	if len(m.firstUploads(footer.Blocks)) < len(footer.Blocks) {
		verified = len(data) // it replaces objects of the tier, which may be the only copies
	}
	if err := m.putVerified(ctx, o.Name, data, verified); err != nil {
		return err
	}
	for some := range slices.Chunk(footer.Blocks, state.BlocksPerRecordMax) {
		first := m.firstUploads(some)
		if err := m.Broker.Log(term, state.ObjectRecord(&o, some)); err != nil {
			return err
		}
		m.Meter.uploaded(first)
	}
	return nil
}

// verifiedBytes at an object's end are read back. The provider has checked the whole on its way in, and
// confirmInTier reads it whole before a local copy goes.
const verifiedBytes = 4096

func (m *Mover) putVerified(ctx context.Context, name string, data []byte, verified int) error {
	if err := m.checkHome(ctx); err != nil {
		return err
	}
	want := data[max(len(data)-verified, 0):]
	got := make([]byte, len(want))
	err := m.call(ctx, state.Tier, func(ctx context.Context, s blob.Store) error { return s.Put(ctx, name, data) })
	if err == nil {
		err = m.call(ctx, state.Tier, func(ctx context.Context, s blob.Store) error {
			return s.ReadAt(ctx, name, got, int64(len(data)-len(want)))
		})
	}
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%s gave %s back with other bytes than were put", m.stores[state.Tier], name)
	}
	return err
}
