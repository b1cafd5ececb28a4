/* Checks that demangle() terminates with a bounded, NUL-terminated name for any symbol. */
#include <stdint.h>

#include "symbol/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(memory) char *symbol = alloc_copy(data, size);
	scoped(buffer) struct buffer name = {0};

	demangle_symbol(symbol, &name);
	if (name.size > 4200 || strlen(name.data) != name.size)
		abort();
	return 0;
}
