#include "base/hash_table.h"

static uint32_t get_stored_hash(const struct hash_index_slot *slot)
{
	return slot->hash;
}

void hash_index_grow(hash_index *index, size_t additional)
{
	hash_table_grow(index, additional, get_stored_hash);
}
