#include "textflag.h"

// func fetch(spans *span, count int)
TEXT ·fetch(SB), NOSPLIT, $0-16
	MOVD spans+0(FP), R0
	MOVD count+8(FP), R1

spans:
	SUBS   $1, R1
	BLT    done
	MOVD.P 8(R0), R2
	AND    $63, R2, R3

lines:
	PRFM (R2), PLDL1KEEP
	ADD  $64, R2
	SUBS $1, R3
	BGE  lines
	B    spans

done:
	RET
