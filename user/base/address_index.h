/*
 * A bucket index over a large table that is sorted by a 32-bit offset. Most steps of a plain binary
 * search would be cache misses, so only one small bucket is searched.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Borrows the table. A zeroed index represents an empty table. */
struct address_index {
	const char *entries;
	size_t entry_size;
	uint32_t min_offset;
	unsigned shift;
	size_t bucket_count;
	uint32_t *bucket_starts; /* each bucket's first entry, then the entry count */
};

/*
 * Each entry starts with its offset, signed or unsigned. If `entries` is unsorted, results are
 * wrong but in bounds.
 */
void address_index_init(struct address_index *index, const void *entries, size_t count,
			size_t entry_size);
void address_index_deinit(struct address_index *index);

/*
 * Returns the number of entries that start at or below `offset`. An offset below the first entry
 * wraps around, so all entries are counted.
 */
size_t address_index_count_up_to(const struct address_index *index, uint32_t offset);
