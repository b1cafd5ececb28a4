#include "pipeline/id_cache.h"

static size_t hash_entry(const struct cached_id *entry)
{
	return id_cache_hash(entry->serial, entry->address);
}

void id_cache_reserve(struct id_cache *cache, size_t extra_count)
{
	if (!hash_table_has_capacity(&cache->table, extra_count))
		hash_table_grow(&cache->table, extra_count, hash_entry);
}

void id_cache_deinit(struct id_cache *cache)
{
	hash_table_deinit(&cache->table);
}
