package wire

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

var spareVectors = sync.Pool{New: func() any { return new([vectorsMax]unix.Iovec) }}

// writev is unix.Writev for a socket that never blocks, without its garbage. The scheduler is not told of the call: it is
// only copying, but takes long enough for the processor to be handed to another thread, and to have to be won back.
func writev(fd uintptr, parts [][]byte) (int, error) {
	room := spareVectors.Get().(*[vectorsMax]unix.Iovec)
	defer spareVectors.Put(room)
	vectors := room[:len(parts)]
	defer clear(vectors)
	for i, part := range parts {
		vectors[i].Base = unsafe.SliceData(part)
		vectors[i].SetLen(len(part))
	}
	n, _, errno := unix.RawSyscall(unix.SYS_WRITEV, fd, uintptr(unsafe.Pointer(room)), uintptr(len(parts)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
