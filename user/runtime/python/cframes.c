#include "runtime/python/cframes.h"

#include "unwind/thread_state.h"

void python_cframes_list(const struct python_layout *layout, const struct unwind_input *input,
			 uint64_t innermost, size_t max_count, python_cframes *out)
{
	struct stack_memory memory = {input->windows, input->window_count, sizeof(uint64_t)};
	uint64_t previous;

	for (uint64_t cframe = innermost;
	     max_count-- && stack_read_word(&memory, cframe + layout->cframe_previous, &previous);
	     cframe = previous)
		vector_push(out, cframe);
}
