/* A map from 32-bit keys to nonzero 32-bit values, sized by its content. A zeroed map is empty. */
#pragma once

#include "base/hash_table.h"
#include "base/vector.h"

struct id_map {
	/* Most small keys will be in the map, so it uses `dense` instead of `sparse`. */
	bool is_dense;
	uint32_t count;
	VECTOR(uint32_t) dense; /* values by key */
	hash_index sparse;	/* a slot's hash is id_map_hash_key(), and its id is the value */
};

void id_map_put(struct id_map *map, uint32_t key, uint32_t value);
/* Frees the entries; `map` stays usable. */
void id_map_release(struct id_map *map);

/* A bijection, so equal hashes mean equal keys. */
static inline uint32_t id_map_hash_key(uint32_t key)
{
	return __builtin_bswap32(key * UINT32_C(0x9e3779b1));
}

/* Returns the value of `key`, or 0 if it is absent. */
static inline uint32_t id_map_get(const struct id_map *map, uint32_t key)
{
	uint32_t hash = id_map_hash_key(key);

	if (map->is_dense)
		return key < map->dense.count ? map->dense.items[key] : 0;
	return map->count ? hash_table_probe(&map->sparse, hash, slot, slot->hash == hash)->id : 0;
}
