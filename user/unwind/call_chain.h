/*
 * Checks a call chain that the kernel collected by following frame pointers. Such a chain skips the
 * caller of each function that has no frame record, and may continue into arbitrary data.
 */
#pragma once

#include "unwind/walk.h"

/*
 * Stores the frames of walk->input->call_chain in `frames`, and their number in `count`. A frame
 * without an owner stands for skipped callers. The chain is complete only if it ends in an entry
 * point.
 */
enum stack_status call_chain_resolve(struct walk *walk, struct unwound_frame *frames,
				     size_t *count);
