#include "format/perfetto/id_map.h"

void id_map_put(struct id_map *map, uint32_t key, uint32_t value)
{
	if (map->is_dense) {
		uint32_t *stored = vector_get_or_extend(&map->dense, key);

		map->count += !*stored;
		*stored = value;
		return;
	}
	hash_index_reserve(&map->sparse, 1);

	uint32_t hash = id_map_hash_key(key);
	struct hash_index_slot *found =
		hash_table_probe(&map->sparse, hash, slot, slot->hash == hash);

	if (found->id)
		found->id = value;
	else
		hash_table_insert(&map->sparse, found, (struct hash_index_slot){hash, value});
	map->count = map->sparse.count;
}

void id_map_release(struct id_map *map)
{
	vector_deinit(&map->dense);
	hash_table_deinit(&map->sparse);
	map->count = 0;
}
