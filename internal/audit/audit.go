// Package audit keeps the record of who changed what on a node, and of who was turned away.
package audit

import (
	"encoding/json"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/varvemq/varve/internal/disk"
)

const (
	formatVersion = 1
	// A burst of refusals is recorded whole, and of a flood a sample.
	refusalsBurst = 100
	refusalPause  = 200 * time.Millisecond
	// syncDelay is the longest that an event waits to be made durable. A killed process loses none.
	syncDelay = time.Second

	nameBytesMax   = 300
	reasonBytesMax = 500
	detailBytesMax = 2000
)

// Outcome says how a request ended.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"  // it was allowed, and did not succeed
	Refused Outcome = "refused" // for its credentials, rights or origin
)

// Event is one request.
type Event struct {
	Time    time.Time `json:"time"`
	Node    string    `json:"node,omitempty"`
	User    string    `json:"user,omitempty"` // absent if authentication is off, or the name is no user's
	From    string    `json:"from"`           // the client's address
	Via     string    `json:"via"`            // the port: admin, broker, namesrv or grpc
	Action  string    `json:"action"`
	Target  string    `json:"target,omitempty"`
	Detail  string    `json:"detail,omitempty"` // what a request that was done asked for
	Outcome Outcome   `json:"outcome"`
	Reason  string    `json:"reason,omitempty"`
	Skipped int       `json:"skipped,omitempty"` // refusals before this one that came too fast to be recorded
}

// line is an event as it is stored.
type line struct {
	Version int `json:"v"`
	Event
}

// Log is a node's audit log. Refusals have files of their own, so that strangers cannot push changes out.
// A nil Log records nothing.
type Log struct {
	node   string
	logger *slog.Logger

	mu                sync.Mutex
	changes, refusals series
	owed              time.Time // until which the refusals so far have used up their share
	skipped           int
	syncing           *time.Timer
	closed            bool

	reading sync.Mutex // a read holds a whole file in memory
}

// Open returns the log in a store's directory, or nil if bytesMax is 0. It touches nothing until there is an event.
func Open(fsys disk.FS, root, node string, bytesMax int64, logger *slog.Logger) *Log {
	if bytesMax == 0 {
		return nil
	}
	newSeries := func(name string) series {
		return series{fs: fsys, dir: filepath.Join(root, "audit"), name: name, fileBytesMax: bytesMax / 2 / filesKept, logger: logger}
	}
	return &Log{node: node, logger: logger, changes: newSeries("changes"), refusals: newSeries("refusals")}
}

// Record stamps an event and writes it. One that cannot be written goes to the node's own log: a full disk must not
// keep an operator from deleting a topic.
func (l *Log) Record(e Event) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	now, to := time.Now(), &l.changes
	if e.Outcome == Refused {
		if l.owed.Sub(now) > (refusalsBurst-1)*refusalPause {
			l.skipped++
			return
		} else if l.owed.Before(now) {
			l.owed = now
		}
		l.owed, to = l.owed.Add(refusalPause), &l.refusals
		e.Skipped, l.skipped = l.skipped, 0
	}
	if e.Outcome != Done { // nothing has checked it, so a misspelt field could hold a secret
		e.Detail = ""
	}
	e.Time, e.Node = now.UTC(), l.node
	e.User, e.Action, e.Target = legible(e.User, nameBytesMax), legible(e.Action, nameBytesMax), legible(e.Target, nameBytesMax)
	e.Detail, e.Reason = legible(e.Detail, detailBytesMax), legible(e.Reason, reasonBytesMax)
	text, err := json.Marshal(line{formatVersion, e})
	if err == nil && l.closed {
		err = errClosed
	} else if err == nil {
		err = to.append(append(text, '\n'))
	}
	if err != nil {
		l.logger.Error("cannot write to the audit log", "error", err, "event", string(text))
	} else if l.syncing == nil {
		l.syncing = time.AfterFunc(syncDelay, l.sync)
	}
}

// sync lets go of mu while the disk works, since a connection's read loop may be recording a refusal.
func (l *Log) sync() {
	l.mu.Lock()
	changes, refusals := l.changes.file, l.refusals.file
	l.syncing = nil
	l.mu.Unlock()
	l.changes.sync(changes)
	l.refusals.sync(refusals)
}

// Close makes every event durable.
func (l *Log) Close() {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed = true; l.syncing != nil {
		l.syncing.Stop()
	}
	l.changes.close()
	l.refusals.close()
}

// legible cuts a client's text short, and takes out what could forge a line or steer a terminal.
func legible(text string, bytesMax int) string {
	if len(text) > bytesMax {
		text = strings.ToValidUTF8(text[:bytesMax], "") + "…"
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
