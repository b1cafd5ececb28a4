/* Matches Ruby's control frames to native frames. */
#pragma once

#include "runtime/interpreter_merge.h"

struct ruby_stack_frame {
	struct unwound_frame logical;
	bool is_entry;
	bool is_c_function;
	/* Where a C function's code is. The size is 0 if that is unknown. */
	struct interpreter_loop native_range;
};

struct ruby_stack {
	struct interpreter_loop loop; /* vm_exec() */
	struct interpreter_loop core; /* vm_exec_core() */
	struct code_owner *placeholders;
	/* The current sample: */
	VECTOR(struct ruby_stack_frame) frames; /* leaf first */
	enum stack_status status;
	uint64_t tag;
	bool is_collecting_garbage;

	struct interpreter_stack merged; /* temporary */
};

void ruby_stack_deinit(struct ruby_stack *stack);
/* Returns false, and changes nothing, if the two stacks do not correspond. */
bool ruby_stack_merge(struct ruby_stack *stack, struct stack_expansion *expansion);
