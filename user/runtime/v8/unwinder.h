/*
 * Unwinds V8's builtins, which have no CFI, and its generated code. Both keep a frame pointer
 * chain, so only the innermost frame needs analysis: it may have no frame yet, or none at all.
 */
#pragma once

#include "process/code_owner.h"
#include "runtime/v8/layout.h"
#include "unwind/frame_unwinder.h"

/* Offsets below the frame pointer. */
enum v8_frame_slot : uint8_t {
	V8_SLOT_CONTEXT = 8, /* or twice the frame type, in a frame without a function */
	V8_SLOT_FUNCTION = 16,
	V8_SLOT_BYTECODE = 32,
	V8_SLOT_BYTECODE_OFFSET = 40,
};

/* One for each file that contains V8. */
struct v8_binary {
	struct frame_unwinder builtin_unwinder;
	struct v8_layout layout;
};

/* One for each process. */
struct v8_generated_unwinder {
	struct frame_unwinder unwinder;
	/* Unless nullptr, it replaces the owner of the frames, so no other runtime names them. */
	struct code_owner *owner;
	bool claims_only_javascript;
};

void v8_binary_init_unwinder(struct v8_binary *binary);
void v8_generated_unwinder_init(struct v8_generated_unwinder *unwinder, struct code_owner *owner,
				bool claims_only_javascript);

/* Returns a slot of the frame at `fp`, or 0 if the frame does not extend that far above `sp`. */
static inline uint64_t v8_read_frame_slot(struct stack_memory *memory, uint64_t sp, uint64_t fp,
					  enum v8_frame_slot slot)
{
	uint64_t word;

	return fp >= sp + slot && stack_read_word(memory, fp - slot, &word) ? word : 0;
}
