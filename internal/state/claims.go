package state

import (
	"cmp"
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
)

// Claim is one group's interest in one queue: the key of a position, a waiting reset and a lock.
type Claim struct {
	Group GroupID
	Queue QueueKey
}

// Lock gives one client of a group the sole right to consume a queue.
type Lock struct {
	Client  string
	Expires int64 // epoch milliseconds
}

func (s *Store) putOffset(prefix byte, c Claim, offset int64) error {
	return s.writes().Set(claimKey(prefix, c), appendVarints(nil, offset), nil)
}

func (s *Store) putLock(c Claim, expires int64, client []byte) error {
	return s.writes().Set(claimKey(prefixLock, c), append(appendVarints(nil, expires, int64(len(client))), client...), nil)
}

// deleteClaimsOn removes every group's claims on a topic. It seeks once per group that has any claim.
func (s *Store) deleteClaimsOn(topic TopicID) error {
	for _, prefix := range claimPrefixes {
		err := s.iterate(s.writes(), []byte{prefix}, func(it *pebble.Iterator) (err error) {
			for ok := it.First(); ok && err == nil; {
				switch claim := parseClaim(it.Key()); {
				case claim.Queue.Topic < topic:
					ok = it.SeekGE(claimKey(prefix, Claim{claim.Group, QueueKey{Topic: topic}}))
				case claim.Queue.Topic > topic:
					ok = it.SeekGE(idKey(prefix, claim.Group+1))
				default:
					err = s.writes().Delete(it.Key(), nil)
					ok = it.Next()
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Position returns the next offset that a group will read in a queue, if it has committed one.
func (s *Store) Position(c Claim) (offset int64, stored bool, err error) {
	stored, err = s.get(claimKey(prefixPosition, c), func(in *varints) { offset = in.int64() })
	return offset, stored, err
}

// Positions returns every position of a group.
func (s *Store) Positions(group GroupID) (map[Claim]int64, error) {
	return s.offsets(idKey(prefixPosition, group))
}

// AllPositions returns the positions of every group.
func (s *Store) AllPositions() (map[Claim]int64, error) { return s.offsets([]byte{prefixPosition}) }

// HasPosition reports whether a group has a position in any queue of a topic.
func (s *Store) HasPosition(group GroupID, topic TopicID) (found bool, err error) {
	prefix := binary.BigEndian.AppendUint64(idKey(prefixPosition, group), uint64(topic))
	err = s.iterate(s.db, prefix, func(it *pebble.Iterator) error {
		found = it.First()
		return nil
	})
	return found, err
}

// Resets returns the resets that no pull has been told of yet.
func (s *Store) Resets() (map[Claim]int64, error) { return s.offsets([]byte{prefixReset}) }

func (s *Store) offsets(prefix []byte) (map[Claim]int64, error) {
	offsets := map[Claim]int64{}
	return offsets, s.scan(s.db, prefix, func(key, value []byte) error {
		return s.decode(key, value, func(in *varints) { offsets[parseClaim(key)] = in.int64() })
	})
}

// Locks returns every lock, expired or not.
func (s *Store) Locks() (map[Claim]Lock, error) {
	locks := map[Claim]Lock{}
	return locks, s.scan(s.db, []byte{prefixLock}, func(key, value []byte) error {
		return s.decode(key, value, func(in *varints) {
			expires := in.int64()
			locks[parseClaim(key)] = Lock{Client: string(in.bytes()), Expires: expires}
		})
	})
}

// CompareClaims orders claims by group, then by queue.
func CompareClaims(a, b Claim) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), CompareQueues(a.Queue, b.Queue))
}
