#include "runtime/v8/heap.h"

#include "base/utf8.h"

constexpr size_t MAP_TYPE_OFFSET = 12;
constexpr uint64_t WEAK_REFERENCE_BIT = 2;
constexpr size_t MAX_BYTE_ARRAY_SIZE = 4 << 20;
constexpr uint32_t MAX_NAME_LENGTH = 4096;
constexpr size_t MAX_STRING_DEPTH = 32;

/* The bits of a string's instance type. */
enum {
	STRING_SEQUENTIAL = 0,
	STRING_CONS = 1,
	STRING_EXTERNAL = 2,
	STRING_SLICED = 3,
	STRING_THIN = 5,
	STRING_REPRESENTATION_MASK = 7,
	STRING_IS_ONE_BYTE = 8,
	STRING_IS_UNCACHED = 16,
	FIRST_NON_STRING_TYPE = 128,
};

/* A string has a length, and then its characters or two fields that depend on its type. */
enum { STRING_LENGTH_OFFSET = 12, STRING_FIRST_OFFSET = 16, STRING_SECOND_OFFSET = 24 };

void v8_heap_deinit(struct v8_heap *heap)
{
	vector_deinit(&heap->logged_pointers);
}

static uint64_t read_word(struct v8_heap *heap, uint64_t address)
{
	uint64_t word;

	return remote_reader_read(heap->reader, address, sizeof(word), &word) ? word : 0;
}

bool v8_heap_verify_pointers(struct v8_heap *heap)
{
	bool is_unchanged = true;

	vector_for_each(pointer, &heap->logged_pointers)
		is_unchanged = is_unchanged && read_word(heap, pointer->address) == pointer->value;
	return is_unchanged;
}

static bool read_instance_type(struct v8_heap *heap, uint64_t map, uint16_t *out)
{
	auto cached = &heap->map_cache[v8_hash_words(map, 0) % V8_MAP_CACHE_SIZE];

	if (!v8_is_heap_object(map))
		return false;
	if (cached->map != map) {
		uint64_t meta_map = read_word(heap, map - V8_HEAP_OBJECT_TAG);

		/* The map of a map is its own map. */
		if (!v8_is_heap_object(meta_map) ||
		    read_word(heap, meta_map - V8_HEAP_OBJECT_TAG) != meta_map)
			return false;
		cached->map = map;
		cached->type = read_word(heap, map - V8_HEAP_OBJECT_TAG + MAP_TYPE_OFFSET);
	}
	*out = cached->type;
	return true;
}

static bool read_object(struct v8_heap *heap, uint64_t pointer, struct v8_object *out)
{
	uint64_t address = pointer - V8_HEAP_OBJECT_TAG;
	size_t size_in_page = REMOTE_PAGE_SIZE - address % REMOTE_PAGE_SIZE;

	*out = (struct v8_object){.address = address};
	/* A small object may end at the end of its mapping. */
	return v8_is_heap_object(pointer) &&
	       (remote_reader_read(heap->reader, address, sizeof(out->bytes), out->bytes) ||
		(size_in_page < sizeof(out->bytes) &&
		 remote_reader_read(heap->reader, address, size_in_page, out->bytes))) &&
	       read_instance_type(heap, v8_object_get_word(out, 0), &out->type);
}

bool v8_heap_read_root(struct v8_heap *heap, uint64_t pointer, struct v8_object *out)
{
	if (!read_object(heap, pointer, out))
		return false;
	vector_push(&heap->logged_pointers,
		    (struct v8_logged_pointer){out->address, v8_object_get_word(out, 0)});
	return true;
}

uint64_t v8_heap_read_field(struct v8_heap *heap, const struct v8_object *object, size_t offset)
{
	return offset <= sizeof(object->bytes) - sizeof(uint64_t) ?
		       v8_object_get_word(object, offset) :
		       read_word(heap, object->address + offset);
}

bool v8_heap_follow_field(struct v8_heap *heap, const struct v8_object *parent, size_t offset,
			  struct v8_object *out)
{
	uint64_t pointer = v8_heap_read_field(heap, parent, offset);

	vector_push(&heap->logged_pointers,
		    (struct v8_logged_pointer){parent->address + offset, pointer});
	return read_object(heap, pointer & ~WEAK_REFERENCE_BIT, out);
}

bool v8_heap_read_bytes(struct v8_heap *heap, const struct v8_object *array, size_t offset,
			struct buffer *out)
{
	size_t size = v8_array_get_length(array);

	out->size = 0;
	return size <= MAX_BYTE_ARRAY_SIZE &&
	       (!size || remote_reader_read(heap->reader, array->address + offset, size,
					    buffer_extend(out, size)));
}

static uint32_t get_string_length(const struct v8_object *string)
{
	return v8_object_get_u32(string, STRING_LENGTH_OFFSET);
}

bool v8_heap_find_characters(struct v8_heap *heap, const struct v8_object *string,
			     struct v8_characters *out)
{
	struct v8_object current = *string;
	uint32_t count = get_string_length(string);
	uint64_t start = 0;

	for (size_t depth = 0; depth < MAX_STRING_DEPTH; depth++) {
		unsigned representation = current.type & STRING_REPRESENTATION_MASK;
		uint8_t width = current.type & STRING_IS_ONE_BYTE ? 1 : 2;
		uint64_t second = v8_object_get_word(&current, STRING_SECOND_OFFSET);

		/* The first part of a cons string is too short, unless the string is flat. */
		if (current.type >= FIRST_NON_STRING_TYPE ||
		    start + count > get_string_length(&current))
			return false;
		if (representation == STRING_SEQUENTIAL || representation == STRING_EXTERNAL) {
			uint64_t data = representation == STRING_EXTERNAL ?
						second :
						current.address + STRING_FIRST_OFFSET;

			*out = (struct v8_characters){data + start * width, count, width};
			return representation == STRING_SEQUENTIAL ||
			       !(current.type & STRING_IS_UNCACHED);
		}
		if (representation == STRING_SLICED)
			start += v8_get_smi_value(second);
		if (!v8_heap_follow_field(heap, &current, STRING_FIRST_OFFSET, &current))
			return false;
	}
	return false;
}

/* UTF-16 code units. */
struct name_units {
	uint16_t units[MAX_NAME_LENGTH];
	size_t count;
};

static bool append_characters(struct v8_heap *heap, const struct v8_characters *characters,
			      struct name_units *out)
{
	size_t count = MIN(characters->count, MAX_NAME_LENGTH - out->count);
	uint16_t *units = out->units + out->count;

	if (count && !remote_reader_read(heap->reader, characters->address,
					 count * characters->width, units))
		return false;
	/* Widens Latin-1 in place. */
	for (size_t i = count; characters->width == 1 && i--;)
		units[i] = ((const uint8_t *)units)[i];
	out->count += count;
	return true;
}

/* A cons string is a binary tree; `pending` holds the subtrees that are still to be visited. */
static bool read_units(struct v8_heap *heap, const struct v8_object *string, struct name_units *out)
{
	struct v8_object pending[MAX_STRING_DEPTH];
	size_t pending_count = 0;

	pending[pending_count++] = *string;
	for (size_t visit_count = 0; pending_count; visit_count++) {
		struct v8_object current = pending[--pending_count];
		struct v8_characters characters;

		if (current.type >= FIRST_NON_STRING_TYPE || visit_count > 8 * MAX_STRING_DEPTH)
			return false;
		if ((current.type & STRING_REPRESENTATION_MASK) != STRING_CONS) {
			if (!v8_heap_find_characters(heap, &current, &characters) ||
			    !append_characters(heap, &characters, out))
				return false;
			continue;
		}
		if (pending_count + 2 > MAX_STRING_DEPTH ||
		    !v8_heap_follow_field(heap, &current, STRING_SECOND_OFFSET,
					  &pending[pending_count]) ||
		    !v8_heap_follow_field(heap, &current, STRING_FIRST_OFFSET,
					  &pending[pending_count + 1]))
			return false;
		pending_count += 2;
	}
	return true;
}

static char *convert_to_utf8(const struct name_units *name)
{
	constexpr uint32_t HIGH_SURROGATE = 0xd800;
	constexpr uint32_t LOW_SURROGATE = 0xdc00;
	constexpr uint32_t SURROGATE_COUNT = 0x400;
	constexpr uint32_t REPLACEMENT_CHARACTER = 0xfffd;
	struct buffer text = {};

	for (size_t i = 0; i < name->count; i++) {
		uint32_t code_point = name->units[i];

		if (code_point - HIGH_SURROGATE < SURROGATE_COUNT && i + 1 < name->count &&
		    name->units[i + 1] - LOW_SURROGATE < SURROGATE_COUNT)
			code_point = 0x10000 + (code_point - HIGH_SURROGATE) * SURROGATE_COUNT +
				     (name->units[++i] - LOW_SURROGATE);
		else if (!code_point || code_point - HIGH_SURROGATE < 2 * SURROGATE_COUNT)
			code_point = REPLACEMENT_CHARACTER;
		utf8_append_code_point(&text, code_point);
	}
	return buffer_get_string(&text);
}

char *v8_heap_read_string(struct v8_heap *heap, const struct v8_object *parent, size_t offset)
{
	struct v8_object string;
	struct name_units name;

	name.count = 0;
	if (!v8_heap_follow_field(heap, parent, offset, &string) ||
	    !read_units(heap, &string, &name))
		return nullptr;
	return convert_to_utf8(&name);
}
