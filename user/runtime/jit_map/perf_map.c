/* A perf map has one line per code range: its start and size in hexadecimal, and its name. */
#include <ctype.h>

#include "runtime/jit_map/symbol_parser.h"

enum { MAX_LINE_SIZE = 64 << 10, MAX_DIGITS = 16 };

/* A file that is truncated while its writer has it open continues after a run of NULs. */
static const char *skip_blanks(const char *cursor, const char *end)
{
	while (cursor < end && (*cursor == ' ' || *cursor == '\t' || !*cursor))
		cursor++;
	return cursor;
}

/* Parses a hexadecimal number into *out. Returns the start of the next field, or nullptr. */
static const char *parse_number(const char *cursor, const char *end, uint64_t *out)
{
	if (end - cursor > 2 && cursor[0] == '0' && tolower((unsigned char)cursor[1]) == 'x')
		cursor += 2;

	const char *digits = cursor;

	for (*out = 0; cursor < end && isxdigit((unsigned char)*cursor); cursor++)
		*out = *out << 4 | (*cursor <= '9' ? *cursor - '0' : (*cursor | ' ') - 'a' + 10);

	const char *next = skip_blanks(cursor, end);

	return cursor > digits && cursor - digits <= MAX_DIGITS && next > cursor ? next : nullptr;
}

static void parse_line(struct jit_symbol_parser *parser, const char *cursor, const char *end)
{
	static const char byte_order_mark[] = "\xef\xbb\xbf";
	struct code_description code = {.load_time = parser->load_time};

	if (end - cursor > 3 && memcmp(cursor, byte_order_mark, 3) == 0)
		cursor += 3;
	while (end > cursor && isspace((unsigned char)end[-1]))
		end--;
	cursor = parse_number(skip_blanks(cursor, end), end, &code.start);
	code.name = cursor ? parse_number(cursor, end, &code.size) : nullptr;
	if (!code.name)
		return;
	code.name_size = end - code.name;
	jit_symbol_parser_add_code(parser, code);
}

size_t perf_map_parse(struct jit_symbol_parser *parser, const char *data, size_t size)
{
	const char *end = data + size;
	const char *cursor = data;

	for (const char *newline; (newline = memchr(cursor, '\n', end - cursor));
	     cursor = newline + 1) {
		if (!parser->is_in_long_line)
			parse_line(parser, cursor, newline);
		parser->is_in_long_line = false;
	}
	cursor = skip_blanks(cursor, end);
	if (!parser->is_in_long_line) {
		if (end - cursor < MAX_LINE_SIZE)
			return cursor - data;
		parse_line(parser, cursor, end);
	}
	parser->is_in_long_line = true;
	return size;
}
