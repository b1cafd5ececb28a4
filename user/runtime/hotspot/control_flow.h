/*
 * By default, only safepoints have debug information, and other code is attributed to the next one.
 * The next by address is often in an unrelated block, so this finds the next by control flow.
 */
#pragma once

#include "runtime/hotspot/code_blob.h"

/* Returns the scope of the first position after the instruction at `address`, or 0 if none. */
uint32_t control_flow_find_scope(const struct code_blob *blob, const struct arch *arch,
				 uint64_t address);
