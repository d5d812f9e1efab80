//go:build !purego

package quickzstd

import "golang.org/x/sys/cpu"

// Every processor with these also has LZCNT, for which the library has no flag.
var hasAssembly = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// findAndGather is matcher.find and matcher.gather in one loop.
//
//go:noescape
func findAndGather(m *matcher, size uint32) (count, matched, gathered uint32)

// writeSequences is sequenceCoder.write.
//
//go:noescape
func writeSequences(c *sequenceCoder, w *bitWriter, room *byte, sequences []sequence)

// writeLiterals is huffmanCode.writeAll.
//
//go:noescape
func writeLiterals(codes *[byteValues]code, w *bitWriter, room *byte, literals []byte)
