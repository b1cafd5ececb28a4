/* Feeds a JIT symbol parser its input in two chunks, then looks up addresses in the result. */
#pragma once

#include "runtime/jit_map/symbol_parser.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void fuzz_symbol_parser(size_t (*parse)(struct jit_symbol_parser *, const char *,
						      size_t),
				      struct jit_symbol_parser *parser, const char *data,
				      size_t size)
{
	parser->lifetime = (struct time_span){0, 1 << 16};
	parser->load_time = (struct time_span){0, 10};

	size_t cursor = parse(parser, data, size / 2);

	parser->load_time = (struct time_span){10, 20};
	if (cursor < size)
		parse(parser, data + cursor, size - cursor);
	for (size_t i = 0; i < MIN(size, 512); i++) {
		uint64_t address = 0;

		memcpy(&address, data + i, MIN(size - i, sizeof(address)));
		address = i % 2 ? address : i;
		code_table_check(&parser->table,
				 &(struct code_observation){address,
							    address - address % 32,
							    (const uint8_t *)data + i,
							    MIN(size - i, 32),
							    {i, 2 * i}});

		struct code_name name =
			code_table_find(&parser->table, address, (struct time_span){i / 8, i});

		if ((name.function && strlen(name.function) > MAX_JIT_NAME_SIZE) ||
		    (name.file && strlen(name.file) > MAX_JIT_NAME_SIZE))
			abort();
	}
}
