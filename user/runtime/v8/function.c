#include "runtime/v8/function.h"

enum {
	SHARED_DATA_OFFSET = 8,
	INTERPRETER_DATA_BYTECODE_OFFSET = 8,
	DEBUG_INFO_SCRIPT_OFFSET = 24,
	SCOPE_LOCAL_COUNT_OFFSET = 24,
};

/* The flags of a ScopeInfo, each of which adds optional fields. */
enum {
	SCOPE_HAS_SAVED_CLASS_VARIABLE = 1 << 10,
	SCOPE_HAS_FUNCTION_VARIABLE = 3 << 12,
	SCOPE_HAS_INFERRED_NAME = 1 << 14,
};

/* From this count on, one hash table replaces the names of a scope's context locals. */
constexpr size_t MAX_INLINED_LOCAL_NAMES = 75;

static const char ANONYMOUS_FUNCTION_NAME[] = "(anonymous)";

void v8_name_deinit(struct v8_name *name)
{
	free(TAKE(name->function));
	free(TAKE(name->file));
}

void v8_function_destroy(struct v8_function *function)
{
	if (!function)
		return;
	v8_name_deinit(&function->name);
	vector_deinit(&function->lines);
	free(function);
}

/* Returns "" for a Smi, which stands for no name, and nullptr on failure. */
static char *read_optional_name(struct v8_heap *heap, const struct v8_object *parent, size_t offset)
{
	return v8_heap_read_field(heap, parent, offset) ?
		       v8_heap_read_string(heap, parent, offset) :
		       alloc_string("");
}

/* Returns the declared name, or else the one that V8 inferred from an assignment. */
static char *read_name_in_scope(struct v8_heap *heap, const struct v8_object *scope)
{
	const struct v8_version *version = &heap->layout.version;
	uint32_t flags = v8_object_get_u32(scope, version->scope_flags);
	size_t local_count = v8_get_smi_value(v8_object_get_word(scope, SCOPE_LOCAL_COUNT_OFFSET));
	size_t field_count = (local_count < MAX_INLINED_LOCAL_NAMES ? local_count : 1) +
			     local_count + !!(flags & SCOPE_HAS_SAVED_CLASS_VARIABLE);
	size_t offset = version->scope_locals + field_count * sizeof(uint64_t);

	if (flags & SCOPE_HAS_FUNCTION_VARIABLE) {
		scoped(memory) char *name = read_optional_name(heap, scope, offset);

		if (!name || *name)
			return TAKE(name);
		offset += 2 * sizeof(uint64_t);
	}
	/* The inferred name may be undefined. */
	return (flags & SCOPE_HAS_INFERRED_NAME ? v8_heap_read_string(heap, scope, offset) : nullptr) ?:
		       alloc_string("");
}

static char *read_name(struct v8_heap *heap, const struct v8_object *shared_info)
{
	size_t offset = heap->layout.constants[V8_SHARED_NAME];
	struct v8_object scope;

	if (v8_heap_follow_field(heap, shared_info, offset, &scope) &&
	    v8_object_has_type(heap, &scope, V8_TYPE_SCOPE_INFO))
		return read_name_in_scope(heap, &scope);
	return read_optional_name(heap, shared_info, offset);
}

bool v8_function_read_name(struct v8_heap *heap, struct v8_script_cache *scripts,
			   const struct v8_object *shared_info, struct v8_function_origin *origin,
			   struct v8_name *out)
{
	struct v8_settings offsets = v8_layout_get_settings(&heap->layout);
	uint32_t literal_id = v8_object_get_u32(shared_info, offsets.shared_literal_id);
	struct v8_object script;

	if (!v8_object_has_type(heap, shared_info, V8_TYPE_SHARED_INFO) ||
	    !v8_heap_follow_field(heap, shared_info, offsets.shared_script, &script))
		return false;
	*origin = (struct v8_function_origin){
		v8_compute_identity(v8_object_get_word(&script, V8_SCRIPT_ID_OFFSET), literal_id,
				    v8_object_get_word(shared_info, offsets.shared_length))};
	if (v8_object_has_type(heap, &script, V8_TYPE_DEBUG_INFO) &&
	    !v8_heap_follow_field(heap, &script, DEBUG_INFO_SCRIPT_OFFSET, &script))
		return false;
	if (!v8_object_has_type(heap, &script, V8_TYPE_SCRIPT))
		return true;
	origin->script = v8_script_cache_read(scripts, heap, &script);
	if (!origin->script)
		return false;

	/* Literal 0 is the script's top level, whose scope has a different layout in a module. */
	scoped(memory) char *name = literal_id ? read_name(heap, shared_info) : alloc_string("");

	if (!name)
		return false;
	out->function = *name ? TAKE(name) : alloc_string(ANONYMOUS_FUNCTION_NAME);
	out->file = alloc_string(origin->script->name);
	return true;
}

bool v8_function_find_bytecode(struct v8_heap *heap, const struct v8_object *parent, size_t offset,
			       struct v8_object *out)
{
	if (!v8_heap_follow_field(heap, parent, offset, out))
		return false;
	if (v8_object_has_type(heap, out, V8_TYPE_CODE) &&
	    !v8_heap_follow_field(heap, out, heap->layout.version.code_data, out))
		return false;
	if (v8_object_has_type(heap, out, V8_TYPE_INTERPRETER_DATA) &&
	    !v8_heap_follow_field(heap, out, INTERPRETER_DATA_BYTECODE_OFFSET, out))
		return false;
	return v8_object_has_type(heap, out, V8_TYPE_BYTECODE);
}

bool v8_function_read_positions(struct v8_heap *heap, const struct v8_object *parent, size_t offset,
				v8_line_table *out)
{
	scoped(buffer) struct buffer bytes = {};
	struct v8_object table;

	return v8_heap_follow_field(heap, parent, offset, &table) &&
	       v8_heap_read_bytes(heap, &table, V8_ARRAY_DATA_OFFSET, &bytes) &&
	       v8_line_table_decode(reader_make(bytes.data, bytes.size),
				    heap->layout.version.has_breakable_positions, out);
}

struct v8_function *v8_function_read(struct v8_heap *heap, struct v8_script_cache *scripts,
				     uint64_t shared_info)
{
	scoped(v8_function) struct v8_function *function = NEW(struct v8_function);
	struct v8_function_origin origin;
	struct v8_object object, bytecode;

	if (!v8_heap_read_root(heap, shared_info, &object) ||
	    !v8_function_read_name(heap, scripts, &object, &origin, &function->name))
		return nullptr;
	function->identity = origin.identity;
	function->is_builtin = !origin.script;
	if (function->is_builtin ||
	    !v8_function_find_bytecode(heap, &object, SHARED_DATA_OFFSET, &bytecode))
		return TAKE(function);
	function->bytecode = bytecode.address + V8_HEAP_OBJECT_TAG;
	function->bytecode_size = v8_array_get_length(&bytecode);
	if (!v8_function_read_positions(heap, &bytecode, heap->layout.version.bytecode_positions,
					&function->lines))
		function->lines.count = 0;
	vector_for_each(row, &function->lines)
		row->location = (struct v8_location){
			v8_script_find_line(origin.script, row->location.line)};
	return TAKE(function);
}
