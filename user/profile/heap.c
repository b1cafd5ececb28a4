#include "profile/heap.h"

#include "base/hash.h"
#include "profile/event.h"

static const struct sample_type heap_types[HEAP_TYPE_COUNT] = {
	[HEAP_ALLOC_SPACE] = {"alloc_space", BYTES_UNIT},
	[HEAP_ALLOC_OBJECTS] = {"alloc_objects", COUNT_UNIT},
	[HEAP_INUSE_SPACE] = {"inuse_space", BYTES_UNIT},
	[HEAP_INUSE_OBJECTS] = {"inuse_objects", COUNT_UNIT},
	[HEAP_PEAK_SPACE] = {"peak_space", BYTES_UNIT},
};

void heap_add_types(struct sample_types *types)
{
	types->default_index = types->count + HEAP_INUSE_SPACE;
	for (size_t i = 0; i < HEAP_TYPE_COUNT; i++)
		types->items[types->count++] = heap_types[i];
}

int heap_find_first_type(const struct sample_types *types)
{
	int first = sample_types_find(types, heap_types[0].name);

	for (int i = 0; i < HEAP_TYPE_COUNT; i++)
		if (first < 0 || sample_types_find(types, heap_types[i].name) != first + i)
			return -1;
	return first;
}

uint64_t heap_block_get_object_count(const struct sample *block)
{
	uint64_t size = MAX(block->block.size, 1);
	uint64_t threshold = XXH3_64bits(&block->block.id, sizeof(block->block.id)) % size;

	return block->weight / size + (block->weight % size > threshold);
}

void heap_block_shrink(struct sample *block, uint64_t remaining_size)
{
	if (remaining_size >= block->block.size)
		return;
	block->weight = (unsigned __int128)block->weight * remaining_size / block->block.size;
	block->block.size = remaining_size;
}
