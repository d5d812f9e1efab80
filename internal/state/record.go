package state

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/varvemq/varve/internal/message"
)

// Kind says what a record does. The numbers are part of the stored format.
type Kind uint8

// The kinds of record.
const (
	KindLead         Kind = 1  // a leader starts its term, and hands out addresses from Address on
	KindMessage      Kind = 2  // the entry's next message joins Queue at Offset; Data is the hashes of its keys
	KindPutTopic     Kind = 3  // Data is the topic, as JSON
	KindDeleteTopic  Kind = 4  // Queue.Topic goes, with its queues, and all claims on them
	KindPutGroup     Kind = 5  // Data is the group, as JSON
	KindDeleteGroup  Kind = 6  // Group goes, with its claims
	KindCommit       Kind = 7  // Group's position in Queue becomes Offset, and its leases there end
	KindReset        Kind = 8  // as KindCommit, and the group's next pull must be told
	KindResetSeen    Kind = 9  // a pull has been told
	KindLock         Kind = 10 // the client in Data holds Queue for Group until Time
	KindUnlock       Kind = 11 // nobody holds it
	KindExpire       Kind = 12 // Queue's messages below Offset are gone, and the next is from Time or later
	KindStanding     Kind = 13 // the broker's Standing in its cluster becomes Offset
	KindAudit        Kind = 14 // every replica digests its state as this entry leaves it
	KindPutItem      Kind = 15 // Group's item at Offset of Queue becomes Item; the one that it replaces was due at Time, or 0
	KindDropItem     Kind = 16 // that item goes
	KindPopped       Kind = 17 // as KindCommit, but the group's leases in Queue stay
	KindSeal         Kind = 18 // what was stored before Time is to leave the hot log
	KindPutBlocks    Kind = 19 // Data is an object in the tier, and some of its blocks
	KindForgetObject Kind = 20 // the dead object whose id is Offset has been deleted from the tier
	KindDead         Kind = 21 // Data has a bit for each of Queue's messages from Offset on that is dead
	KindCompacted    Kind = 22 // Queue is compacted below Offset, and its oldest deletion there is from Time
	KindImport       Kind = 23 // Data is a key of the store that this one was restored from, and its value
	KindManifests    Kind = 24 // Data says which manifests in the tier are this store's; only the tier understands it
	KindArchived     Kind = 25 // the archive is done with Queue's messages below Offset
	KindArchiveRun   Kind = 26 // Data is the ArchiveRun of Queue that starts at Offset
	KindArchiveNote  Kind = 27 // Data is a name and a value, which only the archive understands
	KindUnarchived   Kind = 28 // the runs of Queue.Topic go, and its archiving starts again
	KindPutUser      Kind = 29 // Data is a user with its password and rules, as JSON
	KindDeleteUser   Kind = 30 // Data is its name
	KindSettings     Kind = 31 // Data is all the online Settings, as JSON
)

// Record is one durable fact. Each kind uses the fields that its layout lists.
type Record struct {
	Kind    Kind
	Group   GroupID
	Queue   QueueKey
	Offset  int64
	Address message.Address
	Time    int64 // epoch milliseconds
	Size    uint32
	TagHash uint32
	Item    Item
	Data    []byte
}

// A record is its kind, then its fields as unsigned varints in the order below; Data is a length and bytes.
type fieldSet uint8

const (
	hasGroup fieldSet = 1 << iota
	hasQueue          // topic id, queue id
	hasOffset
	hasAddress
	hasTime
	hasMessage // size, tag hash
	hasItem
	hasData
)

var layouts = [...]struct {
	name   string
	fields fieldSet
}{
	KindLead:         {"lead", hasAddress},
	KindMessage:      {"message", hasQueue | hasOffset | hasAddress | hasTime | hasMessage | hasData},
	KindPutTopic:     {"topic", hasData},
	KindDeleteTopic:  {"delete-topic", hasQueue},
	KindPutGroup:     {"group", hasData},
	KindDeleteGroup:  {"delete-group", hasGroup},
	KindCommit:       {"position", hasGroup | hasQueue | hasOffset},
	KindReset:        {"reset", hasGroup | hasQueue | hasOffset},
	KindResetSeen:    {"reset-seen", hasGroup | hasQueue},
	KindLock:         {"lock", hasGroup | hasQueue | hasTime | hasData},
	KindUnlock:       {"unlock", hasGroup | hasQueue},
	KindExpire:       {"expire", hasQueue | hasOffset | hasTime},
	KindStanding:     {"standing", hasOffset},
	KindAudit:        {"audit", 0},
	KindPutItem:      {"item", hasGroup | hasQueue | hasOffset | hasTime | hasItem},
	KindDropItem:     {"drop-item", hasGroup | hasQueue | hasOffset | hasTime},
	KindPopped:       {"popped", hasGroup | hasQueue | hasOffset},
	KindSeal:         {"seal", hasTime},
	KindPutBlocks:    {"blocks", hasData},
	KindForgetObject: {"forget-object", hasOffset},
	KindDead:         {"dead", hasQueue | hasOffset | hasData},
	KindPutUser:      {"user", hasData},
	KindDeleteUser:   {"delete-user", hasData},
	KindImport:       {"import", hasData},
	KindManifests:    {"manifests", hasData},
	KindCompacted:    {"compacted", hasQueue | hasOffset | hasTime},
	KindArchived:     {"archived", hasQueue | hasOffset},
	KindArchiveRun:   {"archive-run", hasQueue | hasOffset | hasData},
	KindArchiveNote:  {"archive-note", hasData},
	KindUnarchived:   {"unarchived", hasQueue},
	KindSettings:     {"settings", hasData},
}

func (k Kind) String() string { return layouts[k].name }

func (r *Record) append(dst []byte) []byte {
	put := binary.AppendUvarint
	fields := layouts[r.Kind].fields
	dst = append(dst, byte(r.Kind))
	if fields&hasGroup != 0 {
		dst = put(dst, uint64(r.Group))
	}
	if fields&hasQueue != 0 {
		dst = put(put(dst, uint64(r.Queue.Topic)), uint64(r.Queue.ID))
	}
	if fields&hasOffset != 0 {
		dst = put(dst, uint64(r.Offset))
	}
	if fields&hasAddress != 0 {
		dst = put(dst, uint64(r.Address))
	}
	if fields&hasTime != 0 {
		dst = put(dst, uint64(r.Time))
	}
	if fields&hasMessage != 0 {
		dst = put(put(dst, uint64(r.Size)), uint64(r.TagHash))
	}
	if fields&hasItem != 0 {
		dst = r.Item.append(dst)
	}
	if fields&hasData != 0 {
		dst = append(put(dst, uint64(len(r.Data))), r.Data...)
	}
	return dst
}

// decode reads the record at the start of src, which is not empty, and returns what follows it.
func (r *Record) decode(src []byte) (rest []byte, err error) {
	*r = Record{Kind: Kind(src[0])}
	if r.Kind == 0 || int(r.Kind) >= len(layouts) {
		return nil, fmt.Errorf("%w: record kind %d", ErrVersion, src[0])
	}
	in := varints{rest: src[1:]}
	fields := layouts[r.Kind].fields
	if fields&hasGroup != 0 {
		r.Group = GroupID(in.int64())
	}
	if fields&hasQueue != 0 {
		r.Queue = QueueKey{Topic: TopicID(in.int64()), ID: int32(in.upTo(HalfQueue))}
	}
	if fields&hasOffset != 0 {
		r.Offset = in.int64()
	}
	if fields&hasAddress != 0 {
		r.Address = message.Address(in.int64())
	}
	if fields&hasTime != 0 {
		r.Time = in.int64()
	}
	if fields&hasMessage != 0 {
		r.Size, r.TagHash = uint32(in.upTo(math.MaxInt32)), uint32(in.upTo(math.MaxUint32))
	}
	if fields&hasItem != 0 {
		r.Item.decode(&in)
	}
	if fields&hasData != 0 {
		r.Data = in.bytes()
	}
	if in.bad {
		return nil, fmt.Errorf("%w: a %s record is cut short or out of range", ErrBadEntry, r.Kind)
	}
	return in.rest, nil
}
