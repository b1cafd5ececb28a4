#include "runtime/jit_map/symbol_parser.h"

#include <ctype.h>

/* Returns the size of V8's prefix, or 0 unless `name` is a JavaScript or WebAssembly function. */
static size_t get_v8_tag_size(const char *name, size_t size)
{
	static const char *const tags[] = {
		"JS:", "LazyCompile:", "Function:", "Eval:", "Script:", "InterpretedFunction:"};

	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		if (size > strlen(tags[i]) && memcmp(name, tags[i], strlen(tags[i])) == 0)
			return strlen(tags[i]);
	return 0;
}

bool jit_is_v8_name(const char *name, size_t size)
{
	return get_v8_tag_size(name, size);
}

static void drop_suffix(struct buffer *name, const char *suffix)
{
	size_t size = strlen(suffix);

	if (name->size > size && memcmp(name->data + name->size - size, suffix, size) == 0)
		name->size -= size;
}

/* "JS:*parse /app/a.js:3:15" becomes "parse /app/a.js:3:15". */
static void drop_v8_tier(const char *cursor, const char *end, struct buffer *out)
{
	/* "o" marks code for on-stack replacement. */
	if (end - cursor > 1 && cursor[0] == 'o' && strchr("+*", cursor[1]))
		cursor++;
	if (strchr("~^+*", *cursor))
		cursor += cursor + 1 < end && cursor[1] == '\'' ? 2 : 1;
	out->size = 0;
	if (cursor == end || *cursor == ' ')
		buffer_append_string(out, "(anonymous)");
	buffer_append(out, cursor, end - cursor);
	drop_suffix(out, "-liftoff");
	drop_suffix(out, "-turbofan");
}

/* Returns the colon of a ":NUMBER" suffix that ends at `end`, or nullptr. */
static const char *find_number_suffix(const char *start, const char *end)
{
	const char *cursor = end;

	while (cursor > start && isdigit((unsigned char)cursor[-1]))
		cursor--;
	return cursor < end && cursor > start && cursor[-1] == ':' ? cursor - 1 : nullptr;
}

/*
 * Moves the position at the end of the name into the line table. Its line is that of the
 * definition, and not a sampled one, so only the file is kept. Both a name and a path may contain
 * spaces, so the usual start of a path is tried first.
 */
static void split_v8_position(struct jit_symbol_parser *parser, struct code_description *code)
{
	const char *name = buffer_get_string(&parser->name);
	const char *last_number = find_number_suffix(name, name + parser->name.size);

	if (!last_number)
		return;

	/* Node 18 writes no column. */
	const char *line = find_number_suffix(name, last_number) ?: last_number;
	const char *space = strstr(name, " /") ?: memrchr(name, ' ', line - name);

	if (!space)
		return;
	parser->name.size = space - name;
	if (!code->line_count) {
		parser->lines.count = 0;
		vector_push(&parser->lines, (struct code_line){});
		code->line_count = 1;
	}

	size_t file_size = line - space - 1;

	/* Another file is an inlined callee's or, in Node 18, the content of freed memory. */
	vector_for_each(entry, &parser->lines) {
		const char *file = entry->line ? parser->files.data + entry->file : "";

		if (strlen(file) != file_size || memcmp(file, space + 1, file_size) != 0)
			entry->line = 0;
		entry->file = 0;
	}
	parser->files.size = 0;
	buffer_append(&parser->files, space + 1, file_size);
	buffer_append_char(&parser->files, '\0');
}

void jit_symbol_parser_add_code(struct jit_symbol_parser *parser, struct code_description code)
{
	if (parser->is_memory_low)
		code.bytes = nullptr;
	code.name_size = strnlen(code.name, MIN(code.name_size, MAX_JIT_NAME_SIZE));

	size_t tag_size = get_v8_tag_size(code.name, code.name_size);

	code.line_count = parser->lines_address == code.start ? parser->lines.count : 0;
	if (tag_size) {
		drop_v8_tier(code.name + tag_size, code.name + code.name_size, &parser->name);
		split_v8_position(parser, &code);
		code.name = parser->name.data;
		code.name_size = parser->name.size;
	}
	code.lines = parser->lines.items;
	code.files = parser->files.data;
	code.files_size = code.line_count ? parser->files.size : 0;
	code_table_add(&parser->table, &code);
	parser->lines.count = 0;
}

void jit_symbol_parser_release(struct jit_symbol_parser *parser)
{
	code_table_release(&parser->table);
	buffer_release(&parser->name);
	buffer_release(&parser->files);
	free(parser->lines.items);
	*parser = (struct jit_symbol_parser){0};
}
