//go:build linux

package soak

import (
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/varvemq/varve/test/interop/driver"
)

// fate is what the clients have been promised of a message.
type fate int32

const (
	uncertain fate = iota // a request about it has failed or is still open, and may take effect or not
	owed                  // acknowledged, and neither recalled nor meant to be rolled back
	forbidden             // recalled, rolled back, or sent against the rules
)

// entry is a message that a client has tried to send. It is in the ledger before it can be anywhere else.
type entry struct {
	id        int
	sum       string // of its body, which no other has
	topic     string
	sender    string // the library, and what it was doing
	copiesMax int    // how often the library may send it
	tag, key  string
	amount    int       // a property, for filters
	lane      string    // ordered sends of one lane follow each other
	due       time.Time // of a timer
	verdict   string    // of a transaction
	deletes   bool      // its key

	fate  atomic.Int32
	place atomic.Pointer[driver.Position] // if its receipt names one
}

func (e *entry) is(f fate) bool { return fate(e.fate.Load()) == f }

func (e *entry) String() string { return fmt.Sprintf("message %d (%s to %s)", e.id, e.sender, e.topic) }

type ledger struct {
	acknowledged atomic.Int64

	mu      sync.Mutex
	entries []*entry // by id
	bySum   map[string]*entry
}

func newLedger() *ledger { return &ledger{bySum: map[string]*entry{}} }

// sumOf uses MD5 because the archive's reader has it too.
func sumOf(body []byte) string {
	sum := md5.Sum(body)
	return hex.EncodeToString(sum[:])
}

// add numbers an entry, and returns the message to send.
func (l *ledger) add(e *entry, random *rand.Rand) driver.Message {
	size := 20 + random.IntN(600)
	if random.IntN(200) == 0 {
		size *= 40 // The classic clients compress most of these.
	}
	text := make([]byte, size)
	for i := range text {
		text[i] = "etaoin shrdlu"[random.IntN(13)]
	}
	e.tag, e.amount = pick(random, []string{"a", "b", "c", "d"}), random.IntN(100)
	if e.topic == chores {
		e.tag = driver.FailingTag
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	e.id = len(l.entries)
	if e.key == "" {
		e.key = fmt.Sprint("key-", e.id)
	}
	body := fmt.Appendf(nil, `{"id": %d, "text": "%s"}`, e.id, text)
	e.sum = sumOf(body)
	l.entries, l.bySum[e.sum] = append(l.entries, e), e
	return driver.Message{Queue: random.IntN(queues), Body: body, Tag: e.tag, Keys: e.key, Properties: map[string]string{"amount": fmt.Sprint(e.amount)}}
}

// find returns nil for a body that nobody has sent.
func (l *ledger) find(sum string) *entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bySum[sum]
}

func (l *ledger) all() []*entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.entries)
}

func (l *ledger) of(topic string) (entries []*entry) {
	for _, e := range l.all() {
		if e.topic == topic {
			entries = append(entries, e)
		}
	}
	return entries
}
