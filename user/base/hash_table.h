/*
 * Typed hash tables with open addressing, for hot paths. Entries are stored in the slots, move when
 * the table grows, and cannot be removed; use uthash (base/hash.h) where that matters. A slot is
 * free if all its bytes are zero, so an entry has no padding and at least one nonzero member.
 * A zeroed table is empty. The macros evaluate `table` more than once.
 */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define HASH_TABLE(type)                                     \
	struct {                                             \
		type *slots;                                 \
		size_t slot_count; /* 0 or a power of two */ \
		size_t count;                                \
	}

#define hash_slot_is_free(slot) (memcmp(slot, &(typeof(*(slot))){}, sizeof(*(slot))) == 0)

/* The first slot that a probe for `hash` reads. */
#define hash_table_get_slot(table, hash) (&(table)->slots[(hash) & ((table)->slot_count - 1)])

/*
 * Returns the entry for which the expression `matches` is true, or else the free slot for such an
 * entry. `slot` names the candidate in `matches`. The table must have slots.
 */
#define hash_table_probe(table, hash, slot, matches)                       \
	({                                                                 \
		size_t probe_index_ = (hash);                              \
		typeof(*(table)->slots) *slot;                             \
		do                                                         \
			slot = hash_table_get_slot(table, probe_index_++); \
		while (!hash_slot_is_free(slot) && !(matches));            \
		slot;                                                      \
	})

/* Stores an entry in a free slot that hash_table_probe() returned. */
#define hash_table_insert(table, slot, ...) ((table)->count++, *(slot) = (__VA_ARGS__))

/* Whether `additional` more entries fit. The load factor is at most 1/2. */
#define hash_table_has_capacity(table, additional) \
	(2 * ((table)->count + (additional)) <= (table)->slot_count)

/* Rehashes so that `additional` more entries fit. `get_hash` takes a pointer to an entry. */
#define hash_table_grow(table, additional, get_hash)                                       \
	do {                                                                               \
		typeof(*(table)) old_ = *(table);                                          \
		(table)->slot_count = MAX(old_.slot_count, 16);                            \
		while (!hash_table_has_capacity(table, additional))                        \
			(table)->slot_count *= 2;                                          \
		(table)->slots = alloc_zeroed((table)->slot_count, sizeof(*old_.slots));   \
		for (size_t i_ = 0; i_ < old_.slot_count; i_++)                            \
			if (!hash_slot_is_free(&old_.slots[i_]))                           \
				*hash_table_probe(table, get_hash(&old_.slots[i_]), slot_, \
						  false) = old_.slots[i_];                 \
		free(old_.slots);                                                          \
	} while (0)

/* Removes all entries, and keeps the slots. */
#define hash_table_clear(table)                                                  \
	do {                                                                     \
		if ((table)->count)                                              \
			memset((table)->slots, 0, hash_table_get_memory(table)); \
		(table)->count = 0;                                              \
	} while (0)

#define hash_table_get_memory(table) ((table)->slot_count * sizeof(*(table)->slots))
#define hash_table_deinit(table) (free((table)->slots), memset(table, 0, sizeof(*(table))))

/* An index over keys that are stored elsewhere, such as in a vector. */
struct hash_index_slot {
	uint32_t hash;
	uint32_t id; /* nonzero */
};

typedef HASH_TABLE(struct hash_index_slot) hash_index;

void hash_index_grow(hash_index *index, size_t additional);

static inline void hash_index_reserve(hash_index *index, size_t additional)
{
	if (!hash_table_has_capacity(index, additional))
		hash_index_grow(index, additional);
}
