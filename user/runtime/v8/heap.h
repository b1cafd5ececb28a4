/*
 * Reads objects from the heap of a running V8, on an I/O worker. All of it is untrusted input.
 *
 * The garbage collector can move an object during a read, but it updates every pointer to the
 * object before it reuses the memory. So each pointer that is followed is logged, and the result
 * counts only if all of them are unchanged at the end.
 */
#pragma once

#include "base/intern.h"
#include "process/remote_memory.h"
#include "runtime/v8/layout.h"

constexpr size_t V8_OBJECT_HEADER_SIZE = 72;
constexpr size_t V8_ARRAY_DATA_OFFSET = 16;
constexpr size_t V8_MAP_CACHE_SIZE = 64;

struct v8_object {
	uint64_t address; /* without the tag */
	uint16_t type;
	uint8_t bytes[V8_OBJECT_HEADER_SIZE];
};

/* The characters of a flat string, in the process. */
struct v8_characters {
	uint64_t address;
	uint32_t count;
	uint8_t width;
};

struct v8_logged_pointer {
	uint64_t address;
	uint64_t value;
};

/* Set `layout` and `reader`, and zero the rest. One thread uses it at a time. */
struct v8_heap {
	struct v8_layout layout;
	struct remote_reader *reader;
	VECTOR(struct v8_logged_pointer) logged_pointers;
	/* The maps of all types that are read here are immutable and immovable. */
	struct {
		uint64_t map;
		uint16_t type;
	} map_cache[V8_MAP_CACHE_SIZE];
};

void v8_heap_deinit(struct v8_heap *heap);
/* Returns whether all logged pointers are unchanged. */
bool v8_heap_verify_pointers(struct v8_heap *heap);

/* Reads the object at a tagged pointer, and logs its map pointer. */
[[nodiscard]] bool v8_heap_read_root(struct v8_heap *heap, uint64_t pointer, struct v8_object *out);
/* Reads the object that the field at `offset` in `parent` refers to. `out` may be `parent`. */
[[nodiscard]] bool v8_heap_follow_field(struct v8_heap *heap, const struct v8_object *parent,
					size_t offset, struct v8_object *out);
/* Returns the word at any `offset` in `object`, or 0 if it cannot be read. */
uint64_t v8_heap_read_field(struct v8_heap *heap, const struct v8_object *object, size_t offset);
/* Replaces the content of `out` with the elements of a byte array, which start at `offset`. */
[[nodiscard]] bool v8_heap_read_bytes(struct v8_heap *heap, const struct v8_object *array,
				      size_t offset, struct buffer *out);
/* Returns false unless `string` is a flat string. */
[[nodiscard]] bool v8_heap_find_characters(struct v8_heap *heap, const struct v8_object *string,
					   struct v8_characters *out);
/* Returns the string in the field at `offset` as UTF-8, or nullptr. The caller frees it. */
char *v8_heap_read_string(struct v8_heap *heap, const struct v8_object *parent, size_t offset);

static inline uint32_t v8_object_get_u32(const struct v8_object *object, size_t offset)
{
	uint32_t value;

	memcpy(&value, object->bytes + offset, sizeof(value));
	return value;
}

static inline uint64_t v8_object_get_word(const struct v8_object *object, size_t offset)
{
	return v8_object_get_u32(object, offset) |
	       (uint64_t)v8_object_get_u32(object, offset + sizeof(uint32_t)) << 32;
}

static inline uint32_t v8_get_smi_value(uint64_t word)
{
	return word >> 32;
}

static inline uint32_t v8_array_get_length(const struct v8_object *array)
{
	return v8_get_smi_value(v8_object_get_word(array, 8));
}

static inline bool v8_object_has_type(const struct v8_heap *heap, const struct v8_object *object,
				      enum v8_constant type)
{
	return object->type == heap->layout.constants[type];
}
