/*
 * Interleaves an interpreter's frames with the native stack. A segment is the frames that one
 * native call of the evaluation loop executes, and replaces that native frame. A segment's anchor
 * is the address of an object that the call keeps on the native stack: it identifies the frame
 * without symbols, even in the loop's cold parts. A segment without an anchor is matched to the
 * next frame whose pc is in the loop.
 */
#pragma once

#include "process/code_owner.h"
#include "runtime/stack_expansion.h"

struct interpreter_loop {
	uint32_t file_serial; /* of the code_owner of the file that contains it */
	uint64_t start;	      /* an ELF address */
	uint64_t size;
	/* The loop calls a handler, which tail-calls the next. The handler's frame is removed. */
	bool has_tail_calls;
};

struct interpreter_segment {
	size_t end;		 /* in `frames`; it starts where the previous segment ends */
	uint64_t anchor;	 /* 0 if unknown */
	size_t physical_index;	 /* set by interpreter_match_segments() */
	bool keeps_native_frame; /* the segment is inserted as that frame's caller */
};

/* Leaf first. */
struct interpreter_stack {
	unwound_frames frames;
	VECTOR(struct interpreter_segment) segments;
	enum stack_status status;	/* STACK_COMPLETE, or why the outer frames are missing */
	struct unwound_frame gap_frame; /* marks missing native frames */
	size_t matched_frame_count;	/* set by interpreter_match_segments() */
};

void interpreter_stack_deinit(struct interpreter_stack *stack);
void interpreter_stack_clear(struct interpreter_stack *stack);
/* Makes a segment of the frames that were pushed since the previous one, even if there are none. */
void interpreter_stack_end_segment(struct interpreter_stack *stack, uint64_t anchor);

static inline bool interpreter_owns_frame(const struct interpreter_loop *loop,
					  const struct unwound_frame *frame)
{
	const struct code_owner *owner = frame->owner;

	return owner && owner->serial == loop->file_serial;
}

/* Both functions search from index `start`, and return physical->count if no frame matches. */

size_t interpreter_find_loop_frame(const struct interpreter_loop *loop,
				   const struct physical_stack *physical, size_t start);
/* Finds the frame whose part of the native stack contains `anchor`. */
size_t interpreter_find_anchor_frame(const struct physical_stack *physical, uint64_t anchor,
				     size_t start);

/* Finds each segment's native frame, and stops at the first whose frame was not unwound. */
void interpreter_match_segments(const struct interpreter_loop *loop,
				const struct physical_stack *physical,
				struct interpreter_stack *stack);
/*
 * Applies the matches. Unmatched frames go to the root, after the gap frame. If outer interpreter
 * frames are missing, the stack is truncated there.
 */
void interpreter_merge(const struct interpreter_loop *loop, const struct interpreter_stack *stack,
		       struct stack_expansion *expansion);
