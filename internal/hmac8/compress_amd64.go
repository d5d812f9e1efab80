//go:build !purego

package hmac8

import "golang.org/x/sys/cpu"

// Fast says whether this processor has the vectors. Without them a Batch gains nothing.
var Fast = cpu.X86.HasAVX2

// compress takes one or more blocks of each lane into s. Lane i begins i strides after first.
//
//go:noescape
func compress(s *state, first *byte, stride, blocks int)
