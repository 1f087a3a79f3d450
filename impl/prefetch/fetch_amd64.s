#include "textflag.h"

// func fetch(spans *span, count int)
TEXT ·fetch(SB), NOSPLIT, $0-16
	MOVQ spans+0(FP), SI
	MOVQ count+8(FP), CX

spans:
	SUBQ $1, CX
	JLT  done
	MOVQ (SI), AX
	ADDQ $8, SI
	MOVQ AX, DX
	ANDQ $63, DX

lines:
	PREFETCHT0 (AX)
	ADDQ $64, AX
	SUBQ $1, DX
	JGE  lines
	JMP  spans

done:
	RET
