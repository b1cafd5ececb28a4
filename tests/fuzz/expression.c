/* Evaluates the input as a DWARF expression, with the same bytes as stack memory. */
#include "unwind/cfi/expression.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct stack_window window = {.size = size, .bytes = data};
	struct stack_memory memory = {&window, 1, size % 2 ? 4 : 8};
	struct registers registers = {.known = 0xffff, .values = {1, UINT64_MAX, INT64_MAX}};
	struct expression_context context = {&registers, &memory};
	uint64_t first = size, value;

	expression_evaluate(reader_make(data, size), &context, &first, &value);
	return 0;
}
