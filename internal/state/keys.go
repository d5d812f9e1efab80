package state

import "encoding/binary"

// Every key is a prefix byte and big-endian numbers, so keys sort as the numbers do.
// A queue is topic:8 id:4. Values are unsigned varints unless stated.
const (
	prefixMarks       = 'm' //                    → see marks
	prefixMembership  = 'c' //                    → the payload of the last entry that changed the group's members
	prefixStanding    = 's' //                    → a Standing
	prefixSettings    = 'S' //                    → Settings, as JSON
	prefixTopic       = 't' // topic              → JSON
	prefixGroup       = 'g' // group              → JSON
	prefixUser        = 'U' // name               → JSON
	prefixHead        = 'h' // queue              → its Bounds
	prefixChunk       = 'q' // queue firstOffset  → packed index entries
	prefixJournal     = 'T' // page               → index entries of many queues, that their chunks may lack
	prefixExtent      = 'a' // address            → topic, queue id, first offset
	prefixQueueExtent = 'x' // queue firstOffset  → address
	prefixPosition    = 'p' // group queue        → offset
	prefixReset       = 'r' // group queue        → offset that the next pull must be told
	prefixLock        = 'l' // group queue        → expiry time, client
	prefixItem        = 'i' // group queue offset → an Item
	prefixDue         = 'd' // group queue due offset → the same, while it is open
	prefixOpenCount   = 'n' // group queue → how many are open
	prefixGivenUp     = 'u' // queue group offset → nothing
	prefixSealedBelow = 'b' // → the time of the last seal boundary
	prefixCompacted   = 'e' // queue → a Compacted
	prefixDead        = 'z' // queue firstOffset → a DeadChunk's bits
	prefixTierObject  = 'O' // object → an Object
	prefixTierBlock   = 'B' // queue endOffset → a Piece
	prefixManifests   = 'M' // → the data of the last KindManifests
	prefixArchiveRun  = 'R' // queue firstOffset → an ArchiveRun
	prefixArchiveNote = 'A' // name → the value of the last KindArchiveNote
	prefixColdObject  = 'C' // as in the tier
	prefixColdBlock   = 'D' //
	prefixKeyMarks    = 'w' //                    → see keyMarks
	prefixOpenRun     = 'o' //                    → the position that the key index has reached, an openRun
	prefixRunHead     = 'j' // run                → a runHead
	prefixKeyPage     = 'k' // run page:1         → the entries of a keyPage
	prefixKeyFilter   = 'f' // shelf block:1 run:1 → a filterBlock
)

// claimPrefixes are the prefixes whose keys are a Claim.
var claimPrefixes = []byte{prefixPosition, prefixReset, prefixLock}

// digestedPrefixes are those whose keys are the same on every replica: all but the marks, heads, chunks, journal and open run.
var digestedPrefixes = []byte{
	prefixMembership, prefixStanding, prefixTopic, prefixGroup, prefixUser, prefixExtent, prefixQueueExtent, prefixPosition, prefixReset, prefixLock,
	prefixItem, prefixDue, prefixOpenCount, prefixSealedBelow, prefixCompacted, prefixDead, prefixTierObject, prefixTierBlock, prefixKeyMarks, prefixRunHead, prefixKeyPage, prefixKeyFilter,
	prefixManifests, prefixSettings, prefixGivenUp, prefixArchiveRun, prefixArchiveNote,
}

const queueKeyBytes = 12

func idKey[ID ~int64](prefix byte, id ID) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 24), prefix), uint64(id))
}

func appendQueue(key []byte, q QueueKey) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(key, uint64(q.Topic)), uint32(q.ID))
}

func queueKey(prefix byte, q QueueKey) []byte {
	return appendQueue(append(make([]byte, 0, 24), prefix), q)
}

func offsetKey(prefix byte, q QueueKey, offset int64) []byte {
	return binary.BigEndian.AppendUint64(queueKey(prefix, q), uint64(offset))
}

func appendClaim(key []byte, c Claim) []byte {
	return appendQueue(binary.BigEndian.AppendUint64(key, uint64(c.Group)), c.Queue)
}

func claimKey(prefix byte, c Claim) []byte {
	return appendClaim(append(make([]byte, 0, 24), prefix), c)
}

func parseQueue(b []byte) QueueKey {
	return QueueKey{TopicID(binary.BigEndian.Uint64(b)), int32(binary.BigEndian.Uint32(b[8:]))}
}

func parseOffset(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[1+queueKeyBytes:])) }

func parseClaim(key []byte) Claim {
	return Claim{GroupID(binary.BigEndian.Uint64(key[1:])), parseQueue(key[9:])}
}

// after returns the first key above every key that starts with prefix.
func after(prefix []byte) []byte {
	end := append([]byte(nil), prefix...)
	for end[len(end)-1] == 0xFF {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
