/* Maps a code owner's serial number and an address to an id in the profile. */
#pragma once

#include "base/hash_table.h"

struct cached_id {
	uint64_t address;
	uint32_t serial; /* nonzero */
	uint32_t id;
};

/* Zero-initialized. Entries are stored inline, so a hit touches one cache line. */
struct id_cache {
	HASH_TABLE(struct cached_id) table;
};

/* Ensures capacity for `extra_count` more entries. */
void id_cache_reserve(struct id_cache *cache, size_t extra_count);
void id_cache_deinit(struct id_cache *cache);

static inline size_t id_cache_get_memory(const struct id_cache *cache)
{
	return hash_table_get_memory(&cache->table);
}

static inline size_t id_cache_hash(uint32_t serial, uint64_t address)
{
	return (address + ((uint64_t)serial << 28)) * 0x9e3779b97f4a7c15 >> 36;
}

static inline void id_cache_prefetch(const struct id_cache *cache, uint32_t serial,
				     uint64_t address)
{
	__builtin_prefetch(hash_table_get_slot(&cache->table, id_cache_hash(serial, address)));
}

/* Returns a pointer to the id, which is 0 in a new entry. Capacity must have been reserved. */
static inline uint32_t *id_cache_get_or_insert(struct id_cache *cache, uint32_t serial,
					       uint64_t address)
{
	struct cached_id *entry =
		hash_table_probe(&cache->table, id_cache_hash(serial, address), slot,
				 slot->address == address && slot->serial == serial);

	if (!entry->serial)
		hash_table_insert(&cache->table, entry, (struct cached_id){address, serial});
	return &entry->id;
}
