#include "jit_listing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scoped(jit_symbol_parser) struct jit_symbol_parser parser = {0};

	fuzz_symbol_parser(perf_map_parse, &parser, (const char *)data, size);
	return 0;
}
