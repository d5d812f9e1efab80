//go:build !purego

#include "textflag.h"

// SHA-1 as FIPS 180-4 section 6.1.3 has it, on vectors of eight words.
//
//	Y0-Y4  a to e, whose names rotate    Y5  the round's word    Y6-Y13  scratch
//	Y14    the byte order                Y15 the round's constant
//	SI, DI the blocks of lanes 0 and 4   BX, DX  one stride, and three    R8  the last 16 words

#define W(t) (((t)&15)*32)(R8)

// LOAD turns words t to t+3 of the eight blocks into four vectors.
#define LOAD(t) \
	VMOVDQU     (4*t)(SI), X6; \
	VMOVDQU     (4*t)(SI)(BX*1), X7; \
	VMOVDQU     (4*t)(SI)(BX*2), X8; \
	VMOVDQU     (4*t)(SI)(DX*1), X9; \
	VINSERTI128 $1, (4*t)(DI), Y6, Y6; \
	VINSERTI128 $1, (4*t)(DI)(BX*1), Y7, Y7; \
	VINSERTI128 $1, (4*t)(DI)(BX*2), Y8, Y8; \
	VINSERTI128 $1, (4*t)(DI)(DX*1), Y9, Y9; \
	VPUNPCKLDQ  Y7, Y6, Y10; \
	VPUNPCKHDQ  Y7, Y6, Y11; \
	VPUNPCKLDQ  Y9, Y8, Y12; \
	VPUNPCKHDQ  Y9, Y8, Y13; \
	VPUNPCKLQDQ Y12, Y10, Y6; \
	VPUNPCKHQDQ Y12, Y10, Y7; \
	VPUNPCKLQDQ Y13, Y11, Y8; \
	VPUNPCKHQDQ Y13, Y11, Y9; \
	STORE(Y6, t); STORE(Y7, t+1); STORE(Y8, t+2); STORE(Y9, t+3)

#define STORE(y, t) VPSHUFB Y14, y, y; VMOVDQA y, W(t)

// A round's word is either given by the block, or mixed from earlier ones.
#define GIVEN(t) VMOVDQA W(t), Y5
#define MIXED(t) \
	VMOVDQA W(t), Y5; \
	VPXOR   W(t+2), Y5, Y5; \
	VPXOR   W(t+8), Y5, Y5; \
	VPXOR   W(t+13), Y5, Y5; \
	VPSRLD  $31, Y5, Y6; \
	VPADDD  Y5, Y5, Y5; \
	VPOR    Y6, Y5, Y5; \
	VMOVDQA Y5, W(t)

// These leave their result in Y7.
#define CHOOSE(b, c, d) VPXOR c, d, Y7; VPAND b, Y7, Y7; VPXOR d, Y7, Y7
#define PARITY(b, c, d) VPXOR c, d, Y7; VPXOR b, Y7, Y7
#define MAJORITY(b, c, d) VPXOR c, d, Y7; VPAND c, d, Y8; VPAND b, Y7, Y7; VPXOR Y8, Y7, Y7

// ROUND adds a last, because the round before has only just made it.
#define ROUND(WORD, F, t, a, b, c, d, e) \
	WORD(t); \
	VPADDD Y15, e, e; \
	F(b, c, d); \
	VPADDD Y5, e, e; \
	VPSLLD $5, a, Y9; \
	VPSRLD $27, a, Y10; \
	VPADDD Y7, e, e; \
	VPOR   Y10, Y9, Y9; \
	VPSLLD $30, b, Y11; \
	VPSRLD $2, b, b; \
	VPADDD Y9, e, e; \
	VPOR   Y11, b, b

// FIVE rounds bring the names back to their registers.
#define FIVE(FIRST, REST, F, t) \
	ROUND(FIRST, F, t, Y0, Y1, Y2, Y3, Y4); \
	ROUND(REST, F, t+1, Y4, Y0, Y1, Y2, Y3); \
	ROUND(REST, F, t+2, Y3, Y4, Y0, Y1, Y2); \
	ROUND(REST, F, t+3, Y2, Y3, Y4, Y0, Y1); \
	ROUND(REST, F, t+4, Y1, Y2, Y3, Y4, Y0)

#define TWENTY(F, t) \
	VPBROADCASTD constants<>+(t/5)(SB), Y15; \
	FIVE(MIXED, MIXED, F, t); FIVE(MIXED, MIXED, F, t+5); FIVE(MIXED, MIXED, F, t+10); FIVE(MIXED, MIXED, F, t+15)

#define ADD(i, y) VPADDD (32*i)(AX), y, y; VMOVDQU y, (32*i)(AX)

// func compress(s *state, first *byte, stride, blocks int)
TEXT ·compress(SB), 0, $544-32
	MOVQ s+0(FP), AX
	MOVQ first+8(FP), SI
	MOVQ stride+16(FP), BX
	MOVQ blocks+24(FP), CX
	LEAQ (BX)(BX*2), DX
	LEAQ (SI)(BX*4), DI
	LEAQ 31(SP), R8
	ANDQ $~31, R8

	VBROADCASTI128 bigEndian<>(SB), Y14
	VMOVDQU        0(AX), Y0
	VMOVDQU        32(AX), Y1
	VMOVDQU        64(AX), Y2
	VMOVDQU        96(AX), Y3
	VMOVDQU        128(AX), Y4

block:
	LOAD(0); LOAD(4); LOAD(8); LOAD(12)
	VPBROADCASTD constants<>(SB), Y15
	FIVE(GIVEN, GIVEN, CHOOSE, 0)
	FIVE(GIVEN, GIVEN, CHOOSE, 5)
	FIVE(GIVEN, GIVEN, CHOOSE, 10)
	FIVE(GIVEN, MIXED, CHOOSE, 15)
	TWENTY(PARITY, 20)
	TWENTY(MAJORITY, 40)
	TWENTY(PARITY, 60)
	ADD(0, Y0); ADD(1, Y1); ADD(2, Y2); ADD(3, Y3); ADD(4, Y4)

	ADDQ $64, SI
	ADDQ $64, DI
	DECQ CX
	JNZ  block
	VZEROUPPER
	RET

DATA constants<>+0(SB)/4, $0x5A827999
DATA constants<>+4(SB)/4, $0x6ED9EBA1
DATA constants<>+8(SB)/4, $0x8F1BBCDC
DATA constants<>+12(SB)/4, $0xCA62C1D6
GLOBL constants<>(SB), RODATA|NOPTR, $16

DATA bigEndian<>+0(SB)/8, $0x0405060700010203
DATA bigEndian<>+8(SB)/8, $0x0C0D0E0F08090A0B
GLOBL bigEndian<>(SB), RODATA|NOPTR, $16
