package wire

import "golang.org/x/sys/unix"

func writev(fd uintptr, parts [][]byte) (int, error) { return unix.Writev(int(fd), parts) }
