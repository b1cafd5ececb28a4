/*
 * Checks our decoding of line tables. Usage: python_lines MINOR. Each line of input has a first
 * line, a table in hex, and then pairs of an offset and the line that it must have.
 */
#include <stdio.h>

#include "abi/python_layout.h"
#include "base/buffer.h"
#include "runtime/python/line_table.h"

static size_t check_table(const struct python_layout *layout, char *at)
{
	uint32_t first_line = strtoul(at, &at, 10);
	scoped(buffer) struct buffer table = {0};
	scoped(vector) python_lines lines = {0};
	size_t checked = 0;

	for (at++; *at != ' '; at += 2)
		buffer_append_char(&table, (char)strtoul((char[]){at[0], at[1], 0}, nullptr, 16));
	(layout->code_bytecode ? python_lines_decode : python_lines_decode_3_10)(
		reader_make(table.data, table.size), first_line, &lines);
	for (; *at != '\n'; checked++) {
		uint32_t offset = strtoul(at, &at, 10);
		uint32_t line = strtoul(at, &at, 10);

		if (python_lines_find(&lines, offset) != line) {
			fprintf(stderr, "code at line %u: offset %u is on line %u, and not %u\n",
				first_line, offset, line, python_lines_find(&lines, offset));
			exit(1);
		}
	}
	return checked;
}

int main(int argc, char **argv)
{
	const struct python_layout *layout = python_get_layout(strtoul(argv[1], nullptr, 10));
	scoped(memory) char *line = nullptr;
	size_t capacity = 0;
	size_t checked = 0;

	while (getline(&line, &capacity, stdin) > 0)
		checked += check_table(layout, line);
	printf("%zu\n", checked);
	return 0;
}
