/* Reads the input as pprof or folded stacks, and converts it to one of the formats. */
#include "convert_input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	convert_bytes(data, size, select_format(size));
	return 0;
}
