/* Heuristic unwinding without CFI, and the checks that reject false callers. */
#pragma once

#include "unwind/walk.h"

/* Returns whether a call, the kernel or makecontext() could have stored `address` for a return. */
bool heuristic_is_return_address(struct walk *walk, uint64_t address);
/*
 * Finds a row for a frame without a rule, such as a JIT frame, or whose inferred rule failed. The
 * row is valid only for `registers`, and its return address has been validated.
 */
bool heuristic_find_row(struct walk *walk, const struct site *site,
			const struct registers *registers, struct row *out);
/* Whether a stack word in [start, end) may be a return address. True if they cannot be checked. */
bool heuristic_range_has_return_address(struct walk *walk, uint64_t start, uint64_t end);
