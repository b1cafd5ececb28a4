/*
 * A wrong inferred rule may select a stale return address, or an outer frame's, from which the walk
 * would reach a root. So the caller that an uncertain rule gives is checked against the code.
 */
#pragma once

#include "unwind/walk.h"

/*
 * Whether the frame at `site`, with stack pointer `sp` and uncertain rule `row`, may have been
 * called from `return_address`. `cfa` is the caller's stack pointer by that rule.
 */
bool caller_check_accepts(struct walk *walk, const struct site *site, const struct row *row,
			  uint64_t sp, uint64_t cfa, uint64_t return_address);
