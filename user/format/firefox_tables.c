#include "format/firefox_tables.h"

#include <ctype.h>

#include "format/dictionary.h"
#include "format/stack_tree.h"

#define END_CATEGORY ",\"subcategories\":[\"Other\"]}"

/* In the order of enum frame_kind. The grey one is the default. */
const char firefox_categories[] = "[{\"name\":\"Native\",\"color\":\"yellow\"" END_CATEGORY
				  ",{\"name\":\"Kernel\",\"color\":\"orange\"" END_CATEGORY
				  ",{\"name\":\"Interpreted\",\"color\":\"blue\"" END_CATEGORY
				  ",{\"name\":\"JIT\",\"color\":\"green\"" END_CATEGORY
				  ",{\"name\":\"Other\",\"color\":\"grey\"" END_CATEGORY "]";

struct stack_node {
	uint32_t parent; /* index + 1; 0 in a root */
	uint32_t line;	 /* a line of the dictionary is a frame here */
};

struct frame_row {
	int32_t address; /* -1 if there is none */
	uint32_t inline_depth;
	uint32_t symbol; /* id */
};

struct native_symbol {
	uint32_t mapping;
	uint32_t address;
	text_id name;
};

struct tables {
	const struct batch *batch;
	struct stream *stream;
	struct dictionary dictionary;
	VECTOR(struct stack_node) nodes;
	struct intern_table symbols; /* of struct native_symbol */
	struct intern_table sources; /* of text_id */
};

/* A key is a line's index plus 1. */
static void append_lines(void *context, frame_id frame, key_list *keys)
{
	struct dictionary *dictionary = context;
	uint32_t id = dictionary_add_location(dictionary, frame);
	const struct dictionary_location *location = &dictionary->locations.items[id - 1];

	for (uint32_t i = 0; i < location->line_count; i++)
		vector_push(keys, location->first_line + i + 1);
}

static uint32_t *build_tree(struct tables *tables)
{
	const struct profile *profile = tables->batch->profile;
	uint32_t *index_of_stack =
		alloc_zeroed(intern_get_count(&profile->stacks) + 1, sizeof(uint32_t));
	scoped(stack_tree) struct stack_tree tree = {0};
	scoped(vector) VECTOR(uint32_t) parent_at_depth = {0};
	scoped(memory) bool *is_used = batch_find_used_stacks(tables->batch);

	for (stack_id id = 1; id <= intern_get_count(&profile->stacks); id++)
		if (is_used[id])
			stack_tree_add(
				&tree,
				(struct tree_stack){profile_get_stack(profile, id), .id = id},
				append_lines, &tables->dictionary);
	stack_tree_start(&tree);
	for (struct branch branch; stack_tree_next_branch(&tree, &branch);) {
		uint32_t parent = *vector_get_or_extend(&parent_at_depth, branch.depth);

		if (!branch.key) {
			/* No two stacks have the same frames. */
			index_of_stack[stack_tree_get_id(&tree, &branch, 0)] = parent - 1;
			continue;
		}
		vector_push(&tables->nodes, (struct stack_node){parent, branch.key - 1});
		*vector_get_or_extend(&parent_at_depth, branch.depth + 1) = tables->nodes.count;
		stack_tree_enter(&tree, &branch);
	}
	return index_of_stack;
}

static void append_nullable(struct buffer *out, uint64_t is_present, uint64_t value)
{
	if (is_present)
		json_append_unsigned(out, value);
	else
		buffer_append_string(out, "null");
}

/* Our ids count from 1, and Firefox's indices from 0. */
static void append_index(struct buffer *out, uint32_t id)
{
	append_nullable(out, id, id - 1);
}

static void write_stack_table(struct tables *tables)
{
	struct stream *stream = tables->stream;
	struct buffer *out = &stream->pending;
	const struct stack_node *nodes = tables->nodes.items;
	size_t length = tables->nodes.count;

	buffer_append_string(out, "\"stackTable\":{");
	WRITE_COLUMN(stream, "prefix", i, length, append_index(out, nodes[i].parent));
	WRITE_COLUMN(stream, "frame", i, length, json_append_unsigned(out, nodes[i].line));
	firefox_end_table(stream, length);
}

static struct frame_row *build_frame_rows(struct tables *tables)
{
	struct dictionary *dictionary = &tables->dictionary;
	struct frame_row *rows = alloc_zeroed(dictionary->lines.count + 1, sizeof(*rows));

	vector_for_each(location, &dictionary->locations) {
		const struct frame *frame = location->frame;
		uint64_t address = frame_get_image_offset(dictionary->profile, frame);
		struct frame_row row = {.address = -1};

		if (frame_is_in_file(frame) && address <= INT32_MAX) {
			struct native_symbol symbol = {
				.mapping = location->mapping,
				.address = address -
					   MIN(address, frame->address - frame->function_start),
				.name = dictionary_add_string(dictionary, frame->name),
			};

			row.address = address;
			row.symbol = intern_add(&tables->symbols, &symbol, sizeof(symbol));
		}
		for (; row.inline_depth < location->line_count; row.inline_depth++)
			rows[location->first_line + row.inline_depth] = row;
	}
	return rows;
}

static void write_frame_table(struct tables *tables)
{
	struct stream *stream = tables->stream;
	struct buffer *out = &stream->pending;
	const struct dictionary *dictionary = &tables->dictionary;
	const struct dictionary_line *lines = dictionary->lines.items;
	size_t length = dictionary->lines.count;
	scoped(memory) struct frame_row *rows = build_frame_rows(tables);

	buffer_append_string(out, ",\"frameTable\":{");
	WRITE_COLUMN(stream, "address", i, length, json_append_signed(out, rows[i].address));
	WRITE_COLUMN(stream, "inlineDepth", i, length,
		     json_append_unsigned(out, rows[i].inline_depth));
	WRITE_COLUMN(stream, "category", i, length,
		     json_append_unsigned(
			     out, dictionary_get_function(dictionary, lines[i].function)->kind));
	WRITE_COLUMN(stream, "subcategory", i, length, buffer_append_char(out, '0'));
	WRITE_COLUMN(stream, "func", i, length, append_index(out, lines[i].function));
	WRITE_COLUMN(stream, "nativeSymbol", i, length, append_index(out, rows[i].symbol));
	WRITE_COLUMN(stream, "innerWindowID", i, length, buffer_append_char(out, '0'));
	WRITE_COLUMN(stream, "line", i, length, append_nullable(out, lines[i].line, lines[i].line));
	WRITE_COLUMN(stream, "column", i, length, buffer_append_string(out, "null"));
	firefox_end_table(stream, length);
}

static const struct dictionary_function *get_function(const struct tables *tables, size_t index)
{
	return dictionary_get_function(&tables->dictionary, index + 1);
}

/* The viewer's "JavaScript" filter then shows the frames of any runtime. */
static const char *format_is_script(const struct dictionary_function *function)
{
	return function->kind == FRAME_INTERPRETED || function->kind == FRAME_JIT ? "true" :
										    "false";
}

static uint32_t add_source(struct tables *tables, text_id file)
{
	return file ? intern_add(&tables->sources, &file, sizeof(file)) : 0;
}

static void write_function_table(struct tables *tables)
{
	struct stream *stream = tables->stream;
	struct buffer *out = &stream->pending;
	size_t length = intern_get_count(&tables->dictionary.functions);

	buffer_append_string(out, ",\"funcTable\":{");
	WRITE_COLUMN(stream, "name", i, length,
		     json_append_unsigned(out, get_function(tables, i)->name));
	WRITE_COLUMN(stream, "isJS", i, length,
		     buffer_append_string(out, format_is_script(get_function(tables, i))));
	WRITE_COLUMN(stream, "relevantForJS", i, length, buffer_append_string(out, "false"));
	WRITE_COLUMN(stream, "resource", i, length,
		     json_append_signed(out, (int64_t)get_function(tables, i)->mapping - 1));
	WRITE_COLUMN(stream, "source", i, length,
		     append_index(out, add_source(tables, get_function(tables, i)->file)));
	WRITE_COLUMN(stream, "lineNumber", i, length, buffer_append_string(out, "null"));
	WRITE_COLUMN(stream, "columnNumber", i, length, buffer_append_string(out, "null"));
	firefox_end_table(stream, length);

	length = intern_get_count(&tables->sources);
	buffer_append_string(out, ",\"sources\":{");
	WRITE_COLUMN(stream, "uuid", i, length, buffer_append_string(out, "null"));
	WRITE_COLUMN(stream, "filename", i, length,
		     json_append_unsigned(
			     out, *(const text_id *)intern_get_key(&tables->sources, i + 1)));
	firefox_end_table(stream, length);
}

static const struct native_symbol *get_symbol(const struct tables *tables, size_t index)
{
	return intern_get_key(&tables->symbols, index + 1);
}

static void write_symbol_table(struct tables *tables)
{
	struct stream *stream = tables->stream;
	struct buffer *out = &stream->pending;
	size_t length = intern_get_count(&tables->symbols);

	buffer_append_string(out, ",\"nativeSymbols\":{");
	WRITE_COLUMN(stream, "libIndex", i, length,
		     append_index(out, get_symbol(tables, i)->mapping));
	WRITE_COLUMN(stream, "address", i, length,
		     json_append_unsigned(out, get_symbol(tables, i)->address));
	WRITE_COLUMN(stream, "name", i, length,
		     json_append_unsigned(out, get_symbol(tables, i)->name));
	WRITE_COLUMN(stream, "functionSize", i, length, buffer_append_string(out, "null"));
	firefox_end_table(stream, length);
}

/* A resource for each library, at the same index. */
static void write_resource_table(struct tables *tables)
{
	struct stream *stream = tables->stream;
	struct buffer *out = &stream->pending;
	const struct dictionary_mapping *mappings = tables->dictionary.mappings.items;
	size_t length = tables->dictionary.mappings.count;

	buffer_append_string(out, ",\"resourceTable\":{");
	WRITE_COLUMN(stream, "lib", i, length, json_append_unsigned(out, i));
	WRITE_COLUMN(stream, "name", i, length,
		     json_append_unsigned(
			     out, dictionary_add_file_name(&tables->dictionary, &mappings[i])));
	WRITE_COLUMN(stream, "host", i, length, buffer_append_string(out, "null"));
	WRITE_COLUMN(stream, "type", i, length, buffer_append_char(out, '1')); /* library */
	firefox_end_table(stream, length);
}

/* Breakpad reads a build id's first 16 bytes as a little-endian GUID, and adds an age of 0. */
static void append_breakpad_id(struct buffer *out, const char *build_id)
{
	static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
	size_t length = strlen(build_id);

	for (size_t i = 0; i < 2 * sizeof(order); i++) {
		size_t digit = 2 * order[i / 2] + i % 2;

		buffer_append_char(out, digit < length ? toupper(build_id[digit]) : '0');
	}
	buffer_append_char(out, '0');
}

static void append_library(struct tables *tables, const struct dictionary_mapping *mapping)
{
	struct buffer *out = &tables->stream->pending;
	const char *path = dictionary_get_text(&tables->dictionary, mapping->path);
	const char *build_id = dictionary_get_text(&tables->dictionary, mapping->build_id);
	const struct label members[] = {
		{"arch", tables->batch->sample_aggregator.recording->machine},
		{"name", basename(path)},
		{"path", path},
		{"debugName", basename(path)},
		{"debugPath", path},
	};

	for (size_t i = 0; i < ARRAY_SIZE(members); i++) {
		buffer_printf(out, "%c\"%s\":", i ? ',' : '{', members[i].key);
		json_append_text(out, members[i].value);
	}
	buffer_append_string(out, ",\"breakpadId\":\"");
	append_breakpad_id(out, build_id);
	if (mapping->build_id)
		buffer_printf(out, "\",\"codeId\":\"%s\"}", build_id);
	else
		buffer_append_string(out, "\",\"codeId\":null}");
}

uint32_t *firefox_write_tables(const struct batch *batch, struct stream *stream)
{
	struct tables tables = {
		.batch = batch, .stream = stream, .dictionary.profile = batch->profile};
	struct dictionary *dictionary = &tables.dictionary;
	struct buffer *out = &stream->pending;
	uint32_t *index_of_stack = build_tree(&tables);

	WRITE_COLUMN(stream, "libs", i, dictionary->mappings.count,
		     append_library(&tables, &dictionary->mappings.items[i]));
	buffer_append_string(out, "\"shared\":{");
	write_stack_table(&tables);
	write_frame_table(&tables);
	write_function_table(&tables);
	write_symbol_table(&tables);
	write_resource_table(&tables);
	buffer_append_char(out, ',');
	WRITE_ARRAY(stream, "stringArray", i, intern_get_count(&dictionary->texts) + 1,
		    json_append_text(out, dictionary_get_text(dictionary, i)));
	buffer_append_char(out, '}');

	dictionary_release(dictionary);
	free(tables.nodes.items);
	intern_table_release(&tables.symbols);
	intern_table_release(&tables.sources);
	return index_of_stack;
}
