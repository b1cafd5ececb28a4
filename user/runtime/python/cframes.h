/* Before 3.12, each call of the evaluation loop adds a "cframe" to a linked list on the C stack. */
#pragma once

#include "abi/python.h"
#include "unwind/unwinder.h"

typedef VECTOR(uint64_t) python_cframes;

/*
 * Appends cframe addresses to `out`, starting at `innermost`, while they are in the copied stack.
 */
void python_cframes_list(const struct python_layout *layout, const struct unwind_input *input,
			 uint64_t innermost, size_t max_count, python_cframes *out);
