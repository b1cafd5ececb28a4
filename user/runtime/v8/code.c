#include "runtime/v8/code.h"

enum {
	STREAM_CODE_OFFSET = 8,
	CODE_STREAM_OFFSET = 32,
	CODE_START_OFFSET = 40,
	CODE_KIND_MASK = 15,
	WRAPPER_SHARED_INFO_OFFSET = 8,
};

/* These opcodes are prefixes, which select the operand scales 1 and 2. */
enum { BYTECODE_WIDE, BYTECODE_EXTRA_WIDE };

constexpr uint32_t MAX_CODE_SIZE = 1 << 20;
constexpr size_t MAX_HEADER_CANDIDATES = 256;
constexpr size_t MAX_INLINED_FUNCTIONS = 1024;

/* The start of an InstructionStream. Its alignment is a multiple of this size. */
struct stream_header {
	uint64_t map;
	uint64_t code;
};

/* The script of each entry of v8_code.names. */
typedef VECTOR(const struct v8_script *) script_list;

void v8_code_destroy(struct v8_code *code)
{
	if (!code)
		return;
	vector_for_each(name, &code->names)
		v8_name_deinit(name);
	vector_deinit(&code->names);
	vector_deinit(&code->inlinings);
	vector_deinit(&code->lines);
	free(code->bytes);
	free(code);
}

static bool read_code_of_stream(struct v8_heap *heap, uint64_t address, struct v8_object *out)
{
	size_t logged_count = heap->logged_pointers.count;
	uint64_t stream = address + V8_HEAP_OBJECT_TAG;

	if (v8_heap_read_root(heap, stream, out) &&
	    v8_object_has_type(heap, out, V8_TYPE_INSTRUCTION_STREAM) &&
	    v8_heap_follow_field(heap, out, STREAM_CODE_OFFSET, out) &&
	    v8_object_has_type(heap, out, V8_TYPE_CODE) &&
	    v8_object_get_word(out, CODE_STREAM_OFFSET) == stream)
		return true;
	heap->logged_pointers.count = logged_count;
	return false;
}

/*
 * Searches backward for the header of the instructions. A JSFunction leads only to its current
 * code, which excludes code that is deoptimized or entered by on-stack replacement.
 */
static bool find_code_object(struct v8_heap *heap, uint64_t pc, struct v8_object *out)
{
	struct stream_header headers[REMOTE_PAGE_SIZE / sizeof(struct stream_header)];
	size_t candidate_count = 0;

	for (uint64_t page = pc - pc % REMOTE_PAGE_SIZE; pc - page < MAX_CODE_SIZE;
	     page -= REMOTE_PAGE_SIZE) {
		if (!remote_reader_read(heap->reader, page, sizeof(headers), headers))
			return false;
		for (size_t i = MIN((pc - page) / sizeof(*headers), ARRAY_SIZE(headers)); i--;) {
			if (!v8_is_heap_object(headers[i].map) ||
			    !v8_is_heap_object(headers[i].code))
				continue;
			if (read_code_of_stream(heap, page + i * sizeof(*headers), out))
				return true;
			if (++candidate_count == MAX_HEADER_CANDIDATES)
				return false;
		}
	}
	return false;
}

/* Returns the size of the instruction at `offset`, or 0 if it is unknown. */
static size_t get_bytecode_size(const struct v8_layout *layout, const struct buffer *bytecode,
				size_t offset)
{
	const uint8_t *bytes = (const uint8_t *)bytecode->data;

	if (offset >= bytecode->size)
		return 0;
	if (bytes[offset] > BYTECODE_EXTRA_WIDE)
		return layout->bytecode_sizes[0][bytes[offset]];
	if (offset + 1 == bytecode->size)
		return 0;

	size_t size = layout->bytecode_sizes[bytes[offset] + 1][bytes[offset + 1]];

	return size ? size + 1 : 0;
}

/* The table has the size of the prologue, and then that of each bytecode's machine code. */
static void decode_baseline_lines(const struct v8_layout *layout, struct reader table,
				  const struct buffer *bytecode, const struct v8_function *function,
				  struct v8_code *code)
{
	uint64_t pc_offset = (uint32_t)reader_read_uleb(&table);

	vector_push(&code->lines, (struct v8_line_row){0, v8_line_table_find(&function->lines, 0)});
	for (size_t offset = 0; reader_get_remaining(&table) && pc_offset < code->size;) {
		struct v8_location location = v8_line_table_find(&function->lines, offset);
		size_t size = get_bytecode_size(layout, bytecode, offset);

		if (!size) {
			code->lines.count = 0;
			return;
		}
		if (location.line != code->lines.items[code->lines.count - 1].location.line)
			vector_push(&code->lines, (struct v8_line_row){pc_offset, location});
		pc_offset += (uint32_t)reader_read_uleb(&table);
		offset += size;
	}
}

static bool read_baseline_code(struct v8_heap *heap, const struct v8_object *object,
			       const struct v8_function *function, struct v8_code *code)
{
	const struct v8_layout *layout = &heap->layout;
	scoped(buffer) struct buffer bytecode = {};
	scoped(buffer) struct buffer table = {};
	struct v8_object array;

	if (!function ||
	    !v8_function_find_bytecode(heap, object, layout->version.code_data, &array) ||
	    array.address + V8_HEAP_OBJECT_TAG != function->bytecode ||
	    !v8_heap_read_bytes(heap, &array, layout->constants[V8_BYTECODE_DATA], &bytecode) ||
	    !v8_heap_follow_field(heap, object, layout->version.code_data + sizeof(uint64_t),
				  &array) ||
	    !v8_heap_read_bytes(heap, &array, V8_ARRAY_DATA_OFFSET, &table) || !table.size)
		return false;
	code->identity = function->identity;
	vector_push(&code->names, (struct v8_name){alloc_string(function->name.function),
						   alloc_string(function->name.file)});
	vector_push(&code->inlinings, (struct v8_inlining){});
	decode_baseline_lines(layout, reader_make(table.data, table.size), &bytecode, function,
			      code);
	return true;
}

static size_t get_element_offset(size_t index)
{
	return V8_ARRAY_DATA_OFFSET + index * sizeof(uint64_t);
}

static bool add_name(struct v8_heap *heap, struct v8_script_cache *scripts,
		     const struct v8_object *shared_info, script_list *name_scripts,
		     struct v8_code *code)
{
	struct v8_function_origin origin;
	struct v8_name name = {};

	if (!v8_function_read_name(heap, scripts, shared_info, &origin, &name))
		return false;
	if (!code->names.count)
		code->identity = origin.identity;
	vector_push(&code->names, name);
	vector_push(name_scripts, origin.script);
	return true;
}

/* The inlined functions are the first literals of the DeoptimizationData. */
static bool read_names(struct v8_heap *heap, struct v8_script_cache *scripts,
		       const struct v8_object *data, script_list *name_scripts,
		       struct v8_code *code)
{
	const uint16_t *constants = heap->layout.constants;
	size_t inlined_count = v8_get_smi_value(v8_heap_read_field(
		heap, data, get_element_offset(constants[V8_DEOPT_INLINED_COUNT])));
	struct v8_object shared_info, literals;

	/* The outermost function precedes the inlining positions. */
	if (!v8_heap_follow_field(heap, data,
				  get_element_offset(constants[V8_DEOPT_INLINING_POSITIONS] - 1),
				  &shared_info) ||
	    (heap->layout.version.wraps_deopt_shared_info &&
	     !v8_heap_follow_field(heap, &shared_info, WRAPPER_SHARED_INFO_OFFSET, &shared_info)) ||
	    !add_name(heap, scripts, &shared_info, name_scripts, code) || !name_scripts->items[0] ||
	    !v8_heap_follow_field(heap, data, get_element_offset(constants[V8_DEOPT_LITERALS]),
				  &literals) ||
	    inlined_count > MIN(v8_array_get_length(&literals), MAX_INLINED_FUNCTIONS))
		return false;
	for (size_t i = 0; i < inlined_count; i++)
		if (!v8_heap_follow_field(heap, &literals, get_element_offset(i), &shared_info) ||
		    !add_name(heap, scripts, &shared_info, name_scripts, code))
			return false;
	return true;
}

/* Converts the source position in `location` to a line. Its inlining must already be in `code`. */
static bool resolve_location(const struct v8_code *code, const script_list *name_scripts,
			     struct v8_location *location)
{
	if (location->inlining_id >= code->inlinings.count)
		return false;

	const struct v8_script *script =
		name_scripts->items[code->inlinings.items[location->inlining_id].name_index];

	location->line = script ? v8_script_find_line(script, location->line) : 0;
	return true;
}

static bool read_inlinings(struct v8_heap *heap, const struct v8_object *data,
			   const script_list *name_scripts, struct v8_code *code)
{
	size_t offset = get_element_offset(heap->layout.constants[V8_DEOPT_INLINING_POSITIONS]);
	scoped(buffer) struct buffer bytes = {};
	struct v8_object array;

	if (!v8_heap_follow_field(heap, data, offset, &array) ||
	    !v8_heap_read_bytes(heap, &array, V8_ARRAY_DATA_OFFSET, &bytes))
		return false;
	vector_push(&code->inlinings, (struct v8_inlining){});
	for (struct reader reader = reader_make(bytes.data, bytes.size);
	     reader_get_remaining(&reader);) {
		struct v8_location call_site = v8_decode_source_position(reader_read_u64(&reader));
		/* A padded literal index, which is -1 if the function is inlined into itself. */
		uint32_t name_index = (uint32_t)reader_read_u64(&reader) + 1;

		if (reader.failed || name_index >= code->names.count ||
		    !resolve_location(code, name_scripts, &call_site))
			return false;
		vector_push(&code->inlinings, (struct v8_inlining){name_index, call_site});
	}
	return true;
}

static bool read_optimized_code(struct v8_heap *heap, struct v8_script_cache *scripts,
				const struct v8_object *object, struct v8_code *code)
{
	size_t data_offset = heap->layout.version.code_data;
	scoped(vector) script_list name_scripts = {};
	struct v8_object data;

	if (!v8_heap_follow_field(heap, object, data_offset, &data) ||
	    v8_array_get_length(&data) <= heap->layout.constants[V8_DEOPT_INLINING_POSITIONS] ||
	    !read_names(heap, scripts, &data, &name_scripts, code) ||
	    !read_inlinings(heap, &data, &name_scripts, code) ||
	    !v8_function_read_positions(heap, object, data_offset + sizeof(uint64_t), &code->lines))
		return false;
	vector_for_each(row, &code->lines)
		if (!resolve_location(code, &name_scripts, &row->location))
			return false;
	return true;
}

struct v8_code *v8_code_read(struct v8_heap *heap, struct v8_script_cache *scripts, uint64_t pc,
			     const struct v8_function *function)
{
	const struct v8_version *version = &heap->layout.version;
	scoped(v8_code) struct v8_code *code = NEW(struct v8_code);
	struct v8_object object;

	if (!find_code_object(heap, pc, &object))
		return nullptr;
	code->start = v8_object_get_word(&object, CODE_START_OFFSET);
	code->size = v8_object_get_u32(&object, version->code_instruction_size);
	if (code->start > pc || pc - code->start >= code->size || code->size > MAX_CODE_SIZE)
		return nullptr;

	size_t copy_size = code->size + 2 * V8_CODE_CONTEXT_SIZE;
	uint32_t kind = v8_object_get_u32(&object, version->code_flags) & CODE_KIND_MASK;
	uint32_t baseline_kind = heap->layout.constants[V8_CODE_KIND_BASELINE];

	code->bytes = alloc_resize(nullptr, copy_size, 1);
	if (!remote_reader_read(heap->reader, code->start - V8_CODE_CONTEXT_SIZE, copy_size,
				code->bytes))
		return nullptr;
	if (kind == baseline_kind)
		return read_baseline_code(heap, &object, function, code) ? TAKE(code) : nullptr;
	if (kind == baseline_kind + 1 || kind == baseline_kind + 2)
		return read_optimized_code(heap, scripts, &object, code) ? TAKE(code) : nullptr;
	code->kind = kind == version->regexp_code_kind ? V8_CODE_REGEXP : V8_CODE_STUB;
	return TAKE(code);
}

bool v8_code_matches(const struct v8_code *code, uint64_t address,
		     struct v8_code_fingerprint fingerprint)
{
	uint64_t offset = address - code->start + (fingerprint.pc != (uint32_t)address);
	uint64_t words[2];

	memcpy(words, code->bytes + offset, sizeof(words));
	return v8_hash_words(words[0], words[1]) == fingerprint.hash;
}

size_t v8_code_get_memory_size(const struct v8_code *code)
{
	return sizeof(*code) + code->size + code->names.capacity * sizeof(*code->names.items) +
	       code->inlinings.capacity * sizeof(*code->inlinings.items) +
	       code->lines.capacity * sizeof(*code->lines.items);
}
