//go:build !purego

#include "go_asm.h"
#include "textflag.h"

#define M        DI
#define AT       SI
#define PACE     R8
#define LAST     R9  // the last place that has a whole word
#define SPREADER R10
#define MATCHED  R11
#define GATHERED R12
#define SEQUENCE R13
#define END      R15
#define SOURCE   DX
#define DISTANCE BX

// HASH leaves the slot of the word at AT+by in AX, and its entry, less the place, in BX.
#define HASH(by) \
	MOVQ  (matcher_block+by)(M)(AT*1), AX; \
	IMULQ SPREADER, AX;                    \
	RORXQ $(32-const_tableLog), AX, BX;    \
	SHRQ  $(64-const_tableLog), AX;        \
	ANDL  $~const_placeMask, BX

// ALIKE counts, in AX, how many of the 64 bytes at two places are the same before one differs. It sets the carry if all are.
#define ALIKE(here, there) \
	VMOVDQU   matcher_block(M)(here*1), Y0;           \
	VMOVDQU   (matcher_block+32)(M)(here*1), Y1;      \
	VPCMPEQB  matcher_block(M)(there*1), Y0, Y0;      \
	VPCMPEQB  (matcher_block+32)(M)(there*1), Y1, Y1; \
	VPMOVMSKB Y0, AX;                                 \
	VPMOVMSKB Y1, CX;                                 \
	SHLQ      $32, CX;                                \
	LEAQ      1(AX)(CX*1), AX;                        \
	TZCNTQ    AX, AX

// func findAndGather(m *matcher, size uint32) (count, matched, gathered uint32)
//
// It reads and writes nothing outside m. The search waits for one load after another, and the gathering fills those waits.
TEXT ·findAndGather(SB), NOSPLIT, $0-28
	MOVQ m+0(FP), M
	MOVL size+8(FP), LAST
	SUBQ $const_wordBytes, LAST
	MOVQ $const_spreader, SPREADER
	LEAQ matcher_sequences(M), SEQUENCE
	XORL MATCHED, MATCHED
	XORL GATHERED, GATHERED
	MOVL $1, AT
	MOVL $const_paceLeast, PACE
	JMP  search

	PCALIGN $64

miss:
	MOVL PACE, AX
	SHRL $const_paceLog, AX
	ADDL AX, AT
	INCL PACE

search:
	CMPQ AT, LAST
	JGT  done
	HASH(0)
	ORL  AT, BX
	MOVL matcher_table(M)(AX*4), SOURCE
	MOVL BX, matcher_table(M)(AX*4)
	SUBL SOURCE, DISTANCE
	CMPL DISTANCE, AT
	JHI  miss

	ANDL $const_placeMask, SOURCE
	ALIKE(AT, SOURCE)
	LEAQ (AT)(AX*1), END
	JCS  longer
	CMPL AX, $const_wordBytes
	JCS  miss                 // only the hashes were alike

found:
	CMPQ END, LAST
	JGT  clip

clipped:
	// The next search may come here out of step. PACE is free until then, and serves as a spare.
	MOVL DISTANCE, PACE
	HASH(-1)
	LEAL -1(AT)(BX*1), BX
	MOVL BX, matcher_table(M)(AX*4)
	MOVL PACE, DISTANCE

	// The match grows backwards. If SOURCE has no whole word before it, what is read here does not count.
	MOVQ    (matcher_block-8)(M)(AT*1), AX
	XORQ    (matcher_block-8)(M)(SOURCE*1), AX
	BSWAPQ  AX
	TZCNTQ  AX, AX
	SHRL    $3, AX
	ANDL    $-const_wordBytes, SOURCE
	CMPL    AX, SOURCE
	CMOVLHI SOURCE, AX
	SUBL    AX, AT
	CMPL    AT, MATCHED
	CMOVLCS MATCHED, AT

	LEAL -const_matchBias(END), AX
	SUBL AT, AX
	MOVL AX, sequence_match(SEQUENCE)

	// From here AT counts the literals.
	SUBL MATCHED, AT
	MOVL AT, sequence_literals(SEQUENCE)
	LEAL const_offsetBias(DISTANCE), AX
	MOVL AX, sequence_offset(SEQUENCE)
	ADDQ $sequence__size, SEQUENCE

	MOVL GATHERED, CX
	ADDL AT, GATHERED

gather:
	VMOVDQU matcher_block(M)(MATCHED*1), Y0
	VMOVDQU (matcher_block+32)(M)(MATCHED*1), Y1
	VMOVDQU Y0, matcher_literals(M)(CX*1)
	VMOVDQU Y1, (matcher_literals+32)(M)(CX*1)
	ADDL    $64, MATCHED
	ADDL    $64, CX
	CMPL    CX, GATHERED
	JCS     gather

	MOVL END, MATCHED
	LEAL 2(END), AT
	MOVL $const_paceLeast, PACE
	JMP  search

longer:
	LEAQ const_wordBytes(LAST), AX
	CMPQ END, AX
	JGE  clip
	MOVL END, PACE
	SUBL DISTANCE, PACE
	ALIKE(END, PACE)
	LEAQ (END)(AX*1), END
	JCS  longer
	JMP  found

clip:
	LEAQ    const_wordBytes(LAST), AX
	CMPQ    END, AX
	CMOVQGT AX, END
	JMP     clipped

done:
	LEAQ matcher_sequences(M), CX
	SUBQ CX, SEQUENCE
	MOVL SEQUENCE, AX
	XORL DX, DX
	MOVL $sequence__size, CX
	DIVL CX
	MOVL AX, count+16(FP)
	MOVL MATCHED, matched+20(FP)
	MOVL GATHERED, gathered+24(FP)
	VZEROUPPER
	RET
