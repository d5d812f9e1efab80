//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// A bitWriter.
#define PENDING R8
#define COUNT   R9
#define OUT     DI

#define LOAD_WRITER(w) \
	MOVQ bitWriter_pending(w), PENDING; \
	MOVL bitWriter_count(w), COUNT;     \
	ADDQ bitWriter_at(w), OUT

#define STORE_WRITER(w, room) \
	SUBQ room, OUT;                     \
	MOVQ PENDING, bitWriter_pending(w); \
	MOVL COUNT, bitWriter_count(w);     \
	MOVQ OUT, bitWriter_at(w)

// ADD is bitWriter.add, and overwrites bits.
#define ADD(bits, width) \
	SHLXQ COUNT, bits, bits; \
	ORQ   bits, PENDING;     \
	ADDL  width, COUNT

// FLUSH is bitWriter.flush, and overwrites AX.
#define FLUSH \
	MOVQ  PENDING, (OUT);       \
	MOVL  COUNT, AX;            \
	ANDL  $56, AX;              \
	ANDL  $7, COUNT;            \
	SHRXQ AX, PENDING, PENDING; \
	SHRL  $3, AX;               \
	ADDQ  AX, OUT

#define LITERAL(i) \
	MOVBLZX i(SI)(CX*1), AX;          \
	MOVWLZX code_bits(DX)(AX*4), BX;  \
	MOVWLZX code_width(DX)(AX*4), AX; \
	ADD(BX, AX)

// func writeLiterals(codes *[256]code, w *bitWriter, room *byte, literals []byte)
TEXT ·writeLiterals(SB), NOSPLIT, $0-48
	MOVQ codes+0(FP), DX
	MOVQ w+8(FP), R10
	MOVQ room+16(FP), OUT
	MOVQ literals_base+24(FP), SI
	MOVQ literals_len+32(FP), CX
	LOAD_WRITER(R10)
	JMP  next

	PCALIGN $64

write:
	LITERAL(4)
	LITERAL(3)
	LITERAL(2)
	LITERAL(1)
	LITERAL(0)
	FLUSH

next:
	SUBQ $const_literalsPerFlush, CX
	JGE  write
	MOVQ room+16(FP), AX
	STORE_WRITER(R10, AX)
	RET

#define CODER    DX
#define SEQUENCE SI
#define FIRST    R10

// The three states, and the three symbols. Those are doubled, since a step takes 16 bytes and an index scales by 8 at most.
#define LITERALS_STATE R11
#define MATCH_STATE    R12
#define OFFSET_STATE   R13
#define LITERALS_STEP  R14
#define MATCH_STEP     R15
#define OFFSET_STEP    CX

#define STEP(code, field, step) (code+stateCode_steps+field)(CODER)(step*8)

// WRITE is stateCode.write.
#define WRITE(code, state, step) \
	MOVL    STEP(code, step_toShed, step), AX;              \
	ADDL    state, AX;                                      \
	SHRL    $16, AX;                                        \
	BZHIL   AX, state, BX;                                  \
	SHRXL   AX, state, state;                               \
	ADDL    STEP(code, step_toPlace, step), state;          \
	MOVWLZX (code+stateCode_states)(CODER)(state*2), state; \
	ADD(BX, AX)

// LOW_BITS adds those that follow a symbol.
#define LOW_BITS(code, number, step) \
	MOVL number(SEQUENCE), BX;            \
	ANDL STEP(code, step_mask, step), BX; \
	ADD(BX, STEP(code, step_width, step))

#define WRITE_STATES \
	WRITE(sequenceCoder_offset, OFFSET_STATE, OFFSET_STEP); \
	WRITE(sequenceCoder_match, MATCH_STATE, MATCH_STEP);    \
	WRITE(sequenceCoder_literals, LITERALS_STATE, LITERALS_STEP)

// SYMBOL is twice alphabet.symbol, in place. A short length has 25 leading zeros once its low bits are set.
#define SYMBOL(alphabet, length) \
	MOVL    $(const_shortLengths-1), AX;     \
	CMPL    length, AX;                      \
	CMOVLLS length, AX;                      \
	LEAQ    alphabet(SB), BX;                \
	MOVBLZX alphabet_short(BX)(AX*1), AX;    \
	ORL     $(const_shortLengths-1), length; \
	LZCNTL  length, length;                  \
	SUBL    length, AX;                      \
	LEAL    (2*25)(AX)(AX*1), length

// func writeSequences(c *sequenceCoder, w *bitWriter, room *byte, sequences []sequence)
TEXT ·writeSequences(SB), NOSPLIT, $0-48
	MOVQ   c+0(FP), CODER
	MOVQ   w+8(FP), AX
	MOVQ   room+16(FP), OUT
	LOAD_WRITER(AX)
	MOVQ   sequences_base+24(FP), FIRST
	MOVQ   sequences_len+32(FP), SEQUENCE
	IMULQ  $sequence__size, SEQUENCE
	ADDQ   FIRST, SEQUENCE
	MOVL   (sequenceCoder_literals+stateCode_state)(CODER), LITERALS_STATE
	MOVL   (sequenceCoder_match+stateCode_state)(CODER), MATCH_STATE
	MOVL   (sequenceCoder_offset+stateCode_state)(CODER), OFFSET_STATE
	JMP    next

	PCALIGN $64

write:
	LZCNTL sequence_offset(SEQUENCE), OFFSET_STEP
	XORL   $31, OFFSET_STEP
	ADDL   OFFSET_STEP, OFFSET_STEP
	MOVL   sequence_literals(SEQUENCE), LITERALS_STEP
	MOVL   sequence_match(SEQUENCE), MATCH_STEP
	MOVL   LITERALS_STEP, AX
	ORL    MATCH_STEP, AX
	CMPL   AX, $const_shortLengths
	JCC    long
	LEAQ   ·literalsAlphabet(SB), AX
	LEAQ   ·matchAlphabet(SB), BX
	MOVBLZX alphabet_short(AX)(LITERALS_STEP*1), LITERALS_STEP
	MOVBLZX alphabet_short(BX)(MATCH_STEP*1), MATCH_STEP
	ADDL   LITERALS_STEP, LITERALS_STEP
	ADDL   MATCH_STEP, MATCH_STEP
	WRITE_STATES

low:
	LOW_BITS(sequenceCoder_literals, sequence_literals, LITERALS_STEP)
	LOW_BITS(sequenceCoder_match, sequence_match, MATCH_STEP)
	LOW_BITS(sequenceCoder_offset, sequence_offset, OFFSET_STEP)
	FLUSH

next:
	SUBQ $sequence__size, SEQUENCE
	CMPQ SEQUENCE, FIRST
	JCC  write
	MOVL LITERALS_STATE, (sequenceCoder_literals+stateCode_state)(CODER)
	MOVL MATCH_STATE, (sequenceCoder_match+stateCode_state)(CODER)
	MOVL OFFSET_STATE, (sequenceCoder_offset+stateCode_state)(CODER)
	MOVQ w+8(FP), BX
	MOVQ room+16(FP), AX
	STORE_WRITER(BX, AX)
	RET

long:
	SYMBOL(·literalsAlphabet, LITERALS_STEP)
	SYMBOL(·matchAlphabet, MATCH_STEP)
	WRITE_STATES
	FLUSH
	JMP low
