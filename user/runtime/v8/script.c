#include "runtime/v8/script.h"

enum { SCRIPT_SOURCE_OFFSET = 8, SCRIPT_NAME_OFFSET = 16, SCRIPT_LINE_OFFSET_OFFSET = 24 };

constexpr uint32_t MAX_SOURCE_LENGTH = 128 << 20;
constexpr size_t MAX_LINE_COUNT = 4 << 20;
constexpr size_t CHUNK_LENGTH = 16 << 10;
constexpr size_t ENTRY_SIZE = 160; /* with its key and the allocator's overhead */

struct script_key {
	uint64_t address;
	uint64_t id; /* unique within an isolate */
};

static void destroy_script(struct v8_script *script)
{
	if (!script)
		return;
	free(script->name);
	vector_deinit(&script->line_starts);
	free(script);
}

void v8_script_cache_clear(struct v8_script_cache *cache)
{
	vector_for_each(script, &cache->scripts)
		destroy_script(*script);
	vector_deinit(&cache->scripts);
	intern_table_release(&cache->keys);
	cache->memory_size = 0;
}

static bool is_line_terminator(uint16_t character)
{
	return character == '\n' || character == '\r' || character == 0x2028 || character == 0x2029;
}

static bool read_line_starts(struct v8_heap *heap, const struct v8_characters *source,
			     struct v8_script *script)
{
	uint16_t chunk[CHUNK_LENGTH];
	uint16_t previous = 0;

	for (uint32_t start = 0; start < source->count; start += CHUNK_LENGTH) {
		size_t count = MIN(source->count - start, CHUNK_LENGTH);

		if (script->line_starts.count > MAX_LINE_COUNT ||
		    !remote_reader_read(heap->reader, source->address + start * source->width,
					count * source->width, chunk))
			return false;
		for (size_t i = 0; i < count; i++) {
			uint16_t character = source->width == 1 ? ((uint8_t *)chunk)[i] : chunk[i];

			if (character == '\n' && previous == '\r')
				script->line_starts.items[script->line_starts.count - 1]++;
			else if (is_line_terminator(character))
				vector_push(&script->line_starts, start + i + 1);
			previous = character;
		}
	}
	return true;
}

static struct v8_script *read_script(struct v8_heap *heap, const struct v8_object *object)
{
	struct v8_script *script = NEW(struct v8_script);
	struct v8_characters characters;
	struct v8_object source;

	/* The code of eval() and of the Function constructor has no name. */
	script->name = v8_heap_read_string(heap, object, SCRIPT_NAME_OFFSET) ?: alloc_string("");
	script->line_offset =
		(int32_t)v8_get_smi_value(v8_object_get_word(object, SCRIPT_LINE_OFFSET_OFFSET));
	script->has_lines = v8_heap_follow_field(heap, object, SCRIPT_SOURCE_OFFSET, &source) &&
			    v8_heap_find_characters(heap, &source, &characters) &&
			    characters.count <= MAX_SOURCE_LENGTH &&
			    read_line_starts(heap, &characters, script);
	return script;
}

const struct v8_script *v8_script_cache_read(struct v8_script_cache *cache, struct v8_heap *heap,
					     const struct v8_object *object)
{
	struct script_key key = {object->address, v8_object_get_word(object, V8_SCRIPT_ID_OFFSET)};
	uint32_t id = intern_find(&cache->keys, &key, sizeof(key));

	if (id)
		return cache->scripts.items[id];

	struct v8_script *script = read_script(heap, object);

	if (!v8_heap_verify_pointers(heap)) {
		destroy_script(script);
		return nullptr;
	}
	*vector_get_or_extend(&cache->scripts, intern_add(&cache->keys, &key, sizeof(key))) =
		script;
	cache->memory_size +=
		ENTRY_SIZE + strlen(script->name) + script->line_starts.capacity * sizeof(uint32_t);
	return script;
}

uint32_t v8_script_find_line(const struct v8_script *script, uint32_t position)
{
	size_t low = 0, high = script->line_starts.count;

	if (!script->has_lines || position == UINT32_MAX)
		return 0;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (script->line_starts.items[middle] <= position)
			low = middle + 1;
		else
			high = middle;
	}
	return MAX((int64_t)low + 1 + script->line_offset, 0);
}
