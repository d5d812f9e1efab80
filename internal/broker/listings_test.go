package broker_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/varvemq/varve/internal/broker"
	"github.com/varvemq/varve/internal/config"
	"github.com/varvemq/varve/internal/state"
)

func keysOfCopies(copies []broker.Copy) string {
	var keys []string
	for _, c := range copies {
		keys = append(keys, c.Property("KEYS"))
	}
	return strings.Join(keys, " ")
}

// listsParked checks the keys of a whole listing, at several sizes of page.
func (r *rig) listsParked(q broker.ParkedQuery, want string) {
	r.t.Helper()
	for _, q.Max = range []int{1, 2, 100} {
		var all []broker.Copy
		for q.After = (broker.Mark{}); ; {
			page, err := r.ListParked(q)
			r.ok(err)
			r.equal("the page keeps to its size", len(page.Copies) <= q.Max, true)
			if all = append(all, page.Copies...); page.Next == (broker.Mark{}) {
				break
			}
			q.After, err = broker.ParseMark(page.Next.String())
			r.ok(err)
		}
		r.equal("in pages of "+text(q.Max), keysOfCopies(all), want)
	}
}

func TestTimersAreListedByDueTimeAcrossTopics(t *testing.T) {
	r := start(t)
	other := broker.Queue{Topic: "other"}
	r.send(orders, "x", "KEYS", "b", "TIMER_DELAY_SEC", "20")
	r.send(other, "x", "KEYS", "c", "TIMER_DELAY_SEC", "20") // at the same time and offset
	r.send(other, "x", "KEYS", "a", "TIMER_DELAY_SEC", "1")
	r.send(orders, "x", "KEYS", "d", "DELAY", "5")
	r.ok(r.recall(recallOf(r.sendTimer(orders, "recalled", time.Second))))
	r.sendHalf(orders, "half")
	r.send(orders, "x", "KEYS", "retry")
	r.ok(r.sendBack(failureOf(r.newest(orders))))

	r.listsParked(broker.ParkedQuery{Queue: state.TimerQueue}, "a retry b c d")
	r.listsParked(broker.ParkedQuery{Queue: state.TimerQueue, Topic: retries.Topic}, "retry")
	r.pass(10 * time.Second)
	r.listsParked(broker.ParkedQuery{Queue: state.TimerQueue}, "b c d")
	r.refused(errOf(r.ListParked(broker.ParkedQuery{Topic: "typo", Max: 1})), broker.NoTopic, "typo")
	r.refused(errOf(r.ListParked(broker.ParkedQuery{Max: broker.ListedMax + 1})), broker.Invalid, "1 to 1000")
}

func TestTransactionsAreListedByStateAndProducerGroup(t *testing.T) {
	r := start(t, func(c *config.Config) { c.ChecksMax = 1 })
	r.connectProducer()
	r.sendHalf(orders, "x", "KEYS", "old")
	r.sendHalf(orders, "x", "KEYS", "older")
	r.pass(time.Minute)
	r.pass(time.Minute)
	r.send(orders, "x", "KEYS", "foreign", "TRAN_MSG", "true", "PGROUP", "bank")
	r.sendHalf(orders, "x", "KEYS", "new")
	r.ok(r.end(commitOf(r.sendHalf(orders, "settled"))))

	r.listsParked(broker.ParkedQuery{Queue: state.HalfQueue}, "foreign new old older")
	r.listsParked(broker.ParkedQuery{Queue: state.HalfQueue, Status: state.Abandoned}, "old older")
	r.listsParked(broker.ParkedQuery{Queue: state.HalfQueue, Status: state.Undecided}, "foreign new")
	r.listsParked(broker.ParkedQuery{Queue: state.HalfQueue, ProducerGroup: "shop"}, "new old older")
}

func TestParkedMessageIsFoundOnlyByAnIDThatIsItsOwn(t *testing.T) {
	r := start(t)
	timer := r.sendTimer(orders, "one", time.Second)
	r.pass(time.Second)
	released := r.newest(orders)
	r.ok(r.sendBack(failureOf(released))) // the retry waits under the same unique id
	for _, id := range []string{offsetID(timer.Address), offsetID(released.Address), string(released.Properties.Get("UNIQ_KEY"))} {
		found, err := r.FindParked(id, state.TimerQueue)
		r.ok(err)
		r.equal("the timer of "+id, found.Address, timer.Address)
	}
	r.refused(errOf(r.FindParked(offsetID(timer.Address), state.HalfQueue)), broker.Invalid, "not a transaction")
	r.refused(errOf(r.FindParked("0A"+offsetID(timer.Address)[2:], state.TimerQueue)), broker.NotFound, "no retained timer")

	first, twin := r.sendHalf(orders, "x", "UNIQ_KEY", "twice"), r.sendHalf(orders, "x", "UNIQ_KEY", "twice")
	r.refused(errOf(r.FindParked("twice", state.HalfQueue)), broker.Invalid, offsetID(twin.Address))
	r.ok(r.end(rollbackOf(twin)))
	found, err := r.FindParked("twice", state.HalfQueue)
	r.ok(err)
	r.equal("the one that is open", found.Address, first.Address)
}

func TestDeadLettersAreCountedListedAndFound(t *testing.T) {
	r := start(t)
	for _, key := range strings.Fields("a b c d e") {
		r.giveUp("x", "KEYS", key, "UNIQ_KEY", "id-"+key)
	}
	r.putGroup("flawless", 1)
	r.redrive(0, 2, 4)
	counts, err := r.CountDeadLetters()
	r.ok(err)
	r.equal("counts", counts, []broker.DeadLetterCount{{Group: "billing", Waiting: 2, Redriven: 3}})

	for want, q := range map[string]broker.DeadLetterQuery{
		"b, 3": {To: math.MaxInt64, Max: 1}, "d, 5": {From: 3, To: 9, Max: 1}, "b, 2": {To: 2, Max: 9}, "a b c, 3": {To: 9, Max: 3, Redriven: true},
	} {
		q.Group = "billing"
		page, err := r.ListDeadLetters(q)
		r.ok(err)
		r.equal("page and next", keysOfCopies(page.Copies)+", "+text(page.Next), want)
	}

	ids := []string{"id-d", offsetID(r.stored(orders)[0].Address), offsetID(r.stored(deadLetters)[1].Address), "id-b"}
	found, err := r.FindDeadLetters("billing", ids)
	r.ok(err)
	r.equal("found", keysOfCopies(found), "a b d")
	r.refused(errOf(r.FindDeadLetters("billing", slices.Concat(ids, []string{"a"}))), broker.NotFound, `"a"`)
	r.refused(errOf(r.FindDeadLetters("flawless", ids)), broker.NotFound, "no dead letters")
	r.refused(errOf(r.FindDeadLetters("typo", ids)), broker.NoGroup, "typo")
}

func TestOverdueIsTheAgeOfTheOldestTimerThatIsDue(t *testing.T) {
	r := start(t)
	r.ok(r.recall(recallOf(r.sendTimer(orders, "recalled", time.Second))))
	r.sendTimer(orders, "later", 5*time.Second)
	r.sendTimer(broker.Queue{Topic: "other"}, "oldest", 3*time.Second)
	r.sendHalf(orders, "no timer", "CHECK_IMMUNITY_TIME_IN_SECONDS", "1")
	r.ok(r.Stop()) // so that nothing is released
	for _, want := range []int64{0, 1000, 3000} {
		r.advance(2 * time.Second)
		count, overdue, err := r.Overdue()
		r.ok(err)
		r.equal("overdue", overdue, want)
		r.equal("any are counted", count > 0, want > 0)
	}
}

func TestDamagedTimerIsListedAndCanBeGivenUp(t *testing.T) {
	r := start(t)
	r.send(orders, "x", "KEYS", "a", "TIMER_DELAY_SEC", "1")
	victim := r.send(orders, "victim", "KEYS", "b", "TIMER_DELAY_SEC", "2")
	r.send(orders, "x", "KEYS", "c", "TIMER_DELAY_SEC", "3")
	r.ok(r.store.Close())
	r.flipIn("victim")
	r.open()

	page, err := r.ListParked(broker.ParkedQuery{Queue: state.TimerQueue, Max: 9})
	r.ok(err)
	r.equal("keys", keysOfCopies(page.Copies), "a  c")
	const segment = "/store/commitlog/00000000000000000000.seg"
	r.equal("the damage is named", strings.Contains(page.Copies[1].Damage, segment), true)
	r.equal("its address", page.Copies[1].Address, victim.Address)
	r.refused(errOf(r.Stories(offsetID(victim.Address), "", 1)), broker.Damaged, segment)
	found, err := r.FindParked(offsetID(victim.Address), state.TimerQueue)
	r.ok(err)
	r.ok(r.recall(broker.Recall{Address: found.Address}))
	r.listsParked(broker.ParkedQuery{Queue: state.TimerQueue}, "a c")
}
