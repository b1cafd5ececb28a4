/*
 * Defines stacks with their frames and names. These are most of a trace, and are 25% smaller when
 * each kind is written contiguously and sorted, so they are buffered first.
 */
#pragma once

#include "format/perfetto/symbol_writer.h"

struct new_stack;
struct new_frame;

/* Zero-initialize, then set `symbols`, which is notified of each new frame. */
struct stack_writer {
	struct symbol_writer *symbols;
	VECTOR(struct new_stack) stacks;
	size_t total_depth; /* of `stacks` */
	VECTOR(struct new_frame) frames;
	VECTOR(uint64_t) frame_iids;
};

/* Returns the stack's iid on `sequence`. A new stack is written by stack_writer_define(). */
uint32_t stack_writer_add(struct stack_writer *writer, struct table_writer *sequence, stack_id id);
/* The stacks added since the last call must all be of this sequence. */
void stack_writer_define(struct stack_writer *writer, struct table_writer *sequence);
void stack_writer_deinit(struct stack_writer *writer);

/* Whether to call stack_writer_define() before the next sample, which may add two stacks. */
static inline bool stack_writer_is_full(const struct stack_writer *writer)
{
	constexpr size_t MAX_TOTAL_DEPTH = 128 << 10;

	return writer->total_depth >= MAX_TOTAL_DEPTH || writer->stacks.count + 2 > STACK_ID_SLACK;
}
