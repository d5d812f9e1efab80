package broker

import (
	"errors"
	"fmt"

	"github.com/varvemq/varve/internal/commitlog"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// Kind is the class of a refusal. Each protocol maps it to a code of its own.
type Kind int

// The kinds of refusal.
const (
	Internal          Kind = iota // our fault; whether a write was stored is unknown
	Invalid                       // a bad name, queue or argument
	Illegal                       // a message that cannot be stored as sent
	Busy                          // over a limit for now; nothing was stored, and a retry may work
	Unavailable                   // short of disk space or shutting down; nothing was stored
	Forbidden                     // by a permission
	NoTopic                       // the topic does not exist
	NoGroup                       // the group does not exist
	NotFound                      // no such message or position
	BadFilter                     // the subscription's expression cannot be used
	NoSubscription                // no heartbeat has named this group and topic
	StaleSubscription             // the heartbeat is older than the pull
	Superseded                    // a commit that would undo a reset, and was not stored
	Damaged                       // stored data fails its checksum
	NotLeader                     // another node leads, or none does; nothing was stored
	TooLate                       // another outcome came first: a release, a decision or a later delivery
)

// Error is a refusal whose text names the cause and, where there is one, the way out.
type Error struct {
	Kind Kind
	Text string
}

func (e *Error) Error() string { return e.Text }

// KindOf returns the class of an error from this package.
func KindOf(err error) Kind {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	}
	return Internal
}

func refuse(kind Kind, format string, args ...any) error {
	return &Error{kind, fmt.Sprintf(format, args...)}
}

var (
	errStopping  = refuse(Unavailable, "the broker is shutting down")
	errNotLeader = refuse(NotLeader, "this node is a replica that does not lead its group, so nothing was stored; "+
		"if the master of a pair is gone for good, run varve cluster promote here")
	errDeposed = refuse(Internal, "this node lost the lead of its group, so this write may or may not be stored")
)

func errNoTopic(name string) error {
	return refuse(NoTopic, "there is no topic %.255q", name)
}

func errNoGroup(name string) error {
	return refuse(NoGroup, "there is no group %.255q", name)
}

// readError turns a failed read of a queue into a refusal.
func (b *Broker) readError(q Queue, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, state.ErrDamaged):
		return refuse(Unavailable, "the index is being rebuilt: %v", err)
	case errors.Is(err, reader.ErrUnreachable):
		return refuse(Unavailable, "sealed messages cannot be read for now: %v", err)
	case errors.Is(err, commitlog.ErrCorrupt) && q.ID >= state.TimerQueue:
		err = refuse(Damaged, "a parked message of topic %s: %v; it waits for a repair, or for an operator to give it up", q.Topic, err)
		b.Note(err.Error())
	case errors.Is(err, commitlog.ErrCorrupt):
		err = refuse(Damaged, "queue %d of topic %s: %v; to go on without this message, reset the group past it", q.ID, q.Topic, err)
		b.Note(err.Error())
	}
	return err
}

func (b *Broker) addressError(address message.Address, err error) error {
	switch {
	case errors.Is(err, reader.ErrNotFound):
		return refuse(NotFound, "no retained message has the address %d", address)
	case errors.Is(err, commitlog.ErrCorrupt):
		err = refuse(Damaged, "the message at address %d: %v", address, err)
		b.Note(err.Error())
		return err
	default:
		return b.readError(Queue{}, err)
	}
}
