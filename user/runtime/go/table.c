#include "runtime/go/table.h"

#include "base/log.h"
#include "base/reader.h"
#include "runtime/go/module.h"

enum {
	INLINE_INDEX_PROGRAM = 2, /* PCDATA_InlTreeIndex */
	INLINE_TREE_DATA = 3,	  /* FUNCDATA_InlTree */
	MAX_INLINE_TREE_SIZE = 256 << 10,
	MAX_PROGRAM_SIZE = 1 << 20,
	MAX_NAME_SIZE = 64 << 10,
	MAX_PROBES = 16, /* functions whose inline trees validate the module's layout */
};

#define NO_DATA UINT32_MAX

struct index_entry {
	uint32_t start;	 /* from the text's start */
	uint32_t record; /* in GO_FUNCTIONS, which starts with these entries */
};

struct go_table {
	struct go_module module;
	struct buffer content;
	struct buffer inline_trees;
	uint32_t first_inline_tree;
	uint8_t instruction_unit;
	bool lacks_inline_trees;
};

static struct reader make_reader_at(const void *data, size_t size, uint64_t offset)
{
	struct reader reader = reader_make(data, size);

	reader_read_bytes(&reader, offset);
	return reader;
}

static struct reader make_part_reader(const struct go_table *table, enum go_part part,
				      uint64_t offset)
{
	const uint64_t *parts = table->module.parts;

	return make_reader_at(table->content.data + (parts[part] - parts[0]),
			      parts[part + 1] - parts[part], offset);
}

static struct reader limit_reader(struct reader reader, size_t size)
{
	return reader_read_slice(&reader, MIN(size, reader_get_remaining(&reader)));
}

static const char *read_string_at(const struct go_table *table, enum go_part part, uint32_t offset)
{
	struct reader reader = limit_reader(make_part_reader(table, part, offset), MAX_NAME_SIZE);

	return reader_read_string(&reader);
}

static struct index_entry read_index_entry(const struct go_table *table, size_t index)
{
	struct reader reader =
		make_part_reader(table, GO_FUNCTIONS, index * sizeof(struct index_entry));
	uint32_t start = reader_read_u32(&reader);

	return (struct index_entry){start, reader_read_u32(&reader)};
}

static uint32_t read_array_element(struct reader *reader, uint32_t count, uint32_t index,
				   uint32_t default_value)
{
	struct reader array = reader_read_slice(reader, count * 4ULL);

	reader_read_bytes(&array, index * 4ULL);
	return reader_get_remaining(&array) ? reader_read_u32(&array) : default_value;
}

/* Reads a runtime._func without resolving its name. Internally linked C code has no frame sizes. */
static bool read_record(const struct go_table *table, size_t index, struct go_function *out,
			uint32_t *name)
{
	struct index_entry entry = read_index_entry(table, index);
	struct reader reader = make_part_reader(table, GO_FUNCTIONS, entry.record);

	out->start = table->module.text + entry.start;
	out->end = table->module.text + read_index_entry(table, index + 1).start;
	reader_read_u32(&reader); /* its start again */
	*name = reader_read_u32(&reader);
	reader_read_u64(&reader); /* the arguments' size, and where deferred calls run */
	out->frame_sizes = reader_read_u32(&reader);
	out->files = reader_read_u32(&reader);
	out->lines = reader_read_u32(&reader);

	uint32_t program_count = reader_read_u32(&reader);

	out->unit = reader_read_u32(&reader);
	reader_read_bytes(&reader,
			  table->module.is_since_1_20 ? 5 : 1); /* its first line, and its id */
	out->flags = reader_read_u16(&reader) & UINT8_MAX;

	uint8_t data_count = reader_read_u8(&reader);

	out->inline_indexes = read_array_element(&reader, program_count, INLINE_INDEX_PROGRAM, 0);
	out->inline_tree = read_array_element(&reader, data_count, INLINE_TREE_DATA, NO_DATA);
	return !reader.failed && out->frame_sizes;
}

static bool read_function(const struct go_table *table, size_t index, struct go_function *out)
{
	uint32_t name;

	if (!read_record(table, index, out, &name))
		return false;
	out->name = read_string_at(table, GO_NAMES, name);
	return *out->name;
}

/* The fields of a runtime.inlinedCall that are used. */
struct inlined_call {
	uint32_t name;
	uint32_t call_offset; /* of the call site in the physical function */
};

static size_t get_inlined_call_size(const struct go_table *table)
{
	return table->module.is_since_1_20 ? 16 : 20;
}

static struct inlined_call parse_inlined_call(const struct go_table *table, struct reader *reader)
{
	reader_read_bytes(reader, table->module.is_since_1_20 ? 4 : 12);

	uint32_t name = reader_read_u32(reader);

	return (struct inlined_call){name, reader_read_u32(reader)};
}

/* Returns true if `function_data` leads to a plausible first inlined call of `function`. */
static bool has_valid_inline_tree(const struct go_table *table, const struct elf_file *elf,
				  uint64_t function_data, const struct go_function *function)
{
	scoped(buffer) struct buffer bytes = {};

	/* Most candidates are not addresses in the file, so a failure is not logged. */
	error_destroy(elf_file_read_at_address(elf, function_data + function->inline_tree,
					       get_inlined_call_size(table), &bytes));

	struct reader reader = reader_make(bytes.data, bytes.size);
	struct inlined_call call = parse_inlined_call(table, &reader);

	/* The first name is never that of an inlined function, and the others follow a NUL. */
	return !reader.failed && call.call_offset < function->end - function->start && call.name &&
	       !*read_string_at(table, GO_NAMES, call.name - 1) &&
	       *read_string_at(table, GO_NAMES, call.name);
}

/* Returns the candidate for which most of the `probe_count` functions are valid, or 0. */
static uint64_t find_function_data(const struct go_table *table, const struct elf_file *elf,
				   const struct go_function *probes, size_t probe_count)
{
	for (size_t i = 0; i < GO_FUNCTION_DATA_CANDIDATES; i++) {
		uint64_t candidate = table->module.function_data_candidates[i];
		size_t invalid_count = 0;

		for (size_t j = 0; j < probe_count && invalid_count <= probe_count / 8; j++)
			invalid_count += !has_valid_inline_tree(table, elf, candidate, &probes[j]);
		if (invalid_count <= probe_count / 8)
			return candidate;
	}
	return 0;
}

/* Inline trees are interleaved with other function data, and the last tree has no recorded size. */
static struct error *load_inline_trees(struct go_table *table, const struct elf_file *elf)
{
	uint32_t first = NO_DATA, last = 0, name;
	struct go_function function, probes[MAX_PROBES];
	size_t probe_count = 0;

	for (size_t i = 0; i < table->module.function_count; i++) {
		if (!read_record(table, i, &function, &name) || function.inline_tree == NO_DATA)
			continue;
		first = MIN(first, function.inline_tree);
		last = MAX(last, function.inline_tree);
		if (probe_count < MAX_PROBES)
			probes[probe_count++] = function;
	}
	table->first_inline_tree = first;
	if (first == NO_DATA)
		return nullptr;

	uint64_t function_data = find_function_data(table, elf, probes, probe_count);

	table->lacks_inline_trees = !function_data;
	if (!function_data)
		return nullptr;
	return elf_file_read_at_address(elf, function_data + first,
					(uint64_t)last - first + MAX_INLINE_TREE_SIZE,
					&table->inline_trees);
}

struct go_table *go_table_create(const struct elf_file *elf)
{
	struct go_module module;

	if (!go_module_find(elf, &module))
		return nullptr;

	scoped(go_table) struct go_table *table = NEW(struct go_table);
	uint64_t size = module.parts[GO_PART_COUNT] - module.parts[0];
	uint64_t functions_size = module.parts[GO_PART_COUNT] - module.parts[GO_FUNCTIONS];

	table->module = module;
	table->instruction_unit = elf->machine == EM_AARCH64 ? 4 : 1;
	if (module.function_count >= functions_size / sizeof(struct index_entry) ||
	    log_debug_error(
		    elf_file_read_at_address(elf, module.parts[0], size, &table->content)) ||
	    table->content.size != size)
		return nullptr;
	log_debug_error(load_inline_trees(table, elf));
	return TAKE(table);
}

void go_table_destroy(struct go_table *table)
{
	if (!table)
		return;
	buffer_release(&table->content);
	buffer_release(&table->inline_trees);
	free(table);
}

bool go_table_lacks_inline_trees(const struct go_table *table)
{
	return table->lacks_inline_trees;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *out)
{
	uint64_t text_offset = address - table->module.text;
	size_t index = 0;

	for (size_t count = table->module.function_count; count > 1; count -= count / 2)
		index += read_index_entry(table, index + count / 2).start <= text_offset ?
				 count / 2 :
				 0;
	return read_function(table, index, out) && address >= out->start && address < out->end;
}

bool go_table_find_by_name(const struct go_table *table, const char *name, uint8_t required_flags,
			   struct go_function *out)
{
	uint32_t name_offset;

	for (size_t i = 0; i < table->module.function_count; i++) {
		if (!read_record(table, i, out, &name_offset) || required_flags & ~out->flags)
			continue;

		struct reader names = make_part_reader(table, GO_NAMES, name_offset);

		out->name = reader_read_bytes(&names, strlen(name) + 1);
		if (out->name && memcmp(out->name, name, strlen(name) + 1) == 0)
			return true;
	}
	return false;
}

/*
 * A pc-value program is a sequence of pairs: a zigzag-encoded value delta and an instruction count.
 */
static bool run_pc_value_program(const struct go_table *table, uint32_t program,
				 uint64_t function_offset, int64_t *budget, int32_t *out)
{
	struct reader reader =
		limit_reader(make_part_reader(table, GO_PROGRAMS, program), MAX_PROGRAM_SIZE);
	const uint8_t *start = reader.at;
	uint32_t value = UINT32_MAX;
	uint64_t end = 0;

	while (program && end <= function_offset) {
		uint32_t delta = reader_read_uleb(&reader);

		if (reader.failed || (!delta && end))
			break;
		value += delta & 1 ? ~(delta >> 1) : delta >> 1;
		end += (uint32_t)reader_read_uleb(&reader) * (uint64_t)table->instruction_unit;
	}
	*budget -= reader.at - start;
	*out = end > function_offset ? (int32_t)value : -1;
	return end > function_offset;
}

bool go_table_get_frame_size(const struct go_table *table, const struct go_function *function,
			     uint64_t address, int64_t *budget, int32_t *out)
{
	return run_pc_value_program(table, function->frame_sizes, address - function->start, budget,
				    out);
}

static struct go_line find_line(const struct go_table *table, const struct go_function *function,
				uint64_t function_offset, int64_t *budget)
{
	int32_t file, line;

	if (!run_pc_value_program(table, function->files, function_offset, budget, &file) ||
	    !run_pc_value_program(table, function->lines, function_offset, budget, &line))
		return (struct go_line){function->name, ""};

	struct reader unit =
		make_part_reader(table, GO_UNITS, ((uint64_t)function->unit + (uint32_t)file) * 4);
	uint32_t name = reader_read_u32(&unit);

	return (struct go_line){function->name,
				unit.failed ? "" : read_string_at(table, GO_FILES, name),
				MAX(line, 0)};
}

/* Reads a runtime.inlinedCall and returns its name. Sets *call to the offset of the call site. */
static const char *read_inlined_call(const struct go_table *table,
				     const struct go_function *function, int32_t index,
				     uint64_t *call)
{
	uint64_t tree = function->inline_tree - table->first_inline_tree;
	struct reader reader =
		make_reader_at(table->inline_trees.data, table->inline_trees.size,
			       tree + (uint64_t)index * get_inlined_call_size(table));
	struct inlined_call inlined = parse_inlined_call(table, &reader);

	*call = inlined.call_offset;
	if (reader.failed || *call >= function->end - function->start)
		return "";
	return read_string_at(table, GO_NAMES, inlined.name);
}

size_t go_table_find_lines(const struct go_table *table, const struct go_function *function,
			   uint64_t address, int64_t *budget, struct go_line *out, size_t capacity)
{
	uint64_t offset = address - function->start;
	size_t count = 0;
	int32_t index;

	while (*budget > 0 && count < capacity) {
		out[count] = find_line(table, function, offset, budget);
		*budget -= (int64_t)strlen(out[count].file);
		run_pc_value_program(table, function->inline_indexes, offset, budget, &index);
		if (index < 0 || function->inline_tree == NO_DATA)
			return count + 1;
		out[count].function = read_inlined_call(table, function, index, &offset);
		*budget -= (int64_t)strlen(out[count].function);
		if (!*out[count++].function)
			break;
	}
	return 0;
}
