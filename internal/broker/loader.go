package broker

import (
	"cmp"
	"errors"
	"sync"

	"github.com/varvemq/varve/internal/disk"
	"github.com/varvemq/varve/internal/message"
	"github.com/varvemq/varve/internal/reader"
	"github.com/varvemq/varve/internal/state"
)

// loaderKeptMax keeps one large message from pinning memory in the pool.
const loaderKeptMax = 2 << 20

// loader copies messages out of the log, so that the sequencer never touches a mapped file, which is I/O.
// What it returns is valid until reset or release.
type loader struct {
	broker    *Broker
	batch     reader.Batch
	copies    []byte
	keys      []byte
	impatient bool                  // at fails with a *reader.Fetching rather than wait for the tier
	admit     func(bytes int) error // if not nil, may refuse a copy
}

var loaders = sync.Pool{New: func() any { return new(loader) }}

func newLoader(b *Broker) *loader {
	l := loaders.Get().(*loader)
	l.broker, l.impatient = b, false
	return l
}

func (l *loader) release() {
	if l.reset(); cap(l.copies) <= loaderKeptMax {
		l.broker, l.admit = nil, nil
		loaders.Put(l)
	}
}

func (l *loader) reset()     { l.copies, l.keys = l.copies[:0], l.keys[:0] }
func (l *loader) bytes() int { return len(l.copies) }

// at returns the message at an offset. It fails with NotFound if that has expired.
func (l *loader) at(q state.QueueKey, offset int64) (message.Message, error) {
	defer l.batch.Release()
	// No tieredStorageLevel may make a timer or a lease wait for the tier while there is a local copy.
	query := reader.Query{Queue: q, Offset: offset, End: offset + 1, MessagesMax: 1, Impatient: l.impatient, Nearest: true}
	if _, err := l.broker.reader.Read(query, &l.batch); err != nil {
		return message.Message{}, l.broker.readError(l.broker.describe(q), err)
	} else if len(l.batch.Messages) == 0 {
		return message.Message{}, refuse(NotFound, "the message at offset %d is no longer retained", offset)
	}
	return l.decode()
}

// byAddress returns a message, and the queue that it lies in.
func (l *loader) byAddress(address message.Address) (message.Message, state.QueueKey, error) {
	defer l.batch.Release()
	q, offset, found, err := l.broker.state.Resolve(address)
	if found && err == nil {
		_, err = l.broker.reader.Read(reader.Query{Queue: q, Offset: offset, End: offset + 1, MessagesMax: 1, Nearest: true}, &l.batch)
	}
	if err != nil || len(l.batch.Messages) == 0 {
		return message.Message{}, q, l.broker.addressError(address, cmp.Or(err, reader.ErrNotFound))
	}
	m, err := l.decode()
	if err == nil && m.Address != address { // its extent never used the slot, or it was lost with an unsynced tail
		return message.Message{}, q, l.broker.addressError(address, reader.ErrNotFound)
	}
	return m, q, err
}

func (l *loader) decode() (m message.Message, err error) {
	encoded, err := l.copy(l.batch.Messages[0])
	if err == nil {
		_, err = m.Decode(encoded)
	}
	return m, err
}

func (l *loader) copy(mapped []byte) ([]byte, error) {
	if l.admit != nil {
		if err := l.admit(len(mapped)); err != nil {
			return nil, err
		}
	}
	start := len(l.copies)
	if fault := disk.Guarded(func() { l.copies = append(l.copies, mapped...) }); fault != nil {
		return nil, refuse(Damaged, "a message cannot be read: %v", fault)
	}
	return l.copies[start:len(l.copies):len(l.copies)], nil
}

func fetchOf(err error) *reader.Fetching {
	fetching, _ := errors.AsType[*reader.Fetching](err)
	return fetching
}

// parked returns a parked message by its address. If it is damaged, that is the error, and the queue and the
// offset are set all the same, so that an operator can give it up.
func (l *loader) parked(address message.Address, queue int32, what string) (message.Message, state.Claim, error) {
	if err := l.broker.seq.checkServing(); err != nil {
		return message.Message{}, state.Claim{}, err
	}
	m, q, err := l.byAddress(address)
	if KindOf(err) == Damaged {
		var resolveErr error
		_, m.Offset, _, resolveErr = l.broker.state.Resolve(address)
		err = errors.Join(resolveErr, err)
	} else if err != nil {
		return m, state.Claim{}, err
	}
	if q.ID != queue {
		err = refuse(Invalid, "the message at address %d is not %s", address, what)
	}
	return m, state.Claim{Queue: q}, err
}
