package tier

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/disk/simdisk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/state"
)

func TestAManifestIsPutOffWhileOverAGibibyteWaitsForUpload(t *testing.T) {
	st, _, err := state.Open(state.Options{FS: simdisk.New(1), Root: "/", Group: 1, Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) }})
	if err != nil {
		t.Fatal(err)
	}
	defer st.Close()
	// The state reads only an entry's records, so all entries can share one blank message.
	const messageBytes = 8 << 20
	blank, index := make([]byte, messageBytes, messageBytes+1<<10), uint64(0)
	store := func(q state.QueueKey, size uint32) {
		var b state.Builder
		b.Add(state.TopicRecord(&state.Topic{ID: 1, Name: "t", ReadQueues: 2, WriteQueues: 2}))
		b.Add(&state.Record{Kind: state.KindMessage, Queue: q, Offset: st.Bounds(q).Max, Address: message.Address(index), Size: size})
		index++
		if _, err := st.Apply([]commitlog.Entry{{Index: index, Term: 1, Payload: append(blank, b.Finish()...)}}); err != nil {
			t.Fatal(err)
		}
	}
	m := &Mover{Parts: Parts{State: st}}
	for range 1 << 30 / messageBytes {
		store(state.QueueKey{Topic: 1}, messageBytes)
	}
	if got := m.backlogBytes(); got != backlogBytesMax {
		t.Errorf("%d bytes wait, and the limit is %d", got, backlogBytesMax)
	}
	store(state.QueueKey{Topic: 1, ID: 1}, 1)
	m.place.seen.Store(true)
	if err := m.publish(t.Context(), new(survey)); err == nil || !strings.Contains(err.Error(), "1024 MiB have yet to be uploaded") {
		t.Errorf("got %v", err)
	}
}
