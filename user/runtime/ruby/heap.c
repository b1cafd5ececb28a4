#include "runtime/ruby/heap.h"

constexpr uint64_t MAX_TEXT_SIZE = 16 << 10;
constexpr uint64_t MAX_VARIABLES_SIZE = 4 << 20;
constexpr size_t MAX_TABLE_CANDIDATES = 1024;
constexpr uint64_t IDS_PER_CHUNK = 512;
constexpr unsigned ID_SCOPE_BITS = 4;
constexpr size_t MAX_INSTANCE_VARIABLES = 256;

/* Ruby 3.1: the end of st_table, and its entries. */
constexpr uint64_t TABLE_ENTRY_COUNT = 40;
constexpr uint64_t TABLE_ENTRIES = 48;
struct table_entry {
	uint64_t hash, key, value;
};

/* Ruby 3.2 */
struct shape {
	uint64_t edges, id;
	uint32_t variable_count, capacity;
	uint8_t type, padding[3];
	uint32_t parent_index;
};
constexpr uint8_t SHAPE_ROOT = 0;
constexpr uint8_t SHAPE_VARIABLE = 1;
/* The offsets of shape_list in rb_vm_t, for each size of pthread_mutex_t. */
static const uint16_t shape_list_offsets[] = {376, 392};

void ruby_heap_init(struct ruby_heap *heap, struct remote_reader *remote,
		    const struct ruby_globals *globals)
{
	*heap = (struct ruby_heap){.reader = {remote, &heap->objects},
				   .globals = globals,
				   .objects.layout = globals->version->layout};
}

bool ruby_heap_append_string(struct ruby_heap *heap, uint64_t string, struct buffer *out)
{
	const struct ruby_objects *objects = &heap->objects;

	if (!ruby_locate_text(&heap->reader, string) || objects->text_size > MAX_TEXT_SIZE)
		return false;
	if (objects->text_size &&
	    !remote_reader_read(heap->reader.remote, objects->text_address, objects->text_size,
				buffer_reserve(out, objects->text_size)))
		return false;
	out->size += objects->text_size;
	return true;
}

/* Returns 0 unless `array` is an array that has this `index`. */
static uint64_t read_array_item(struct ruby_heap *heap, uint64_t array, uint64_t index)
{
	uint64_t flags = ruby_read_object(&heap->reader, array);
	uint64_t length = heap->objects.object.array.length,
		 items = heap->objects.object.array.items;

	if (flags & RUBY_ARRAY_IS_EMBEDDED) {
		length = flags >> 15 & heap->globals->version->embedded_array_length_mask;
		items = array + RUBY_EMBEDDED_DATA;
	}
	if ((flags & RUBY_TYPE_MASK) != RUBY_TYPE_ARRAY || index >= length)
		return 0;
	return ruby_read_word(&heap->reader, items + index * sizeof(uint64_t));
}

/* `table` is an array of chunks. Each chunk is an array of pairs of a string and a symbol. */
static bool append_id_from_table(struct ruby_heap *heap, uint64_t table, uint64_t id,
				 struct buffer *out)
{
	uint64_t serial = id > heap->globals->version->last_operator_id ? id >> ID_SCOPE_BITS : id;
	uint64_t chunk = read_array_item(heap, table, serial / IDS_PER_CHUNK);

	return ruby_heap_append_string(
		heap, read_array_item(heap, chunk, serial % IDS_PER_CHUNK * 2), out);
}

bool ruby_heap_append_id(struct ruby_heap *heap, uint64_t id, struct buffer *out)
{
	return append_id_from_table(
		heap, ruby_read_word(&heap->reader, heap->globals->symbol_table), id, out);
}

static bool has_id_name(struct ruby_heap *heap, uint64_t table, uint64_t id, const char *expected)
{
	scoped(buffer) struct buffer name = {};

	return append_id_from_table(heap, table, id, &name) &&
	       strcmp(buffer_get_string(&name), expected) == 0;
}

/* ruby_global_symbols is not exported. It starts with a count, a pointer, and then the table. */
uint64_t ruby_heap_find_symbol_table(struct ruby_heap *heap, struct ruby_range variables)
{
	uint64_t start = variables.start & ~(uint64_t)7;
	size_t word_count = MIN(variables.size, MAX_VARIABLES_SIZE) / sizeof(uint64_t),
	       candidate_count = 0;
	scoped(memory) uint64_t *words = alloc_zeroed(word_count + 1, sizeof(*words));

	ruby_read_remote(heap->reader.remote, words, word_count * sizeof(*words), start);
	for (size_t i = 2; i < word_count && candidate_count < MAX_TABLE_CANDIDATES; i++) {
		if (words[i - 2] < IDS_PER_CHUNK || words[i - 2] >= 1 << 28 || !words[i - 1] ||
		    words[i] < REMOTE_PAGE_SIZE)
			continue;
		candidate_count++;
		/* The ID of a single-character operator is that character. */
		if (has_id_name(heap, words[i], '+', "+") && has_id_name(heap, words[i], '<', "<"))
			return start + i * sizeof(*words);
	}
	return 0;
}

static uint64_t find_variable_in_table(struct ruby_heap *heap, uint64_t class, uint64_t symbols,
				       const char *name)
{
	struct ruby_field_path path = heap->objects.layout.class_name;

	path.length = 2;

	uint64_t table = ruby_follow_path(&heap->reader, class, &path);
	uint64_t count = ruby_read_word(&heap->reader, table + TABLE_ENTRY_COUNT);
	uint64_t entries = ruby_read_word(&heap->reader, table + TABLE_ENTRIES);

	for (size_t i = 0; i < MIN(count, MAX_INSTANCE_VARIABLES); i++) {
		struct table_entry entry;

		ruby_read_remote(heap->reader.remote, &entry, sizeof(entry),
				 entries + i * sizeof(entry));
		/* That hash marks a deleted entry. */
		if (entry.hash != UINT64_MAX && has_id_name(heap, symbols, entry.key, name))
			return entry.value;
	}
	return 0;
}

/* root_shape follows shape_list, and points to its first element. */
static uint64_t find_shape_list(struct ruby_heap *heap)
{
	for (size_t i = 0; i < ARRAY_SIZE(shape_list_offsets); i++) {
		uint64_t address = heap->globals->vm + shape_list_offsets[i];
		uint64_t list = ruby_read_word(&heap->reader, address);

		if (list && list != address &&
		    list == ruby_read_word(&heap->reader, address + sizeof(list)))
			return list;
	}
	return 0;
}

static uint64_t find_variable_by_shape(struct ruby_heap *heap, uint64_t class, uint64_t symbols,
				       const char *name)
{
	uint64_t shapes = find_shape_list(heap), index = ruby_read_word(&heap->reader, class) >> 32;
	uint64_t values =
		ruby_read_word(&heap->reader, class + heap->objects.layout.class_name.offsets[0]);

	for (size_t i = 0; i < MAX_INSTANCE_VARIABLES; i++) {
		struct shape shape;

		ruby_read_remote(heap->reader.remote, &shape, sizeof(shape),
				 shapes + index * sizeof(shape));
		if (shape.type == SHAPE_ROOT)
			break;
		if (shape.type == SHAPE_VARIABLE && has_id_name(heap, symbols, shape.id, name))
			return ruby_read_word(&heap->reader, values + (shape.variable_count -
								       1ULL) * sizeof(uint64_t));
		index = shape.parent_index;
	}
	return 0;
}

/* Before 3.3, the field is the hidden instance variable `name`. */
static uint64_t read_class_field(struct ruby_heap *heap, uint64_t class,
				 const struct ruby_field_path *path, const char *name)
{
	enum ruby_class_storage storage = heap->globals->version->class_storage;

	if (storage == RUBY_CLASS_HAS_FIELDS)
		return ruby_follow_path(&heap->reader, class, path);

	uint64_t symbols = ruby_read_word(&heap->reader, heap->globals->symbol_table);

	return storage == RUBY_CLASS_HAS_TABLE ?
		       find_variable_in_table(heap, class, symbols, name) :
		       find_variable_by_shape(heap, class, symbols, name);
}

void ruby_heap_append_owner(struct ruby_heap *heap, uint64_t owner, struct buffer *out)
{
	const struct ruby_layout *layout = &heap->objects.layout;
	bool is_singleton = ruby_is_singleton_class(layout, ruby_read_object(&heap->reader, owner));
	size_t start = out->size;

	if (is_singleton)
		owner = read_class_field(heap, owner, &layout->attached_object, "__attached__");
	if (!ruby_is_module(ruby_read_object(&heap->reader, owner)) ||
	    !ruby_heap_append_string(
		    heap, read_class_field(heap, owner, &layout->class_name, "__classpath__"), out))
		return;
	/* Inside an anonymous module, a name starts with "#<Module:0x", which differs in each run.
	 */
	if (out->size == start || out->data[start] == '#')
		out->size = start;
	else
		buffer_append_char(out, is_singleton ? '.' : '#');
}
