/* Fuzzes the line number program parser and the parser of the DWARF reader's replies. */
#include "symbol/child/protocol.h"
#include "symbol/child/reply.h"
#include "symbol/dwarf/line_table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { CODE_START = 0x1000, CODE_END = 0x1400, FILE_COUNT = 8, IS_REPLY = 1 };

static void read_lines(struct reader input)
{
	const struct line_sections sections = {input, input, input, CODE_START};
	struct line_table *table = line_table_create(&sections, 0, "/build/.");
	struct line_position position;

	for (uint64_t address = CODE_START - 64; address < CODE_END; address += 13) {
		if (!line_table_find(table, address, &position))
			continue;
		if (address < CODE_START)
			abort();
		line_table_get_path(table, position.file);
	}
	/* A path joins at most three strings from the input. */
	for (uint64_t file = 0; file < FILE_COUNT; file++)
		if (strlen(line_table_get_path(table, file)) >
		    3 * reader_get_remaining(&input) + 16)
			abort();
	line_table_destroy(table);
}

static void read_replies(struct reader input)
{
	scoped(reply_strings) struct reply_strings strings = {0};
	struct reply reply;

	while (reply_read_next(&strings, &input, &reply))
		for (uint32_t i = 0; i < reply.count; i++)
			if (strlen(reply.locations[i].function) >= MAX_REPLY_STRING ||
			    strlen(reply.locations[i].file) >= MAX_REPLY_STRING)
				abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_make(data, size);

	if (reader_read_u8(&input) & IS_REPLY)
		read_replies(input);
	else
		read_lines(input);
	return 0;
}
