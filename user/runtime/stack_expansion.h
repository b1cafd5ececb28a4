/*
 * Builds a sample's logical frames from its physical ones. Runtimes never modify the physical
 * stack: they record edits by physical index, which are applied together. So every runtime sees
 * frames that match their stack pointers, whatever the others have added.
 */
#pragma once

#include "unwind/unwinder.h"

typedef VECTOR(struct unwound_frame) unwound_frames;

/* The unwinder's result: parallel arrays, leaf first. Each owner is a struct code_owner. */
struct physical_stack {
	const struct unwound_frame *frames;
	const uint64_t *stack_pointers;
	const uint64_t *frame_pointers;
	size_t count;
	enum stack_status status;
};

struct stack_edit {
	size_t position; /* 2 * the physical index, plus 1 for a replacement */
	size_t start;	 /* in added_frames */
	size_t count;
};

/* A zero-initialized value is ready for stack_expansion_begin(). */
struct stack_expansion {
	struct physical_stack physical; /* only stack_expansion_truncate() changes it */
	VECTOR(struct stack_edit) edits;
	unwound_frames added_frames;
	bool needs_sorting;
};

void stack_expansion_deinit(struct stack_expansion *expansion);
/* Discards all edits. Borrows the arrays of `physical`. */
void stack_expansion_begin(struct stack_expansion *expansion, struct physical_stack physical);

/* Both functions copy `frames` (leaf first). A later call with the same `index` adds callers. */

/* Replaces physical frame `index`. With a `count` of 0, removes it. */
void stack_expansion_replace(struct stack_expansion *expansion, size_t index,
			     const struct unwound_frame *frames, size_t count);
/* Inserts between physical frame `index` and its callee; at physical.count, at the root. */
void stack_expansion_insert(struct stack_expansion *expansion, size_t index,
			    const struct unwound_frame *frames, size_t count);
/* Keeps the first `count` physical frames, and sets the stack's status. */
void stack_expansion_truncate(struct stack_expansion *expansion, size_t count,
			      enum stack_status status);
/* Overwrites `out` with the logical frames, leaf first. */
void stack_expansion_finish(struct stack_expansion *expansion, unwound_frames *out);
