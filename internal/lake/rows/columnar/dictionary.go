package columnar

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

const (
	entriesMax    = 256 // so that a place is a byte, and zstd does the packing
	entryBytesMax = 192
	placesMin     = 4 * entriesMax // in a chunk's first page, or a dictionary is not worth a page of its own
	slotsLog      = 10
)

// dictionary holds the distinct values of a column chunk, while they are few and short. Its pages then have only places.
type dictionary struct {
	plain  []byte // the entries, as a page has them
	count  int
	starts [entriesMax + 1]uint16 // in plain
	keys   [entriesMax]uint64     // a number's bits, or a hash of bytes
	slots  [1 << slotsLog]uint16  // a place plus 1, at or after the slot of its key

	// Values mostly repeat, or come round in turn as the names of properties do, so a guess spares most searches.
	latest  uint8
	follows [entriesMax]uint8 // by place, the one that came after it last time
}

// guess returns the place that is likely to come next. It is not ok if there is no such entry.
func (d *dictionary) guess() (place uint8, ok bool) {
	place = d.follows[d.latest]
	return place, int(place) < d.count
}

func (d *dictionary) came(place uint8) uint8 {
	d.follows[d.latest], d.latest = place, place
	return place
}

func (d *dictionary) reset() {
	d.plain, d.count = d.plain[:0], 0
	clear(d.slots[:])
}

func (d *dictionary) entry(place uint8) []byte {
	return d.plain[d.starts[place]:d.starts[int(place)+1]]
}

// find returns the slot that has a key, or else the empty one for it.
func (d *dictionary) find(key uint64) *uint16 {
	for at := key * 0x9E3779B185EBCA87 >> (64 - slotsLog); ; at++ {
		if slot := &d.slots[at%uint64(len(d.slots))]; *slot == 0 || d.keys[uint8(*slot-1)] == key {
			return slot
		}
	}
}

// adopt makes an entry of what has been appended to plain.
func (d *dictionary) adopt(slot *uint16, key uint64) (place uint8) {
	d.keys[d.count] = key
	d.count++
	*slot, d.starts[d.count] = uint16(d.count), uint16(len(d.plain))
	return d.came(uint8(d.count - 1))
}

// placeNumber finds or adds the low bytes of a word. It is not ok if there is no room.
func (d *dictionary) placeNumber(word uint64, size int) (place uint8, ok bool) {
	slot := d.find(word)
	if *slot != 0 {
		return d.came(uint8(*slot - 1)), true
	} else if d.count == entriesMax {
		return 0, false
	}
	d.plain = appendNumber(d.plain, word, size)
	return d.adopt(slot, word), true
}

// placeBytes is not ok either for a long value, or for one with the hash of another.
func (d *dictionary) placeBytes(v []byte) (place uint8, added, ok bool) {
	if len(v) > entryBytesMax {
		return 0, false, false
	}
	key := xxh3.Hash(v)
	slot := d.find(key)
	if place = uint8(*slot - 1); *slot != 0 {
		return d.came(place), false, string(d.entry(place)[4:]) == string(v)
	} else if d.count == entriesMax {
		return 0, false, false
	}
	d.plain = append(binary.LittleEndian.AppendUint32(d.plain, uint32(len(v))), v...)
	return d.adopt(slot, key), true, true
}

func appendNumber(dst []byte, word uint64, size int) []byte {
	return binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+size]
}

// appendPlaces writes their width in bits, and then one packed run, which is counted in eights.
func appendPlaces(dst, places []byte) []byte {
	if dst = append(dst, 8); len(places) == 0 {
		return dst
	}
	eights := (len(places) + 7) / 8
	dst = append(binary.AppendUvarint(dst, uint64(eights)<<1|1), places...)
	return append(dst, make([]byte, 8*eights-len(places))...)
}
