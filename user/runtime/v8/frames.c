#include "runtime/v8/frames.h"

#include "runtime/v8/unwinder.h"

/* The interpreter's registers on x86-64, in DWARF's numbering. */
enum { BYTECODE_OFFSET_REGISTER = 9, BYTECODE_ARRAY_REGISTER = 12 };

static_assert((size_t)LEAF_CODE_BEFORE == V8_CODE_CONTEXT_SIZE,
	      "leaf code starts with a fingerprint");

/* The expansion of one sample. */
struct expander {
	const struct v8_frame_context *context;
	const struct unwind_input *input;
	struct stack_expansion *expansion;
	struct stack_memory memory;
	uint64_t time_ns;
	const struct v8_sample *captured; /* may be nullptr */
	size_t captured_count;
	size_t captured_index;
	struct v8_frames_result result;
	/* The current physical frame: */
	size_t index;
	uint64_t address;
	uint64_t sp;
	uint64_t fp;
};

static uint64_t read_slot(struct expander *expander, enum v8_frame_slot slot)
{
	return v8_read_frame_slot(&expander->memory, expander->sp, expander->fp, slot);
}

static bool has_frame_type(struct expander *expander, enum v8_constant type)
{
	return read_slot(expander, V8_SLOT_CONTEXT) ==
	       (uint64_t)expander->context->layout->constants[type] << 1;
}

/* Appends a caller to the replacement of the current frame. */
static void add_frame(struct expander *expander, uint64_t address, void *owner)
{
	stack_expansion_replace(expander->expansion, expander->index,
				&(struct unwound_frame){address, owner}, 1);
}

static void add_label(struct expander *expander, enum v8_label label)
{
	add_frame(expander, label, expander->context->label_owner);
	expander->result.has_unknown_function |= label == V8_LABEL_UNKNOWN;
}

static void add_function(struct expander *expander, const struct v8_name *name, uint32_t line)
{
	if (name->symbol)
		add_frame(expander, line, &name->symbol->owner);
}

static struct v8_site find_site(const struct expander *expander, const struct v8_code *code)
{
	return (struct v8_site){code,
				v8_line_table_find(&code->lines, expander->address - code->start)};
}

static void add_code_frames(struct expander *expander, struct v8_site site)
{
	const struct v8_code *code = site.code;
	struct v8_location location = site.location;

	expander->result.has_code_without_positions |= !code->lines.count;
	for (;;) {
		const struct v8_inlining *inlining = &code->inlinings.items[location.inlining_id];

		add_function(expander, &code->names.items[inlining->name_index], location.line);
		if (!location.inlining_id)
			return;
		location = inlining->call_site;
	}
}

/* Both sequences are in ascending order of frame pointers. */
static const struct v8_captured_frame *find_captured_frame(struct expander *expander)
{
	for (; expander->captured_index < expander->captured_count; expander->captured_index++) {
		const struct v8_captured_frame *frame =
			&expander->captured->frames[expander->captured_index];
		int32_t distance = (int32_t)(frame->fp - (uint32_t)expander->fp);

		if (distance >= 0)
			return distance ? nullptr : frame;
	}
	return nullptr;
}

static bool is_fingerprint_of_frame(const struct expander *expander,
				    const struct v8_code_fingerprint *fingerprint)
{
	return fingerprint->pc - (uint32_t)expander->address <= 1;
}

/* Returns nullptr if there is none. `storage` may hold the result. */
static const struct v8_code_fingerprint *find_fingerprint(const struct expander *expander,
							  const struct v8_captured_frame *frame,
							  struct v8_code_fingerprint *storage)
{
	uint64_t words[2];

	if (frame && is_fingerprint_of_frame(expander, &frame->code))
		return &frame->code;
	if (expander->captured && is_fingerprint_of_frame(expander, &expander->captured->stack_top))
		return &expander->captured->stack_top;
	if (expander->index || !expander->input->leaf_code)
		return nullptr;
	memcpy(words, expander->input->leaf_code, sizeof(words));
	*storage =
		(struct v8_code_fingerprint){expander->address, v8_hash_words(words[0], words[1])};
	return storage;
}

static struct v8_lookup run_query(struct expander *expander, const struct v8_query *query)
{
	struct v8_lookup lookup = v8_cache_find(expander->context->cache, query);

	expander->result.is_pending |= lookup.is_pending;
	return lookup;
}

/* For generated code that is in its prologue or epilogue, or that builds no frame. */
static void expand_frameless_code(struct expander *expander)
{
	struct v8_code_fingerprint storage;
	struct v8_query query = {.time_ns = expander->time_ns,
				 .request.pc = expander->address,
				 .fingerprint = find_fingerprint(expander, nullptr, &storage)};

	/* WebAssembly calls JavaScript only through a wrapper. */
	if (has_frame_type(expander, V8_FRAME_WASM)) {
		add_label(expander, V8_LABEL_WASM);
		return;
	}

	const struct v8_code *code = query.fingerprint ? run_query(expander, &query).code : nullptr;

	/* No frame confirms the function, so its code must have been seen before the sample too. */
	if (!code || (code->kind == V8_CODE_JAVASCRIPT && code->first_seen_ns > expander->time_ns))
		add_label(expander, V8_LABEL_UNKNOWN);
	else if (code->kind == V8_CODE_JAVASCRIPT)
		add_code_frames(expander, find_site(expander, code));
	else
		add_label(expander, code->kind == V8_CODE_REGEXP ? V8_LABEL_REGEXP : V8_LABEL_STUB);
}

static bool resembles_interpreter_frame(struct expander *expander)
{
	uint64_t offset = read_slot(expander, V8_SLOT_BYTECODE_OFFSET);

	return v8_is_heap_object(read_slot(expander, V8_SLOT_BYTECODE)) && offset &&
	       !(uint32_t)offset;
}

static uint32_t find_interpreted_line(struct expander *expander, const struct v8_function *function)
{
	const uint64_t *registers = expander->input->registers;
	const uint64_t *frame_pointers = expander->expansion->physical.frame_pointers;
	/* The interpreter's offsets are relative to the tagged pointer. */
	uint64_t bias = expander->context->layout->constants[V8_BYTECODE_DATA] - V8_HEAP_OBJECT_TAG;
	uint64_t offset = v8_get_smi_value(read_slot(expander, V8_SLOT_BYTECODE_OFFSET));

	/* A handler without a frame has not stored the current offset. */
	if (expander->index == 1 && frame_pointers[0] == expander->fp &&
	    registers[BYTECODE_ARRAY_REGISTER] == read_slot(expander, V8_SLOT_BYTECODE) &&
	    registers[BYTECODE_OFFSET_REGISTER] - bias < function->bytecode_size)
		offset = registers[BYTECODE_OFFSET_REGISTER];
	if (offset - bias >= function->bytecode_size)
		return 0;
	return v8_line_table_find(&function->lines, offset - bias).line;
}

static const struct v8_function *find_matching_frame(struct expander *expander,
						     const struct v8_code *code)
{
	bool is_compiled = code && code->kind == V8_CODE_JAVASCRIPT;
	struct v8_frame_key key = {
		is_compiled ? code->start : read_slot(expander, V8_SLOT_BYTECODE), expander->fp};

	if (!is_compiled && !v8_is_heap_object(key.code_address))
		return nullptr;

	struct v8_lookup lookup =
		v8_cache_find_frame(expander->context->cache, expander->time_ns, key);

	expander->result.is_pending |= lookup.is_pending;
	return lookup.function;
}

/*
 * Finds the function of a JavaScript frame. Without an entry from BPF, the frame's JSFunction may
 * have been freed since, so the result counts only if the frame's code or bytecode confirms it.
 */
static struct v8_lookup find_function(struct expander *expander, uint64_t pc)
{
	struct v8_cache *cache = expander->context->cache;
	const struct v8_captured_frame *frame = find_captured_frame(expander);
	struct v8_code_fingerprint storage;
	struct v8_query query = {
		.time_ns = expander->time_ns,
		.request = {frame ? frame->shared_info : read_slot(expander, V8_SLOT_FUNCTION),
			    !frame, pc},
		.identity = frame ? frame->identity : 0,
		.fingerprint = pc ? find_fingerprint(expander, frame, &storage) : nullptr,
	};
	struct v8_lookup lookup = run_query(expander, &query);
	const struct v8_function *function = lookup.function;

	if (function && function->is_builtin)
		return lookup;

	bool matches_code = function && lookup.code && lookup.code->identity == function->identity;
	bool matches_bytecode = function && function->bytecode &&
				function->bytecode == read_slot(expander, V8_SLOT_BYTECODE);

	if (matches_code)
		v8_cache_add_frame(cache, &query,
				   (struct v8_frame_key){lookup.code->start, expander->fp});
	if (matches_bytecode)
		v8_cache_add_frame(cache, &query,
				   (struct v8_frame_key){function->bytecode, expander->fp});
	if (!frame && !matches_code && !matches_bytecode)
		lookup.function =
			lookup.is_pending ? nullptr : find_matching_frame(expander, lookup.code);
	return lookup;
}

/* For a JavaScript frame whose pc is in a builtin: the interpreter's, or the builtin's own. */
static void expand_builtin_frame(struct expander *expander)
{
	const struct v8_function *function = find_function(expander, 0).function;
	bool is_interpreter = expander->index && resembles_interpreter_frame(expander);

	if (function ? function->is_builtin : !is_interpreter)
		return;
	/* Any other builtin was called by the function, from an unknown pc. */
	if (!is_interpreter)
		add_frame(expander, expander->address,
			  expander->expansion->physical.frames[expander->index].owner);
	if (function)
		add_function(expander, &function->name,
			     is_interpreter ? find_interpreted_line(expander, function) : 0);
	else
		add_label(expander, V8_LABEL_UNKNOWN);
}

static void expand_generated_frame(struct expander *expander)
{
	struct v8_cache *cache = expander->context->cache;
	const struct v8_captured_frame *captured = find_captured_frame(expander);
	bool has_fingerprint = captured && is_fingerprint_of_frame(expander, &captured->code);
	const struct v8_site *recent =
		has_fingerprint ?
			v8_cache_find_site(cache, captured, expander->address, expander->time_ns) :
			nullptr;

	if (recent) {
		add_code_frames(expander, *recent);
		return;
	}

	struct v8_lookup lookup = find_function(expander, expander->address);
	const struct v8_function *function = lookup.function;
	const struct v8_code *code = lookup.code;
	uint32_t identity = captured ? captured->identity : function ? function->identity : 0;
	bool is_javascript = code && code->kind == V8_CODE_JAVASCRIPT;

	if (is_javascript && identity && code->identity == identity) {
		struct v8_site site = find_site(expander, code);

		if (has_fingerprint)
			v8_cache_add_site(cache, captured, expander->address, site);
		add_code_frames(expander, site);
	} else if (!function) {
		add_label(expander, V8_LABEL_UNKNOWN);
	} else if (function->is_builtin) {
		add_label(expander, V8_LABEL_STUB);
	} else if (!is_javascript && resembles_interpreter_frame(expander)) {
		add_function(expander, &function->name, find_interpreted_line(expander, function));
	} else {
		add_function(expander, &function->name, 0);
		expander->result.has_unreadable_code = true;
	}
}

static enum v8_label get_typed_frame_label(struct expander *expander)
{
	if (has_frame_type(expander, V8_FRAME_REGEXP))
		return V8_LABEL_REGEXP;
	return has_frame_type(expander, V8_FRAME_WASM) ? V8_LABEL_WASM : V8_LABEL_STUB;
}

static void expand_frame(struct expander *expander, bool is_generated)
{
	const struct physical_stack *physical = &expander->expansion->physical;
	size_t caller = expander->index + 1;
	/* Otherwise the frame pointer is a caller's. */
	bool has_frame =
		caller == physical->count || physical->stack_pointers[caller] > expander->fp;
	uint64_t context = has_frame ? read_slot(expander, V8_SLOT_CONTEXT) : 0;

	if (v8_is_heap_object(context) && v8_is_heap_object(read_slot(expander, V8_SLOT_FUNCTION)))
		(is_generated ? expand_generated_frame : expand_builtin_frame)(expander);
	else if (is_generated && context && !v8_is_heap_object(context))
		add_label(expander, get_typed_frame_label(expander));
	else if (is_generated)
		expand_frameless_code(expander);
}

struct v8_frames_result v8_frames_expand(const struct v8_frame_context *context,
					 const struct runtime_sample *sample,
					 struct stack_expansion *expansion)
{
	const struct physical_stack *physical = &expansion->physical;
	struct expander expander = {
		.context = context,
		.input = sample->input,
		.expansion = expansion,
		.memory = {sample->input->windows, sample->input->window_count, sizeof(uint64_t)},
		.time_ns = sample->head->header.time_ns,
	};

	if (sample->section.size >= sizeof(struct v8_sample)) {
		expander.captured = sample->section.bytes;
		expander.captured_count = (sample->section.size - sizeof(struct v8_sample)) /
					  sizeof(struct v8_captured_frame);
	}
	for (size_t i = 0; i < physical->count; i++) {
		const struct unwound_frame *frame = &physical->frames[i];
		bool is_generated = frame->owner == context->label_owner;

		if (!is_generated && (frame->owner != context->binary_owner ||
				      !v8_layout_is_builtin(context->layout, frame->address)))
			continue;
		expander.index = i;
		expander.address = frame->address;
		expander.sp = physical->stack_pointers[i];
		expander.fp = physical->frame_pointers[i];
		expand_frame(&expander, is_generated);
	}
	return expander.result;
}
