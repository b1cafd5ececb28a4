#include "runtime/ruby/code.h"

constexpr uint64_t MAX_INSTRUCTION_COUNT = 1 << 19;

/* iseq_insn_info_entry */
struct line_entry {
	int32_t line;
	uint32_t node_id, events;
};

/* The fields of rb_iseq_constant_body.insns_info */
struct line_table {
	uint64_t entries, positions;
	uint32_t entry_count, padding;
	uint64_t index;
};

/*
 * The index gives the number of entries that start at or before a position. It stores the first
 * counts directly, and then has blocks with a bit for each position.
 */
constexpr uint64_t DIRECT_POSITIONS = 54;
constexpr uint64_t DIRECT_COUNTS_PER_WORD = 9;
constexpr uint64_t DIRECT_SIZE = DIRECT_POSITIONS / DIRECT_COUNTS_PER_WORD * sizeof(uint64_t);
constexpr uint64_t BLOCK_POSITIONS = 512;

struct index_block {
	uint32_t preceding_count, padding;
	uint64_t word_counts;
	uint64_t bits[BLOCK_POSITIONS / 64];
};

/* Returns the size of an index that covers `position`. */
static size_t get_index_size(uint64_t position)
{
	if (position < DIRECT_POSITIONS)
		return (position / DIRECT_COUNTS_PER_WORD + 1) * sizeof(uint64_t);
	return DIRECT_SIZE +
	       ((position - DIRECT_POSITIONS) / BLOCK_POSITIONS + 1) * sizeof(struct index_block);
}

static uint64_t count_entries_until(const char *index, uint64_t position)
{
	if (position < DIRECT_POSITIONS)
		return ((const uint64_t *)index)[position / DIRECT_COUNTS_PER_WORD] >>
			       position % DIRECT_COUNTS_PER_WORD * 7 &
		       0x7f;

	const struct index_block *block = (const struct index_block *)(index + DIRECT_SIZE) +
					  (position - DIRECT_POSITIONS) / BLOCK_POSITIONS;
	uint64_t bit = (position - DIRECT_POSITIONS) % BLOCK_POSITIONS;
	uint64_t count = block->preceding_count;

	for (size_t i = 0; i < bit / 64; i++)
		count += __builtin_popcountll(block->bits[i]);
	return count + __builtin_popcountll(block->bits[bit / 64] << (63 - bit % 64));
}

/* The pc is that of the next instruction, unless the frame has not started. */
static uint32_t find_line(const struct ruby_code *code, uint64_t address)
{
	const struct line_entry *entries = (const struct line_entry *)code->line_entries.data;
	uint64_t entry_count = code->line_entries.size / sizeof(*entries);
	uint64_t position = MAX(address / sizeof(uint64_t), 1) - 1;

	if (position >= code->instruction_count || !entry_count)
		return 0;

	uint64_t entry_index =
		entry_count == 1 ? 0 : count_entries_until(code->line_index.data, position) - 1;

	return entry_index < entry_count ? MAX(entries[entry_index].line, 0) : 0;
}

static struct frame describe_frame(struct code_owner *owner, uint64_t address,
				   struct naming *naming)
{
	const struct ruby_code *code = container_of(owner, struct ruby_code, base.owner);

	return (struct frame){
		.kind = FRAME_INTERPRETED,
		.name = profile_add_bytes(naming->profile, code->name.data, code->name.size),
		.file = code->file.size ? profile_add_bytes(naming->profile, code->file.data,
							    code->file.size) :
					  0,
		.line = find_line(code, address),
	};
}

static void destroy_code(struct code_owner *owner, struct naming *naming)
{
	struct ruby_code *code = container_of(owner, struct ruby_code, base.owner);

	buffer_release(&code->name);
	buffer_release(&code->file);
	buffer_release(&code->line_entries);
	buffer_release(&code->line_index);
	free(code);
}

/* Leaves `code` without lines if the table is not valid. */
static void read_line_table(struct ruby_heap *heap, struct ruby_code *code)
{
	struct remote_reader *remote = heap->reader.remote;
	struct line_table table = RUBY_FIELD(struct line_table, heap->objects.body,
					     heap->globals->version->body_line_table);
	uint64_t count = RUBY_FIELD(uint32_t, heap->objects.body, RUBY_BODY_INSTRUCTION_COUNT);
	size_t entries_size = table.entry_count * sizeof(struct line_entry);

	code->instruction_count = count;
	if (!table.entry_count || table.entry_count > count || count > MAX_INSTRUCTION_COUNT)
		return;

	size_t index_size = get_index_size(count - 1);

	if ((table.entry_count == 1 ||
	     remote_reader_read(remote, table.index, index_size,
				buffer_extend(&code->line_index, index_size))) &&
	    remote_reader_read(remote, table.entries, entries_size,
			       buffer_reserve(&code->line_entries, entries_size)))
		code->line_entries.size = entries_size;
}

/* Turns a label such as "block in parse" into "block in Parser#parse". */
static bool read_label(struct ruby_heap *heap, const struct ruby_code_key *key, struct buffer *out)
{
	const struct ruby_objects *objects = &heap->objects;
	scoped(buffer) struct buffer method_name = {};

	if (!ruby_heap_append_string(heap, objects->body[RUBY_BODY_LABEL / 8], out))
		return false;
	/* A block that runs as a method of another class keeps the label of its definition. */
	if (!key->method ||
	    (objects->definition.type & RUBY_METHOD_TYPE_MASK) != RUBY_METHOD_TYPE_ISEQ ||
	    objects->definition.body !=
		    RUBY_FIELD(__u64, objects->body, objects->layout.body_local_iseq))
		return true;
	if (!ruby_heap_append_string(heap, objects->body[RUBY_BODY_BASE_LABEL / 8], &method_name))
		return false;
	if (!method_name.size || method_name.size > out->size ||
	    memcmp(out->data + out->size - method_name.size, method_name.data, method_name.size) !=
		    0)
		return true;
	out->size -= method_name.size;
	ruby_heap_append_owner(heap, objects->method.method.owner, out);
	buffer_append(out, method_name.data, method_name.size);
	return true;
}

static bool read_parts(struct ruby_heap *heap, const struct ruby_code_key *key,
		       struct ruby_code *code)
{
	const struct ruby_objects *objects = &heap->objects;

	if (key->has_method_name && key->method) {
		ruby_heap_append_owner(heap, objects->method.method.owner, &code->name);
		if (!ruby_heap_append_id(heap, objects->definition.original_id, &code->name))
			return false;
	} else if (!read_label(heap, key, &code->name)) {
		return false;
	}
	if (!key->iseq) {
		if ((objects->definition.type & RUBY_METHOD_TYPE_MASK) ==
		    RUBY_METHOD_TYPE_C_FUNCTION)
			code->c_function = objects->definition.body;
		return true;
	}
	read_line_table(heap, code);
	return ruby_heap_append_string(
		heap, ruby_select_path(&heap->reader, objects->body[RUBY_BODY_PATH / 8]),
		&code->file);
}

/* Also copies the method entry, its definition and the iseq's body to heap->objects. */
static bool matches_key(struct ruby_heap *heap, const struct ruby_code_key *key)
{
	ruby_objects_clear_hashes(&heap->objects);
	if (key->method && (ruby_read_object(&heap->reader, key->method) &
			    RUBY_INTERNAL_TYPE_MASK) != RUBY_TYPE_METHOD_ENTRY)
		return false;
	heap->objects.method = heap->objects.object;
	return key->checksum &&
	       ruby_compute_checksum(&heap->reader, key->iseq, key->method) == key->checksum;
}

static struct interpreter_code *finish_code(struct ruby_code *code, bool is_complete)
{
	code->base = (struct interpreter_code){
		.owner = {describe_frame, destroy_code, code_owner_allocate_serial()},
		.memory_size = sizeof(*code) + code->name.capacity + code->file.capacity +
			       code->line_entries.capacity + code->line_index.capacity,
		.is_complete = is_complete};
	return &code->base;
}

static struct interpreter_code *fetch_code(struct remote_reader *remote, const void *globals,
					   const void *key)
{
	struct ruby_heap heap;

	ruby_heap_init(&heap, remote, globals);
	if (!matches_key(&heap, key))
		return nullptr;

	struct ruby_code *code = NEW(struct ruby_code);

	/* The process keeps running, so the objects are validated again afterwards. */
	if (!read_parts(&heap, key, code) || !code->name.size || !matches_key(&heap, key)) {
		destroy_code(&code->base.owner, nullptr);
		return nullptr;
	}
	return finish_code(code, true);
}

struct interpreter_code *ruby_code_create_from_names(const struct ruby_names *names)
{
	if (!names->label_size || names->label_size > sizeof(names->label) ||
	    names->path_size > sizeof(names->path))
		return nullptr;

	struct ruby_code *code = NEW(struct ruby_code);

	buffer_append(&code->name, names->label, names->label_size);
	buffer_append(&code->file, names->path, names->path_size);
	return finish_code(code, false);
}

const struct interpreter_cache_type ruby_cache_type = {
	.key_size = sizeof(struct ruby_code_key),
	.context_size = sizeof(struct ruby_globals),
	.fetch_code = fetch_code,
};
