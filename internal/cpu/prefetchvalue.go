package cpu

import "unsafe"

// PrefetchValue is Prefetch for what p points to, if anything.
func PrefetchValue[T any](p *T) {
	if p != nil {
		Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(p)), unsafe.Sizeof(*p)))
	}
}
