package broker_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/message"
)

// holding is a consumer whose leases are renewed, and which has popped the messages a and b.
type holding struct {
	*rig
	holder *broker.Holder
	a, b   broker.Delivery
}

func withHolder(t *testing.T, name string, test func(h *holding)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := start(t)
			h := &holding{rig: r, holder: r.NewHolder(new(broker.Holdings))}
			defer h.holder.Close()
			r.sendAll(second, "a b")
			request := popOf(second, 2)
			result, err := h.holder.Pop(t.Context(), request)
			r.ok(err)
			h.a, h.b = result.Delivery(&request, 0), result.Delivery(&request, 1)
			result.Release()
			test(h)
		})
	})
}

// spend lets both clocks run, in steps that each have a round of renewals.
func (h *holding) spend(d time.Duration, heard bool) {
	for step := h.config.RenewedLease / 6; d > 0; d -= step {
		if h.advance(step); heard {
			h.holder.Hear()
		}
		time.Sleep(step)
		synctest.Wait()
	}
}

func TestHolder(t *testing.T) {
	withHolder(t, "keeps messages, and their first handles good", func(h *holding) {
		h.spend(3*h.config.RenewedLease, true)
		h.pops(popOf(second, 2), "")
		h.ok(h.ackOffsets(h.a.Handle, h.a.Offset))
		h.holder.Close()
		h.pass(h.config.RenewedLease)
		h.pops(popOf(second, 2), "b")
	})
	withHolder(t, "lets the messages of a lost answer go", func(h *holding) {
		for _, pop := range []struct{ body, attempt string }{{"c", "arrived"}, {"d", "lost"}, {"e", "lost"}} {
			h.advance(time.Millisecond)
			h.sendAll(second, pop.body)
			request := popOf(second, 1)
			request.AttemptID = pop.attempt
			result, err := h.holder.Pop(h.t.Context(), request)
			h.ok(err)
			result.Release()
		}
		h.spend(2*h.config.RenewedLease, true)
		h.pops(popOf(second, 5), "d")
	})
	withHolder(t, "leaves a lease that was changed behind its back", func(h *holding) {
		h.ok(errOf(h.Await(func(w *broker.Writer) error {
			return w.ChangeInvisibility(h.a.Handle, h.a.Offset, 2*h.config.RenewedLease, 0)
		})))
		h.spend(2*h.config.RenewedLease, true)
		h.pops(popOf(second, 2), "a")
	})
	withHolder(t, "gives up on a silent consumer", func(h *holding) {
		h.spend(h.config.ClientTimeout+h.config.RenewedLease, false)
		h.pops(popOf(second, 2), "a b")
	})
	withHolder(t, "gives up in the end", func(h *holding) {
		h.advance(broker.RenewalsLast)
		h.spend(time.Second, true)
		h.pops(popOf(second, 2), "a b")
	})
	withHolder(t, "returns what is not settled", func(h *holding) {
		h.holder.Forget(h.a)
		h.holder.Return()
		synctest.Wait()
		h.pass(time.Second)
		h.pops(popOf(second, 2), "b")
	})
}

func TestRenewedLeasesAreLimitedForAConsumerAndInAll(t *testing.T) {
	t.Parallel()
	r, all := start(t, func(c *config.Config) { c.RenewedLease = time.Hour }), new(broker.Holdings)
	items := slices.Repeat([]message.BatchItem{{Body: []byte("x")}}, 1<<15+16)
	for range 2 {
		r.ok(errOf(r.SendAndWait(newBatch(orders, items...))))
	}
	var last broker.Delivery
	pop := func(h *broker.Holder, count int) error {
		request := popOf(orders, count)
		result, err := h.Pop(t.Context(), request)
		defer result.Release()
		if err == nil {
			r.equal("messages", len(result.Messages), count)
			last = result.Delivery(&request, 0)
		}
		return err
	}
	greedy, other := r.NewHolder(all), r.NewHolder(all)
	defer greedy.Close()
	defer other.Close()
	for range 65_536 / 32 {
		r.ok(pop(greedy, 32))
	}
	r.refused(pop(greedy, 1), broker.Busy, "may hold 65536")
	greedy.Forget(last)
	r.ok(pop(greedy, 1))

	all.Add(524_288 - 65_536 - 1)
	r.ok(pop(other, 1))
	r.refused(pop(other, 1), broker.Busy, "all of them 524288")
	greedy.Close()
	r.ok(pop(other, 1))
}
