//go:build !amd64 || purego

package quickzstd

const hasAssembly = false

func findAndGather(*matcher, uint32) (count, matched, gathered uint32) { panic("no assembly") }
func writeSequences(*sequenceCoder, *bitWriter, *byte, []sequence)     { panic("no assembly") }
func writeLiterals(*[byteValues]code, *bitWriter, *byte, []byte)       { panic("no assembly") }
