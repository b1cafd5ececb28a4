/* The jitdump format: a header, then records that each begin with a kind, a size and a time. */
#include "base/reader.h"
#include "runtime/jit_map/symbol_parser.h"

enum { MAGIC = 0x4a695444, HEADER_SIZE = 40, PREFIX_SIZE = 16, FLAG_CYCLE_COUNTER = 1 };
enum { CODE_LOAD, CODE_MOVE, DEBUG_INFO };

/* V8 adds this to the address of each line, to suit the ELF files that `perf inject` makes. */
enum { V8_LINE_SHIFT = 64 };

static size_t parse_header(struct jit_symbol_parser *parser, struct reader header)
{
	uint32_t magic = reader_read_u32(&header);

	reader_read_u32(&header); /* version */

	uint32_t size = reader_read_u32(&header);

	reader_read_bytes(&header, 20); /* machine, padding, pid, time */
	parser->has_timestamps = !(reader_read_u64(&header) & FLAG_CYCLE_COUNTER);
	if (header.failed)
		return 0;
	parser->has_header = true;
	parser->is_malformed = magic != MAGIC || size < HEADER_SIZE;
	return size;
}

static struct time_span get_load_time(struct jit_symbol_parser *parser, uint64_t timestamp)
{
	uint64_t time_ns = timestamp + parser->monotonic_offset_ns;

	if (!parser->has_timestamps || time_ns < parser->lifetime.first_ns ||
	    time_ns > parser->lifetime.last_ns)
		return parser->load_time;
	parser->last_timestamp_ns = time_ns;
	return (struct time_span){time_ns, time_ns};
}

static void parse_load(struct jit_symbol_parser *parser, struct reader body,
		       struct time_span load_time)
{
	struct code_description code = {.load_time = load_time};

	reader_read_bytes(&body, 16); /* pid, tid, and an address that repeats the next */
	code.start = reader_read_u64(&body);
	code.size = reader_read_u64(&body);
	reader_read_u64(&body); /* index */
	code.name = (const char *)body.at;
	code.name_size = reader_get_remaining(&body);
	reader_read_string(&body);
	code.bytes = reader_read_bytes(&body, code.size);
	if (parser->lines.count && parser->lines.items[0].offset >= V8_LINE_SHIFT &&
	    jit_is_v8_name(code.name, code.name_size))
		vector_for_each(line, &parser->lines)
			line->offset -= V8_LINE_SHIFT;
	jit_symbol_parser_add_code(parser, code);
}

static void parse_move(struct jit_symbol_parser *parser, struct reader body,
		       struct time_span load_time)
{
	struct code_description code = {.load_time = load_time};

	reader_read_bytes(&body, 16); /* as in a load */

	uint64_t from = reader_read_u64(&body);

	code.start = reader_read_u64(&body);
	code.size = reader_read_u64(&body);
	code_table_move(&parser->table, from, &code);
}

static int compare_lines(const void *left, const void *right)
{
	const struct code_line *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->line, b->line);
}

static void parse_lines(struct jit_symbol_parser *parser, struct reader body)
{
	struct buffer *files = &parser->files;
	uint32_t file = 0;

	parser->lines_address = reader_read_u64(&body);
	parser->lines.count = files->size = 0;
	for (uint64_t left = reader_read_u64(&body); left; left--) {
		uint64_t offset = reader_read_u64(&body) - parser->lines_address;
		uint32_t line = reader_read_u32(&body);

		reader_read_u32(&body); /* column */

		const char *path = reader_read_string(&body);
		bool repeats = strcmp(path, "\xff") == 0;

		if (body.failed || (repeats && !files->size)) {
			parser->lines.count = 0;
			return;
		}
		if (!repeats && (!files->size || strcmp(path, files->data + file) != 0)) {
			file = files->size;
			buffer_append(files, path, strnlen(path, MAX_JIT_NAME_SIZE));
			buffer_append_char(files, '\0');
		}
		if (offset <= UINT32_MAX)
			vector_push(&parser->lines, (struct code_line){offset, line, file});
	}
	vector_sort(&parser->lines, compare_lines);
}

size_t jitdump_parse(struct jit_symbol_parser *parser, const char *data, size_t size)
{
	size_t cursor = parser->has_header ? 0 : parse_header(parser, reader_make(data, size));

	while (parser->has_header && !parser->is_malformed && cursor + PREFIX_SIZE <= size) {
		struct reader record = reader_make(data + cursor, size - cursor);
		uint32_t kind = reader_read_u32(&record);
		size_t record_size = reader_read_u32(&record);
		uint64_t timestamp = reader_read_u64(&record);
		size_t required_size = MIN(record_size, JIT_PARSER_CHUNK_SIZE);

		parser->is_malformed = record_size < PREFIX_SIZE;
		if (parser->is_malformed || required_size > size - cursor)
			break;

		struct reader body = reader_read_slice(&record, required_size - PREFIX_SIZE);

		if (kind == CODE_LOAD)
			parse_load(parser, body, get_load_time(parser, timestamp));
		else if (kind == CODE_MOVE)
			parse_move(parser, body, get_load_time(parser, timestamp));
		else if (kind == DEBUG_INFO)
			parse_lines(parser, body);
		cursor += record_size;
	}
	return cursor;
}
