package state

import (
	"fmt"
	"slices"

	"github.com/varvemq/varve/internal/message"
)

var errBadImport = fmt.Errorf("%w: an imported key is malformed", ErrBadEntry)

func splitImport(data []byte) (key, value []byte, err error) {
	in := varints{rest: data}
	switch key = in.bytes(); {
	case len(key) == 0, key[0] == prefixHead && len(key) != 1+queueKeyBytes:
		return nil, nil, errBadImport
	case key[0] != prefixMarks && !slices.Contains(exportedPrefixes, key[0]):
		return nil, nil, fmt.Errorf("%w: an imported key has the prefix %q", ErrVersion, key[0])
	}
	return key, in.rest, nil
}

func (s *Store) applyImport(data []byte) error {
	key, value, err := splitImport(data)
	if err != nil {
		return err
	}
	switch key[0] {
	case prefixMarks:
		in := varints{rest: value}
		if s.marks.Counters = (Counters{in.int64(), in.int64(), message.Address(in.int64())}); in.bad {
			return errBadImport
		}
		return s.putMarks()
	case prefixSettings:
		return s.putSettings(value)
	case prefixTopic:
		return s.putTopic(value)
	case prefixUser:
		return s.putUser(value)
	case prefixGroup:
		return s.putGroup(value)
	case prefixHead:
		if err := s.loadHead(key, value); err != nil {
			return err
		}
	}
	return s.writes().Set(key, value, nil)
}

// Imported is what a walk over an export's records has met.
type Imported struct {
	Topics, Groups, Positions    int64
	Timers, Transactions, Leases int64 // those that are open
	Objects                      []Object
}

// Import adds one of an export's records to b, and counts it. Unless keepTier is set it leaves the tier's catalog out,
// and the new store then needs Objects in its cold layer.
func (m *Imported) Import(b *Builder, r *Record, keepTier bool) error {
	if r.Kind != KindImport {
		m.countItem(r)
		b.Add(r)
		return nil
	}
	key, value, err := splitImport(r.Data)
	if err != nil {
		return err
	}
	in := varints{rest: value}
	switch key[0] {
	case prefixTopic:
		m.Topics++
	case prefixGroup:
		m.Groups++
	case prefixPosition:
		m.Positions++
	case prefixTierObject:
		var o Object
		o.decode(&in)
		m.Objects = append(m.Objects, o)
	case prefixHead:
		var bounds Bounds
		if bounds.decode(&in); !keepTier {
			bounds.Tiered, bounds.Sealed[Tier] = bounds.Min, 0
			r = importRecord(nil, key, bounds.append(nil))
		}
	}
	if in.bad {
		return errBadImport
	} else if keepTier || !inTierCatalog(key[0]) {
		b.Add(r)
	}
	return nil
}

func (m *Imported) countItem(r *Record) {
	switch {
	case !r.Item.Open():
	case r.Group != 0:
		m.Leases++
	case r.Queue.ID == HalfQueue:
		m.Transactions++
	default:
		m.Timers++
	}
}

// importRecord builds its data in room.
func importRecord(room, key, value []byte) *Record {
	return &Record{Kind: KindImport, Data: append(append(appendVarints(room, int64(len(key))), key...), value...)}
}

// QueueStartRecord returns the record that makes a new queue begin at an offset, as if all before it had expired.
func QueueStartRecord(q QueueKey, offset int64) *Record {
	start := Bounds{Min: offset, Max: offset, Tiered: offset, Hot: offset}
	return importRecord(nil, queueKey(prefixHead, q), start.append(nil))
}
