/* Evaluates the subset of DWARF expressions that call frame information may use. */
#pragma once

#include "base/reader.h"
#include "unwind/thread_state.h"

struct expression_context {
	const struct registers *registers;
	struct stack_memory *memory;
	uint64_t bias;	     /* of the file that holds the expression */
	uint64_t operations; /* incremented for each executed operation */
};

/* `first` is nullptr or the initial stack value. On failure, sets context->memory->fault. */
bool expression_evaluate(struct reader code, struct expression_context *context,
			 const uint64_t *first, uint64_t *out);
