#include "base/intern.h"

#include "base/hash.h"

enum { MIN_CHUNK_SIZE = 4096, MAX_CHUNK_SIZE = 1 << 20, KEY_ALIGNMENT = 8 };

/* Returns the slot that holds `key`, or the free slot for it. */
static inline struct hash_index_slot *find_slot(const struct intern_table *table, const void *key,
						size_t size, uint32_t hash)
{
	return hash_table_probe(&table->index, hash, slot,
				slot->hash == hash &&
					intern_get_key_size(table, slot->id) == size &&
					memcmp(intern_get_key(table, slot->id), key, size) == 0);
}

static const char *store_key(struct intern_table *table, const void *key, uint32_t size)
{
	size_t start = roundup(table->chunk_used + sizeof(size), KEY_ALIGNMENT);

	if (start + size + 1 > table->chunk_size) {
		start = KEY_ALIGNMENT;
		table->chunk_size = MIN(MAX(MIN_CHUNK_SIZE, table->key_bytes), MAX_CHUNK_SIZE);
		table->chunk_size = MAX(table->chunk_size, start + size + 1);
		table->key_bytes += table->chunk_size;
		vector_push(&table->chunks, alloc_resize(nullptr, table->chunk_size, 1));
	}

	char *stored = table->chunks.items[table->chunks.count - 1] + start;

	memcpy(stored - sizeof(size), &size, sizeof(size));
	memcpy(stored, key, size);
	stored[size] = '\0';
	table->chunk_used = start + size + 1;
	return stored;
}

uint32_t intern_add(struct intern_table *table, const void *key, size_t size)
{
	if (!size)
		return 0;
	hash_index_reserve(&table->index, 1);

	uint32_t hash = XXH3_64bits(key, size);
	struct hash_index_slot *slot = find_slot(table, key, size, hash);

	if (!slot->id) {
		vector_push(&table->keys, store_key(table, key, size));
		hash_table_insert(&table->index, slot,
				  (struct hash_index_slot){hash, table->keys.count});
	}
	return slot->id;
}

uint32_t intern_find(const struct intern_table *table, const void *key, size_t size)
{
	return size && table->index.slots ?
		       find_slot(table, key, size, XXH3_64bits(key, size))->id :
		       0;
}

void intern_table_release(struct intern_table *table)
{
	vector_for_each(chunk, &table->chunks)
		free(*chunk);
	free(table->chunks.items);
	free(table->keys.items);
	hash_table_deinit(&table->index);
	*table = (struct intern_table){0};
}

size_t intern_get_memory(const struct intern_table *table)
{
	return table->key_bytes + table->keys.capacity * sizeof(char *) +
	       hash_table_get_memory(&table->index);
}
