/* Converts the frames that BPF copied into logical frames, and merges them with the native stack.
 */
#pragma once

#include "runtime/interpreter_cache.h"
#include "runtime/interpreter_merge.h"
#include "runtime/php/binary.h"

constexpr size_t PHP_MAX_LOOP_CALL_SITES = 16;

/* Set the first four fields, which are borrowed, and zero the others. */
struct php_stack {
	const struct php_binary *binary;
	struct interpreter_cache *cache;
	struct code_owner *placeholders;
	struct interpreter_loop loop;

	/* The addresses that have been seen to call the loop. They identify its cold part too. */
	uint64_t loop_call_sites[PHP_MAX_LOOP_CALL_SITES];
	size_t loop_call_site_count;
	/* Of the current sample: */
	VECTOR(const struct php_frame *) captured; /* parallel to interpreted.frames */
	struct interpreter_stack interpreted;
	VECTOR(size_t) loop_indices; /* physical, leaf first */
	size_t local_frame_count;    /* those before the root of the running fiber */
	bool is_pending;
	bool has_unnamed_frame;
};

void php_stack_deinit(struct php_stack *stack);
/* Returns the frame after `frame` in `section`, the first if `frame` is nullptr, or nullptr. */
const struct php_frame *php_section_get_next_frame(struct section_view section,
						   const struct php_frame *frame);
/* Replaces the frames of `stack`. `section` is empty, or starts with a struct php_sample. */
void php_stack_parse(struct php_stack *stack, struct section_view section, uint64_t time_ns);
/* Puts the parsed frames in place of the loop's, and sets stack->loop_indices. */
void php_stack_merge(struct php_stack *stack, const struct unwind_input *input,
		     struct stack_expansion *expansion);
