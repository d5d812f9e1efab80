package disk

import (
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// directAlign is a multiple of the sector of any usual disk.
	directAlign = 4 << 10
	// A short read costs the page cache little, and a long one would need more room.
	directBytesMin, directBytesMax = 32 << 10, 1 << 20
)

// directRooms are aligned because the allocator gives large values whole pages.
var directRooms = sync.Pool{New: func() any { return new([directBytesMax + 2*directAlign]byte) }}

// readDirect fills p past the page cache, for half the processor time of filling and evicting that. Whatever makes it
// report false, such as a file system that cannot do it, is left to an ordinary read to overcome or explain.
func (f *osFile) readDirect(p []byte, off int64) bool {
	if len(p) < directBytesMin || len(p) > directBytesMax {
		return false
	}
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	if err == nil {
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags|unix.O_DIRECT)
	}
	if err != nil {
		return false
	}
	defer func() { _, _ = unix.FcntlInt(f.Fd(), unix.F_SETFL, flags) }() // clearing a flag has no failure
	room := directRooms.Get().(*[directBytesMax + 2*directAlign]byte)
	defer directRooms.Put(room)
	skip := int(off % directAlign)
	n, err := unix.Pread(int(f.Fd()), room[:(skip+len(p)+directAlign-1)&^(directAlign-1)], off-int64(skip))
	return err == nil && n >= skip && copy(p, room[skip:n]) == len(p)
}
