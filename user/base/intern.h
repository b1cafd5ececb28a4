/*
 * Assigns each distinct byte string a dense id, counting from 1. Id 0 is the empty key. Keys do not
 * move until the table is released, 8-byte aligned and followed by a NUL. Structures used
 * as keys must have no padding. A zeroed table is empty.
 *
 * To map keys to values, index a vector by the id (vector_get_or_extend).
 */
#pragma once

#include <stdint.h>

#include "base/hash_table.h"
#include "base/vector.h"

struct intern_table {
	VECTOR(const char *) keys; /* indexed by id - 1; each key is preceded by its size */
	hash_index index;
	VECTOR(char *) chunks;
	size_t chunk_size;
	size_t chunk_used;
	size_t key_bytes;
};

uint32_t intern_add(struct intern_table *table, const void *key, size_t size);
/* Returns the id of `key`, or 0 if it is absent. */
uint32_t intern_find(const struct intern_table *table, const void *key, size_t size);
/* Frees everything and leaves the table empty. */
void intern_table_release(struct intern_table *table);
size_t intern_get_memory(const struct intern_table *table);

/* Returns the number of keys, which is also the highest id. */
static inline uint32_t intern_get_count(const struct intern_table *table)
{
	return table->keys.count;
}

static inline const void *intern_get_key(const struct intern_table *table, uint32_t id)
{
	return id ? table->keys.items[id - 1] : "";
}

static inline uint32_t intern_get_key_size(const struct intern_table *table, uint32_t id)
{
	return id ? ((const uint32_t *)intern_get_key(table, id))[-1] : 0;
}
