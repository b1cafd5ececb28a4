/*
 * Infers rows for code without CFI by symbolic execution: forward to a return, or else from the
 * function's start. The rows depend only on the code, so they are cached like CFI rows.
 */
#pragma once

#include "unwind/cfi/row.h"
#include "unwind/inference/machine_code.h"

/* With `is_return`, `pc` is a return address, so the preceding instruction is a call. */
bool infer_row(struct code *code, uint64_t pc, bool is_return, struct row *out);
/* Like infer_row(), for a `pc` in the function that begins at `start`. */
bool infer_row_from_start(struct code *code, uint64_t start, uint64_t pc, struct row *out);

enum call_match { CALL_MATCH_UNKNOWN, CALL_MATCH_CONFIRMED, CALL_MATCH_REFUTED };

/* Whether a call of `target` leads to `pc` with the frame that `row` describes. */
enum call_match infer_call_match(struct code *code, uint64_t target, uint64_t pc,
				 const struct row *row);
/*
 * A heuristic: whether the code at `pc` reaches a prologue or an indirect jump with sp unchanged.
 */
bool infer_is_frameless(struct code *code, uint64_t pc);
