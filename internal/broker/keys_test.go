package broker_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/object"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// search returns the bodies that a query finds, having checked that each hit describes its message.
func (r *rig) search(q broker.KeyQuery) (string, error) {
	r.t.Helper()
	var batch reader.Batch
	hits, err := r.FindByKey(q, &batch)
	messages := r.decode(&batch)
	r.equal("hits", len(hits), len(messages))
	for i, hit := range hits {
		r.equal("offset", hit.Offset, messages[i].Offset)
		r.equal("topic", r.store.State().TopicByID(hit.Queue.Topic).Name, string(messages[i].Topic))
	}
	return bodies(messages), err
}

func (r *rig) finds(q broker.KeyQuery, want string) {
	r.t.Helper()
	got, err := r.search(q)
	if r.ok(err); got != want {
		r.t.Fatalf("%+v finds %q, want %q", q, got, want)
	}
}

// sealKeys sends enough keys to move those before them from memory to the disk.
func (r *rig) sealKeys() {
	for range 2 {
		r.send(second, "filler", "KEYS", strings.Repeat("x ", 10_000))
	}
}

func TestKeysAreFoundByKindTopicAndTime(t *testing.T) {
	acrossRestarts(t, func(r *rig, restart func()) {
		r.putTopic("refunds", 1, state.PermRead|state.PermWrite)
		r.send(orders, "a", "KEYS", "k1 k2 k1", "UNIQ_KEY", "id-a")
		r.advance(time.Second)
		r.send(broker.Queue{Topic: "refunds"}, "b", "KEYS", "k1 id-a", "ORIGIN_MESSAGE_ID", "origin")
		r.sealKeys()
		r.advance(time.Second)
		r.ok(errOf(r.SendAndWait(newBatch(second,
			message.BatchItem{Body: []byte("c"), Properties: properties("KEYS", "k1")},
			message.BatchItem{Body: []byte("d"), Properties: properties("KEYS", "k11", "UNIQ_KEY", "id-d")}))))
		generated := r.send(orders, "e")
		for range 2 {
			for q, want := range map[broker.KeyQuery]string{
				{Key: "k1"}:                                       "a b c",
				{Key: "k1", Max: 2}:                               "b c",
				{Key: "k1", Topic: "orders"}:                      "a c",
				{Key: "k1", Topic: "refunds", Max: 1}:             "b",
				{Key: "k1", From: epoch + 1000, To: epoch + 1000}: "b",
				{Key: "k1", From: epoch + 1001}:                   "c",
				{Key: "k1", To: epoch + 999}:                      "a",
				{Key: "k1", Topic: "TBW102"}:                      "",
				{Key: "k1 k2"}:                                    "",
				{Key: "k"}:                                        "",
				{Key: "id-a"}:                                     "a b",
				{Key: "id-a", By: broker.ByKey}:                   "b",
				{Key: "id-a", By: broker.ByUniqueID, Max: 1}:      "a",
				{Key: "id-d", By: broker.ByUniqueID}:              "d",
				{Key: "origin", By: broker.ByOriginID}:            "b",
				{Key: "origin", By: broker.ByUniqueID}:            "",
				{Key: string(generated.UniqueKey)}:                "e",
			} {
				r.finds(q, want)
			}
			restart()
		}

		r.expireBefore(epoch + 1)
		r.finds(broker.KeyQuery{Key: "k1"}, "b c")
		r.ok(errOf(r.DeleteTopic("refunds")))
		r.putTopic("refunds", 1, state.PermRead|state.PermWrite)
		r.finds(broker.KeyQuery{Key: "k1"}, "c")
	})
}

func TestKeysWithTheSameHashAreToldApart(t *testing.T) {
	r := start(t)
	const one, other = "order-129730", "order-23365551"
	r.equal("hashes", state.AppendKeyHashes(nil, properties("KEYS", one)), state.AppendKeyHashes(nil, properties("KEYS", other)))
	r.send(orders, "one", "KEYS", one)
	r.send(orders, "other", "KEYS", other)
	r.finds(broker.KeyQuery{Key: one, Max: 1}, "one")
	r.finds(broker.KeyQuery{Key: other}, "other")
}

func TestAParkedMessageIsFoundWhileItWaits(t *testing.T) {
	acrossRestarts(t, func(r *rig, restart func()) {
		r.send(orders, "soon", "KEYS", "k", "TIMER_DELAY_SEC", "1")
		recalled := r.send(orders, "recalled", "KEYS", "k", "TIMER_DELAY_SEC", "1")
		var halves []broker.Receipt
		for _, body := range []string{"committed", "undone", "undecided"} {
			halves = append(halves, r.send(orders, body, "KEYS", "k", "TRAN_MSG", "true", "PGROUP", "shop"))
		}
		r.sealKeys()
		q := broker.KeyQuery{Topic: "orders", Key: "k"}
		r.finds(q, "soon recalled committed undone undecided")

		r.ok(errOf(r.Await(func(w *broker.Writer) error { return w.Recall(broker.Recall{Address: recalled.Address}, 0) })))
		for i, half := range halves[:2] {
			r.ok(errOf(r.Await(func(w *broker.Writer) error {
				return w.EndTransaction(broker.End{Address: half.Address, Commit: i == 0}, 0)
			})))
		}
		r.advance(2 * time.Second)
		r.ok(errOf(r.RunDue()))
		restart()
		r.finds(q, "undecided committed soon")
		r.finds(broker.KeyQuery{Key: "k", Settled: true}, "soon recalled committed undone undecided committed soon")

		r.expireBefore(epoch + 3000)
		restart()
		r.finds(q, "undecided")
	})
}

func TestADamagedCandidateIsNamedAndHidesNoOther(t *testing.T) {
	r := start(t)
	for _, body := range []string{"before", "victim", "after"} {
		r.send(orders, body, "KEYS", "k")
	}
	r.ok(r.store.Close())
	r.flipIn("victim")
	r.open()

	got, err := r.search(broker.KeyQuery{Key: "k"})
	r.equal("found", got, "before after")
	r.refused(err, broker.Damaged, "/store/commitlog/00000000000000000000.seg")
}

func TestASearchThatIsCutShortSaysSo(t *testing.T) {
	t.Run("bytes", func(t *testing.T) {
		r := start(t)
		for _, letter := range []string{"a", "b", "c"} {
			r.send(orders, strings.Repeat(letter, 3<<20), "KEYS", "k")
		}
		got, err := r.search(broker.KeyQuery{Key: "k"})
		r.refused(err, broker.Invalid, "at most 8 MiB")
		r.equal("found", got == strings.Repeat("b", 3<<20)+" "+strings.Repeat("c", 3<<20), true)
	})
	t.Run("candidates", func(t *testing.T) {
		r := start(t)
		r.send(orders, "wanted", "UNIQ_KEY", "k")
		r.advance(time.Second)
		items := make([]message.BatchItem, 1024)
		for i := range items {
			items[i] = message.BatchItem{Body: []byte("x"), Properties: properties("KEYS", "k")}
		}
		for range 64 {
			r.ok(errOf(r.SendAndWait(newBatch(second, items...))))
		}
		r.refused(errOf(r.search(broker.KeyQuery{Key: "k", By: broker.ByUniqueID})), broker.Invalid, "stopped after 65536 candidates")
		r.finds(broker.KeyQuery{Key: "k", To: epoch}, "wanted")
		r.finds(broker.KeyQuery{Key: "k", Max: 5000}, strings.Repeat("x ", broker.KeyHitsMax-1)+"x")
	})
}

func TestASearchLooksInto8192SealedObjects(t *testing.T) {
	t.Parallel()
	const objects = 8193
	r := start(t)
	r.manualLayers = true
	r.restart()
	for _, key := range []string{"oldest", "second"} {
		r.send(orders, key, "KEYS", key+" both")
		r.advance(time.Second)
	}
	r.ok(errOf(r.SendAndWait(newBatch(orders, slices.Repeat([]message.BatchItem{{Body: []byte("x"), Properties: properties("KEYS", "k")}}, objects-2)...))))
	r.advance(time.Second)
	mover, q := r.store.Mover(), state.QueueKey{Topic: r.store.State().Topic("orders").ID}
	packer := mover.NewPacker(func(data []byte, footer *object.Footer) error { return mover.AddCold(t.Context(), data, footer) })
	for offset := range int64(objects) {
		r.ok(errors.Join(packer.Pack(t.Context(), []state.Span{{Queue: q, From: offset, To: offset + 1}}), packer.Close()))
	}
	r.ok(errors.Join(r.SealBelow(r.millis.Load()), r.store.State().Unindex([]state.Span{{Queue: q, To: objects}})))

	r.finds(broker.KeyQuery{Key: "both", From: epoch + 1}, "second") // which leaves out one object
	for key, want := range map[string]string{"both": "second", "oldest": ""} {
		got, err := r.search(broker.KeyQuery{Key: key})
		r.refused(err, broker.Invalid, "8192 sealed objects")
		r.equal("found by "+key, got, want)
	}
	r.finds(broker.KeyQuery{Key: "oldest", To: epoch}, "oldest")
}

func TestSearchesThatCannotBeServedAreRefused(t *testing.T) {
	r := start(t, func(c *config.Config) { c.KeyIndex = false })
	r.send(orders, "a", "KEYS", "k")
	r.refused(errOf(r.search(broker.KeyQuery{Key: "k"})), broker.NotFound, "messageIndexEnable")
	r.refused(errOf(r.search(broker.KeyQuery{})), broker.Invalid, "empty")
	r.refused(errOf(r.search(broker.KeyQuery{Key: "k", Max: -1})), broker.Invalid, "not -1")
	r.refused(errOf(r.search(broker.KeyQuery{Key: "k", From: 2, To: 1})), broker.Invalid, "before it begins")
	r.refused(errOf(r.search(broker.KeyQuery{Key: "k", Topic: "absent"})), broker.NoTopic, "absent")
	r.config.Permission = state.PermWrite
	r.restart()
	r.refused(errOf(r.search(broker.KeyQuery{Key: "k"})), broker.Forbidden, "brokerPermission")
}

func TestAnIdleBrokerReclaimsTheKeysOfADeletedTopic(t *testing.T) {
	r := start(t)
	for range 40 {
		r.sealKeys()
	}
	r.ok(errOf(r.DeleteTopic("orders")))
	r.equal("sweeping after the deletion", r.store.State().SweepingKeys(), true)
	r.ok(r.Expire())
	r.equal("sweeping after a round of expiry", r.store.State().SweepingKeys(), false)
}
