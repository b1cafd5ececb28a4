#include "base/address_index.h"

#include <stdlib.h>

#include "base/alloc.h"

enum { ENTRIES_PER_BUCKET = 4 };

static uint32_t get_entry_distance(const struct address_index *index, size_t entry)
{
	return *(const uint32_t *)(index->entries + entry * index->entry_size) - index->min_offset;
}

static size_t get_bucket_index(const struct address_index *index, uint64_t distance)
{
	return MIN(distance >> index->shift, index->bucket_count - 1);
}

void address_index_init(struct address_index *index, const void *entries, size_t count,
			size_t entry_size)
{
	*index = (struct address_index){entries, entry_size};
	if (!count)
		return;
	index->min_offset = *(const uint32_t *)entries;

	uint64_t span = get_entry_distance(index, count - 1);

	while (span >> index->shift > count / ENTRIES_PER_BUCKET)
		index->shift++;
	index->bucket_count = (span >> index->shift) + 1;
	index->bucket_starts = alloc_zeroed(index->bucket_count + 1, sizeof(*index->bucket_starts));
	for (size_t i = 0; i < count; i++)
		index->bucket_starts[get_bucket_index(index, get_entry_distance(index, i)) + 1] =
			i + 1;
	for (size_t i = 1; i <= index->bucket_count; i++)
		index->bucket_starts[i] = MAX(index->bucket_starts[i], index->bucket_starts[i - 1]);
}

void address_index_deinit(struct address_index *index)
{
	free(index->bucket_starts);
}

size_t address_index_count_up_to(const struct address_index *index, uint32_t offset)
{
	if (!index->bucket_starts)
		return 0;

	uint32_t distance = offset - index->min_offset;
	const uint32_t *bucket = &index->bucket_starts[get_bucket_index(index, distance)];
	size_t count_below = bucket[0];

	/* Branchless, because the comparisons are unpredictable. */
	for (size_t remaining = bucket[1] - count_below; remaining; remaining /= 2)
		count_below += get_entry_distance(index, count_below + remaining / 2) <= distance ?
				       remaining - remaining / 2 :
				       0;
	return count_below;
}
