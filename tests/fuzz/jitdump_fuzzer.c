#include "jit_listing.h"

/* An input of odd size starts at the records, so that they are reached without a seed. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(jit_symbol_parser) struct jit_symbol_parser parser = {.has_header = size % 2,
								     .has_timestamps = true};

	fuzz_symbol_parser(jitdump_parse, &parser, (const char *)data, size);
	return 0;
}
