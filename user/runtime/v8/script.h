/* The names and line boundaries of scripts. V8 builds its own line tables only on demand. */
#pragma once

#include "runtime/v8/heap.h"

struct v8_script {
	char *name;
	bool has_lines; /* false if the source could not be read */
	int32_t line_offset;
	VECTOR(uint32_t) line_starts; /* the source positions of all lines but the first */
};

/* Zeroed, it is empty. One thread uses it at a time. */
struct v8_script_cache {
	struct intern_table keys;
	VECTOR(struct v8_script *) scripts; /* by key */
	size_t memory_size;
};

/* Leaves the cache empty and usable. */
void v8_script_cache_clear(struct v8_script_cache *cache);
/* Returns the script for a Script object, or nullptr. It is valid until the cache is cleared. */
const struct v8_script *v8_script_cache_read(struct v8_script_cache *cache, struct v8_heap *heap,
					     const struct v8_object *object);
/* Returns the line of a source position, from 1; or 0 if it is unknown. */
uint32_t v8_script_find_line(const struct v8_script *script, uint32_t position);
